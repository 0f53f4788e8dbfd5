package tokenizer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/ir/model"
)

// drawMerges makes a vocabulary whose merges come in any order, with ties among its scores. 界
// has byte tokens, and ? has no token at all.
func drawMerges(t *rapid.T) *model.Tokenizer {
	data := &model.Tokenizer{
		Algorithm:   rapid.SampledFrom([]model.Algorithm{model.RankedMerges, model.ScoredMerges}).Draw(t, "algorithm"),
		FuseUnknown: rapid.Bool().Draw(t, "fuses"), Unknown: int32(rapid.IntRange(-1, 0).Draw(t, "unknown")),
	}
	data.Vocabulary.Add("<unk>", model.ControlToken)
	for _, b := range []byte("界") {
		data.Vocabulary.Add(fmt.Sprintf("<0x%02X>", b), model.ByteToken)
	}
	const firstWord = 4
	spellings := []string{"a", "b", "é"}
	for range rapid.IntRange(1, 14).Draw(t, "merges") {
		left, right := rapid.IntRange(0, len(spellings)-1).Draw(t, "left"), rapid.IntRange(0, len(spellings)-1).Draw(t, "right")
		if joined := spellings[left] + spellings[right]; len(joined) < 2*windowBytes {
			data.Merges = append(data.Merges, model.Merge{Left: int32(firstWord + left), Right: int32(firstWord + right), Joined: int32(firstWord + len(spellings))})
			spellings = append(spellings, joined)
		}
	}
	for _, s := range spellings {
		data.Vocabulary.Add(s, model.NormalToken)
	}
	data.Merges = rapid.Permutation(data.Merges).Draw(t, "ranks")
	for range data.Vocabulary.Len() {
		data.Scores = append(data.Scores, float32(rapid.IntRange(-3, 2).Draw(t, "score")))
	}
	return data
}

func requireWindowsAgree(t require.TestingT, data *model.Tokenizer, word string) {
	tok, err := New(data)
	require.NoError(t, err)
	whole := &encoder{Tokenizer: tok, ids: []int32{}}
	whole.merge(word)
	whole.emitSymbols(len(whole.symbols))
	got, err := tok.Encode(word, Options{})
	require.NoError(t, err)
	require.Equal(t, whole.ids, got)
}

func TestWindowsSpellAWordAsMergingItWholeDoes(t *testing.T) {
	unit := rapid.StringOfN(rapid.SampledFrom([]rune("aaabbé界?")), 1, 4, -1)
	run := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(unit.Draw(t, "unit"), rapid.SampledFrom([]int{1, 3, 100, 701, 1500}).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		requireWindowsAgree(t, drawMerges(t), strings.Join(rapid.SliceOfN(run, 1, 8).Draw(t, "word"), ""))
	})
}

// Each pair is cheaper than the one before it, so the word's last character decides its first token.
func TestAWindowIsMergedAgainIfWhatFollowsChangesIt(t *testing.T) {
	const characters = 3 * windowBytes
	data, word := &model.Tokenizer{Algorithm: model.ScoredMerges}, []rune{}
	for i := range rune(characters) {
		word = append(word, '一'+i)
		data.Vocabulary.Add(string([]rune{'一' + i}), model.NormalToken)
		data.Vocabulary.Add(string([]rune{'一' + i, '一' + i + 1}), model.NormalToken)
		data.Scores = append(data.Scores, 0, float32(i))
	}
	requireWindowsAgree(t, data, string(word))
	requireWindowsAgree(t, data, string(word[:characters-1]))
}

func TestARunOfOneClassMatchesAsItsPatternDoes(t *testing.T) {
	for _, source := range []string{`\s+`, `\p{N}`, `\p{N}{1,3}`, `[0-9]{3}`, ` {2,}`, `▁`, `[\p{P}!-/]`, `[^a\s]+`} {
		p, err := compilePattern(source)
		require.NoError(t, err)
		require.NotNil(t, p.run, source)
		stretches := func(p pattern, text string) (all []stretch) {
			require.NoError(t, p.divide(text, func(s stretch) error { all = append(all, s); return nil }))
			return all
		}
		rapid.Check(t, func(t *rapid.T) {
			text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"a", " ", "\n", "7", "77", "²", "▁", "!", "𝟘", "\xff"})).Draw(t, "text"), "")
			assert.Equal(t, stretches(pattern{re: p.re}, text), stretches(p, text))
		})
	}
	for _, source := range []string{`\s*`, `a+?b`, `ab`, `\s+$`, ``} {
		assert.Nil(t, asClassRun(source), source)
	}
}
