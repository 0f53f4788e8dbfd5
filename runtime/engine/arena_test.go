package engine

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func clash(a, b *buffer) bool {
	return a.first <= b.last && b.first <= a.last && max(a.offset, b.offset) < min(a.offset+a.bytes, b.offset+b.bytes)
}

func arbitraryBuffers(t *rapid.T) []*buffer {
	buffers := make([]*buffer, rapid.IntRange(0, 30).Draw(t, "count"))
	for i := range buffers {
		buffers[i] = &buffer{bytes: rapid.IntRange(0, 500).Draw(t, "bytes"), first: i / 2, last: i/2 + rapid.IntRange(0, 8).Draw(t, "life")}
	}
	return buffers
}

func TestEachBufferTakesTheLowestGap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		buffers := arbitraryBuffers(t)
		place(buffers)
		slices.SortStableFunc(buffers, func(a, b *buffer) int { return cmp.Compare(b.bytes, a.bytes) })
		for i, b := range buffers {
			lowest := *b
			for lowest.offset = 0; slices.ContainsFunc(buffers[:i], func(c *buffer) bool { return clash(&lowest, c) }); {
				lowest.offset += cacheLine
			}
			require.Equal(t, lowest.offset, b.offset)
		}
	})
}

func TestEveryOverlapIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		buffers, overlaps := arbitraryBuffers(t), false
		place(buffers)
		if len(buffers) > 0 {
			rapid.SampledFrom(buffers).Draw(t, "moved").offset = rapid.IntRange(0, 3000).Draw(t, "offset")
		}
		for i, b := range buffers {
			overlaps = overlaps || slices.ContainsFunc(buffers[:i], func(c *buffer) bool { return clash(b, c) })
		}
		require.Equal(t, overlaps, checkOverlap(buffers) != nil)
	})
}

// Comparing each pair of these would take minutes.
func TestManyBuffersThatLiveTogetherArePacked(t *testing.T) {
	const count = 100_000
	buffers, total := make([]*buffer, count), 0
	for i := range buffers {
		buffers[i] = &buffer{bytes: cacheLine * (1 + i%7), first: i, last: count}
		total += buffers[i].bytes
	}
	assert.Equal(t, total, place(buffers))
	assert.NoError(t, checkOverlap(buffers))
}
