package transformer_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// references holds the ids that Hugging Face's tokenizers and SentencePiece give for some texts.
type references struct {
	Texts []string
	IDs   map[string][][]int32
}

func readReferences(t testing.TB) (r references) {
	require.NoError(t, json.Unmarshal(testkit.ReadFile(t, fixture("tokenizers/expected.json")), &r))
	return r
}

// openTokenizer takes the tokenizer through its binary form, as an artifact does.
func openTokenizer(t *testing.T, path, override string) (*tokenizer.Tokenizer, []model.Note) {
	data, notes, err := transformer.LoadTokenizer(path, override)
	require.NoError(t, err)
	encoded, err := data.MarshalBinary()
	require.NoError(t, err)
	var decoded model.Tokenizer
	require.NoError(t, decoded.UnmarshalBinary(encoded))
	tok, err := tokenizer.New(&decoded)
	require.NoError(t, err)
	return tok, notes
}

func raw(t *testing.T, tok *tokenizer.Tokenizer, text string) []int32 {
	ids, err := tok.Encode(text, tokenizer.Options{AddSpecial: true, ParseSpecial: true})
	require.NoError(t, err)
	return ids
}

func (r references) check(t *testing.T, name string, tok *tokenizer.Tokenizer) {
	require.NotEmpty(t, r.IDs[name])
	for i, want := range r.IDs[name] {
		// Unlike these libraries, Seam puts no second BOS before a text that starts with one.
		if len(want) > 1 && want[0] == 1 && want[1] == 1 {
			want = want[1:]
		}
		assert.Equal(t, want, raw(t, tok, r.Texts[i]), "%s on %q", name, r.Texts[i])
	}
}

func TestEachKindOfTokenizerGivesTheReferenceIDs(t *testing.T) {
	for _, name := range []string{"byte-level", "metaspace-bpe", "unigram", "wordpiece", "wordpiece.gguf", "sentencepiece.gguf", "gemma4.gguf"} {
		tok, _ := openTokenizer(t, fixture("tokenizers/"+name), "")
		readReferences(t).check(t, name, tok)
	}
}

func withPre(t *testing.T, name any) string {
	return editedGGUF(t, "tokenizers/bpe.gguf", keys{"tokenizer.ggml.pre": name, "tokenizer.ggml.add_bos_token": false})
}

func TestAKnownPreTokenizerGivesTheReferenceIDs(t *testing.T) {
	r, distinct := readReferences(t), map[string]bool{}
	for _, name := range []string{"gpt-2", "smollm", "llama-bpe", "qwen2", "default"} {
		tok, notes := openTokenizer(t, withPre(t, name), "")
		r.check(t, "pre "+name, tok)
		assert.Empty(t, notes)
		distinct[fmt.Sprint(r.IDs["pre "+name])] = true
	}
	assert.Len(t, distinct, 5, "the texts must tell the pre-tokenizers apart")
}

func TestAnAbsentOrUnknownPreTokenizerStopsAndCanBeGiven(t *testing.T) {
	r := readReferences(t)
	for name, cause := range map[any]string{nil: "has no tokenizer.ggml.pre", "novel": `tokenizer.ggml.pre is "novel"`} {
		_, _, err := transformer.LoadTokenizer(withPre(t, name), "")
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "‹pre-tokenizer›")

		tok, notes := openTokenizer(t, withPre(t, name), "qwen2")
		r.check(t, "pre qwen2", tok)
		assert.Empty(t, notes)
	}
	_, _, err := transformer.LoadTokenizer(withPre(t, nil), "qwen")
	assert.ErrorContains(t, err, "‹pre-tokenizer› qwen is unknown; Seam knows")
}

