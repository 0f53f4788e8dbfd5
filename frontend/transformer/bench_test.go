package transformer_test

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// BenchmarkTokenizer times the tokenizer of the model named by SEAM_TOKENIZER: loading it as
// from an artifact, and encoding texts of two lengths.
func BenchmarkTokenizer(b *testing.B) {
	data, _, err := transformer.LoadTokenizer(cmp.Or(os.Getenv("SEAM_TOKENIZER"), fixture("tokenizers/byte-level")), "")
	require.NoError(b, err)
	encoded, err := data.MarshalBinary()
	require.NoError(b, err)
	open := func(b *testing.B) *tokenizer.Tokenizer {
		var decoded model.Tokenizer
		require.NoError(b, decoded.UnmarshalBinary(encoded))
		tok, err := tokenizer.New(&decoded)
		require.NoError(b, err)
		return tok
	}
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			open(b)
		}
	})
	for _, unit := range []struct{ name, text string }{{"prose", "A seam costs 140 µs, so it's best avoided.\n"}, {"letters", "a"}, {"spaces", " "}} {
		for _, size := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprint(unit.name, "/", size), func(b *testing.B) {
				tok, text := open(b), strings.Repeat(unit.text, size/len(unit.text))+"."
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					_, err := tok.Encode(text, tokenizer.Options{})
					require.NoError(b, err)
				}
			})
		}
	}
}
