package provider

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
)

// faulty is a compiler that fails on any run with a bad node, or with more than most nodes.
func faulty(bad []int, most int, calls *int) attempt {
	return func(start, end int) (*contexts.Context, *vendorlib.Failure, error) {
		*calls++
		if end-start > most || slices.ContainsFunc(bad, func(i int) bool { return i >= start && i < end }) {
			return nil, vendorlib.Crashed(), nil
		}
		return &contexts.Context{}, nil, nil
	}
}

func TestSettleMovesExactlyTheBadNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count, calls := rapid.IntRange(1, 40).Draw(t, "nodes"), 0
		bad := rapid.SliceOfDistinct(rapid.IntRange(0, count-1), rapid.ID).Draw(t, "bad")
		most := rapid.IntRange(1, 50).Draw(t, "most")
		pieces, err := settle(0, count, faulty(bad, most, &calls))
		require.NoError(t, err)
		next, moved := 0, []int{}
		for _, p := range pieces {
			require.Equal(t, next, p.start)
			require.LessOrEqual(t, p.end-p.start, most)
			if next = p.end; p.context == nil {
				moved = append(moved, p.start)
			}
		}
		require.Equal(t, count, next)
		require.ElementsMatch(t, bad, moved)
	})
}

func TestSettleBisects(t *testing.T) {
	for _, c := range []struct {
		bad         []int
		most, calls int
		want        string
	}{
		{nil, 1000, 1, "0-1000 "},
		{[]int{637}, 1000, 13, "0-637 637-638! 638-1000 "},
		{nil, 600, 13, "0-600 600-1000! "},
	} {
		calls, got := 0, ""
		pieces, err := settle(0, 1000, faulty(c.bad, c.most, &calls))
		require.NoError(t, err)
		for _, p := range pieces {
			got += fmt.Sprintf("%d-%d%s ", p.start, p.end, map[bool]string{true: "!"}[p.failure != nil])
		}
		assert.Equal(t, c.want, got)
		assert.LessOrEqual(t, calls, c.calls)
	}
}