func TestAddBOSTokenIsObeyed(t *testing.T) {
	for adds, want := range map[bool][]int32{true: {1}, false: {}} {
		tok, _ := openTokenizer(t, editedGGUF(t, "tokenizers/sentencepiece.gguf", keys{"tokenizer.ggml.add_bos_token": adds}), "")
		assert.Equal(t, want, raw(t, tok, ""))
		settings := keys{"add_bos_token": adds, "bos_token": keys{"content": "<s>"}}
		tok, _ = openTokenizer(t, editedFolder(t, "tokenizers/unigram", "tokenizer_config.json", settings), "")
		assert.Equal(t, want, raw(t, tok, ""))
	}
}

func TestEveryEndOfTurnIsFoundAndUnprinted(t *testing.T) {
	// The file names </s> as EOS. Its user-defined <think> becomes a marker that ends turns.
	original := testkit.ReadFile(t, fixture("tokenizers/bpe.gguf"))
	gguf := write(t, filepath.Join(t.TempDir(), "v.gguf"),
		[]byte(strings.Replace(string(original), "\x07\x00\x00\x00\x00\x00\x00\x00<think>", "\x0a\x00\x00\x00\x00\x00\x00\x00<|eot_id|>", 1)))
	tok, _ := openTokenizer(t, gguf, "gpt-2")
	eot := int32(tok.Size() - 1)
	assert.Equal(t, []int32{2, eot}, tok.EndIDs())
	assert.Empty(t, tok.Decode([]int32{2, eot}))

	tok, _ = openTokenizer(t, editedFolder(t, "tokenizers/byte-level", "generation_config.json", keys{"eos_token_id": []int{0, 9}}), "")
	assert.Equal(t, []int32{0, 2, 9}, tok.EndIDs())
}

func TestGenerationEndsWhereLlamaCppEndsIt(t *testing.T) {
	var ends map[string][]int32
	require.NoError(t, json.Unmarshal(testkit.ReadFile(t, fixture("tokenizers/ends.json")), &ends))
	require.Len(t, ends, 3)
	for name, want := range ends {
		tok, _ := openTokenizer(t, fixture("tokenizers/"+name), "")
		assert.Equal(t, want, tok.EndIDs(), name)
	}
}

func TestAUserDefinedTokenIsOneIDAndPrinted(t *testing.T) {
	for _, name := range []string{withPre(t, "gpt-2"), fixture("tokenizers/byte-level")} {
		tok, _ := openTokenizer(t, name, "")
		ids, err := tok.Encode("<think>", tokenizer.Options{})
		require.NoError(t, err)
		assert.Len(t, ids, 1, name)
		assert.Equal(t, "<think>", tok.Decode(ids))
	}
}

func TestAChatTemplateIsFoundWhereverItIsKept(t *testing.T) {
	named := []keys{{"name": "default", "template": "chat"}, {"name": "tool_use", "template": "tools"}}
	dir := editedFolder(t, "tokenizers/unigram", "tokenizer_config.json", keys{"chat_template": named})
	tok, _ := openTokenizer(t, dir, "")
	assert.Equal(t, []string{"chat", "tools"}, []string{tok.Data().ChatTemplate, tok.Data().ToolTemplate})

	write(t, filepath.Join(dir, "chat_template.jinja"), []byte("\ufeffnewer\r\n"))
	near, err := transformer.TokenizerNear(filepath.Join(dir, "onnx", "model.onnx"))
	require.NoError(t, err)
	assert.Equal(t, "newer\n", near.ChatTemplate)
}

func TestAnUnknownPartOfATokenizerIsRefusedByName(t *testing.T) {
	for want, changes := range map[string]keys{
		`the normalizer "Nmt"`:               {"normalizer": keys{"type": "Nmt"}},
		`the pre-tokenizer "UnicodeScripts"`: {"pre_tokenizer": keys{"type": "UnicodeScripts"}},
		`the model "WordLevel"`:              {"model": keys{"type": "WordLevel"}},
		"ids from 0 to 2000000000":           {"added_tokens": []keys{{"id": 2000000000, "content": "x"}}},
	} {
		_, _, err := transformer.LoadTokenizer(editedFolder(t, "tokenizers/byte-level", "tokenizer.json", changes), "")
		assert.ErrorContains(t, err, want)
	}
}
