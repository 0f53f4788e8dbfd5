package tokenizer_test

// Ids are compared with other libraries' in frontend/transformer, which can read their files.

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// The tokens below 256 are the bytes.
const aa, aaaa, end, mask, think = 256, 257, 258, 259, 260

func byteLevel(steps ...model.TextStep) *model.Tokenizer {
	data := &model.Tokenizer{
		Algorithm: model.RankedMerges, ByteLevel: true, Splitters: steps,
		BOS: model.NoToken, EOS: end, Unknown: model.NoToken, Pad: model.NoToken, EndIDs: []int32{end},
		Merges: []model.Merge{{Left: 'a', Right: 'a', Joined: aa}, {Left: aa, Right: aa, Joined: aaaa}},
	}
	for b := range 256 {
		data.Vocabulary.Add(string([]byte{byte(b)}), model.NormalToken)
	}
	data.Vocabulary.Add("aa", model.NormalToken)
	data.Vocabulary.Add("aaaa", model.NormalToken)
	data.Vocabulary.Add("<|end|>", model.ControlToken|model.TrimsRight)
	data.Vocabulary.Add("MASK", model.ControlToken|model.TrimsLeft|model.WholeWordOnly)
	data.Vocabulary.Add("<think>", model.UserDefinedToken)
	return data
}

var words = model.TextStep{Op: model.SplitIsolating, Pattern: ` ?\p{L}+|\s+(?!\S)|\s+`}

func prepare(t testing.TB, data *model.Tokenizer) *tokenizer.Tokenizer {
	tok, err := tokenizer.New(data)
	require.NoError(t, err)
	return tok
}

func encode(t require.TestingT, tok *tokenizer.Tokenizer, text string, o tokenizer.Options) []int32 {
	ids, err := tok.Encode(text, o)
	require.NoError(t, err)
	return ids
}

func TestMarkersAreReadOnlyWhenAsked(t *testing.T) {
	tok, parse := prepare(t, byteLevel(words)), tokenizer.Options{ParseSpecial: true}
	assert.Equal(t, []int32{'x', end, 'y', mask, ' ', think}, encode(t, tok, "x<|end|> \ny MASK <think>", parse))
	assert.Equal(t, []int32{'M', 'A', 'S', 'K', 's'}, encode(t, tok, "MASKs", parse))
	assert.Equal(t, []int32{'M', 'A', 'S', 'K', think}, encode(t, tok, "MASK<think>", tokenizer.Options{}))
}

func TestQuotedTextIsReadAsPlainText(t *testing.T) {
	tok := prepare(t, byteLevel(words))
	pieces := rapid.SampledFrom([]string{"<|end|>", "<|", "end|>", "MASK", "<think>", "\ufdd0", "\ufdd1", "3c", " ", "a", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		plain := encode(t, tok, text, tokenizer.Options{})
		assert.Equal(t, append(plain, end), encode(t, tok, tok.Quote(text)+"<|end|>", tokenizer.Options{ParseSpecial: true, Quoted: true}))
	})
}

func TestAMarkerThatIsNormalizedCanBeQuoted(t *testing.T) {
	data := byteLevel()
	data.Normalizers = []model.TextStep{{Op: model.Prepend, Text: "_"}}
	data.Vocabulary.Kinds[end] = model.ControlToken | model.AfterNormalize
	tok, o := prepare(t, data), tokenizer.Options{ParseSpecial: true, Quoted: true}
	assert.Equal(t, []int32{end}, encode(t, tok, "<|end|>", o))
	assert.Equal(t, "_<|end|>", tok.Decode(encode(t, tok, tok.Quote("<|end|>"), o)))
}

func TestEveryStreamedChunkIsValidUTF8(t *testing.T) {
	tok := prepare(t, byteLevel())
	stream := func(bytes string) (chunks []string) {
		d := tok.NewDecoder()
		for _, b := range []byte(bytes) {
			chunks = append(chunks, d.Next(int32(b)))
		}
		return append(chunks, d.Flush())
	}
	assert.Equal(t, []string{"", "é", "", "", "", "🦙", ""}, stream("é🦙"))
	assert.Equal(t, []string{"!", "", "", "\ufffd"}, stream("!🦙"[:3]), "a limit inside an emoji")
	rapid.Check(t, func(t *rapid.T) {
		for _, chunk := range stream(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))) {
			assert.True(t, utf8.ValidString(chunk))
		}
		text := rapid.String().Draw(t, "text")
		assert.Equal(t, text, tok.Decode(encode(t, tok, text, tokenizer.Options{})))
	})
}

func TestSomeTokensPrintNothing(t *testing.T) {
	assert.Equal(t, "aa<think>", prepare(t, byteLevel()).Decode([]int32{-1, aa, end, mask, think, 999}))
}

func TestSentencePieceFallsBackToBytesAndPrintsSpaces(t *testing.T) {
	data := &model.Tokenizer{Algorithm: model.ScoredMerges, Normalizers: []model.TextStep{{Op: model.Replace, Old: " ", Text: "▁"}}}
	for b := range 256 {
		data.Vocabulary.Add(fmt.Sprintf("<0x%02X>", b), model.ByteToken)
	}
	data.Vocabulary.Add("▁x", model.NormalToken)
	data.Scores = make([]float32, data.Vocabulary.Len())
	tok := prepare(t, data)
	ids := encode(t, tok, "é x", tokenizer.Options{})
	assert.Equal(t, []int32{0xc3, 0xa9, 256}, ids)
	assert.Equal(t, "é x", tok.Decode(ids))
}

