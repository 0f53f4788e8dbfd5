package textstream

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func stream(stops []string, pieces ...string) (chunks []string, stopped bool) {
	s := New(stops)
	for _, piece := range pieces {
		text, stopped := s.Write(piece)
		if chunks = append(chunks, text); stopped {
			return chunks, true
		}
	}
	return append(chunks, s.Flush()), false
}

func TestCharactersAreNeverSplit(t *testing.T) {
	chunks, _ := stream(nil, "a\xf0\x9f", "\x98", "\x80b", "\xff", "c\xf0\x9f")
	assert.Equal(t, []string{"a", "", "😀b", "\uFFFD", "c", ""}, chunks)
}

func TestAFalseStartOfAStopStringIsReleased(t *testing.T) {
	chunks, stopped := stream([]string{"END"}, "the E", "N", "emy E", "ND!")
	assert.Equal(t, []string{"the ", "", "ENemy ", ""}, chunks)
	assert.True(t, stopped)
}

func TestTextEndsBeforeTheStopHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SampledFrom([]rune("abé😀"))
		text, stop := rapid.StringOf(letters).Draw(t, "text"), rapid.StringOfN(letters, 1, 4, -1).Draw(t, "stop")
		var pieces []string
		for rest := text; rest != ""; {
			n := rapid.IntRange(0, min(5, len(rest))).Draw(t, "cut")
			pieces, rest = append(pieces, rest[:n]), rest[n:]
		}
		chunks, stopped := stream([]string{stop}, pieces...)
		before, _, found := strings.Cut(text, stop)
		require.Equal(t, before, strings.Join(chunks, ""))
		require.Equal(t, found, stopped)
		for _, chunk := range chunks {
			require.True(t, utf8.ValidString(chunk))
		}
	})
}