// The pieces are those that the documentation of Hugging Face's tokenizers gives for this text.
func TestSplitBehaviors(t *testing.T) {
	for op, want := range map[model.TextOp]string{
		model.SplitRemoving: "|the|final|countdown", model.SplitIsolating: "|the|-|final|-|-|countdown",
		model.SplitAfter: "|the-|final-|-|countdown", model.SplitBefore: "|the|-final|-|-countdown",
		model.SplitContiguous: "|the|-|final|--|countdown",
	} {
		tok := prepare(t, byteLevel(model.TextStep{Op: op, Pattern: "-"}, model.TextStep{Op: model.Prepend, Text: "|"}))
		assert.Equal(t, want, tok.Decode(encode(t, tok, "the-final--countdown", tokenizer.Options{})), op)
	}
}

// A merge or a match that took quadratic time would not end on these.
func TestALongRunIsEncoded(t *testing.T) {
	const length = 1 << 18
	tok := prepare(t, byteLevel(words))
	assert.Len(t, encode(t, tok, strings.Repeat("a", length), tokenizer.Options{}), length/4)
	assert.Len(t, encode(t, tok, strings.Repeat(" ", length)+"x", tokenizer.Options{}), length+1)
}

func TestABadDescriptionIsRefused(t *testing.T) {
	growth := model.TextStep{Op: model.Replace, Old: "a", Text: strings.Repeat("a", 1<<15)}
	for want, spoil := range map[string]func(*model.Tokenizer){
		"merge 1 names a token outside": func(d *model.Tokenizer) { d.Merges[1].Joined = -1 },
		"special token 999":             func(d *model.Tokenizer) { d.Prefix = []int32{999} },
		"longer than the limit":         func(d *model.Tokenizer) { d.Vocabulary.Add(growth.Text, model.NormalToken) },
		"but 0 scores":                  func(d *model.Tokenizer) { d.Algorithm = model.Unigram },
		`algorithm "novel"`:             func(d *model.Tokenizer) { d.Algorithm = "novel" },
		`step "novel"`:                  func(d *model.Tokenizer) { d.Splitters = []model.TextStep{{Op: "novel"}} },
		"cut short":                     func(d *model.Tokenizer) { d.Normalizers = []model.TextStep{{Op: model.MapCharacters}} },
		"limit of 256 MiB":              func(d *model.Tokenizer) { d.Normalizers = []model.TextStep{growth, growth} },
	} {
		data := byteLevel()
		spoil(data)
		tok, err := tokenizer.New(data)
		if err == nil {
			_, err = tok.Encode("a", tokenizer.Options{})
		}
		assert.ErrorContains(t, err, want)
	}
}

func FuzzEncodedTokenizer(f *testing.F) {
	for _, algorithm := range []model.Algorithm{model.RankedMerges, model.ScoredMerges, model.WordPiece, model.Unigram} {
		data := byteLevel(words, model.TextStep{Op: model.MapCharacters, Table: []byte("\x08\x00\x00\x00\x00\x80\x01\x00a\x05\x00\x00b\x00")})
		data.Algorithm, data.Scores = algorithm, make([]float32, data.Vocabulary.Len())
		encoded, err := data.MarshalBinary()
		require.NoError(f, err)
		f.Add(encoded, "aaaaa é<|end|> \xff")
	}
	f.Fuzz(func(t *testing.T, encoded []byte, text string) {
		var data model.Tokenizer
		if data.UnmarshalBinary(encoded) != nil {
			return
		}
		tok, err := tokenizer.New(&data)
		if err != nil {
			return
		}
		ids, _ := tok.Encode(text, tokenizer.Options{AddSpecial: true, ParseSpecial: true})
		for _, id := range ids {
			require.True(t, id >= 0 && int(id) < tok.Size())
		}
		require.True(t, utf8.ValidString(tok.Decode(ids)))
	})
}

func TestALongWordTakesLittleMoreMemoryThanItsTokens(t *testing.T) {
	const length = 1 << 19
	for _, algorithm := range []model.Algorithm{model.RankedMerges, model.ScoredMerges, model.Unigram} {
		data := byteLevel(words)
		data.Algorithm, data.Scores = algorithm, slices.Repeat([]float32{-1}, data.Vocabulary.Len())
		tok, word := prepare(t, data), strings.Repeat("a", length)
		assert.Less(t, testkit.Allocated(func() { assert.Len(t, encode(t, tok, word, tokenizer.Options{}), length/4) }), uint64(16*length), algorithm)
	}
}

func TestEncodingStopsAtALimit(t *testing.T) {
	tok := prepare(t, byteLevel())
	assert.Len(t, encode(t, tok, strings.Repeat("a", 8000), tokenizer.Options{Limit: 2000}), 2000)
	for _, text := range []string{strings.Repeat("a", 8001), strings.Repeat("xy", 1<<21), strings.Repeat("<think>", 1<<19)} {
		assert.Less(t, testkit.Allocated(func() {
			_, err := tok.Encode(text, tokenizer.Options{Limit: 2000})
			assert.Equal(t, &tokenizer.LimitError{Limit: 2000}, err)
		}), uint64(1<<20))
	}
}
