package transformer_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// exercise checks that whatever loads is whole: a valid graph, weights that can be read, and a
// tokenizer that gives ids of its own vocabulary.
func exercise(t *testing.T, path string, o transformer.Options) {
	if data, _, err := transformer.LoadTokenizer(path, ""); err == nil && data != nil {
		if tok, err := tokenizer.New(data); err == nil {
			ids, _ := tok.Encode("<s> It's 7777 naïve 你好\xff<think>", tokenizer.Options{AddSpecial: true, ParseSpecial: true})
			for _, id := range ids {
				require.True(t, id >= 0 && int(id) < tok.Size())
			}
			tok.Decode(ids)
		}
	}
	m, err := transformer.Load(path, o)
	if err != nil {
		return
	}
	defer func() { require.NoError(t, m.Close()) }()
	require.NoError(t, ir.Verify(m.Entries[0].Graph))
	for _, n := range m.Entries[0].Graph.Nodes {
		for _, v := range n.In {
			if v.IsConst() {
				_, err := v.Const.Load()
				require.NoError(t, err)
			}
		}
	}
}

func FuzzGGUF(f *testing.F) {
	for _, name := range []string{"llama3", "qwen2", "gemma2", "phi3", "mixtral", "bert", "lora", "tokenizers/bpe", "tokenizers/sentencepiece", "tokenizers/wordpiece"} {
		f.Add(testkit.ReadFile(f, fixture(name+".gguf")))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		path := write(t, filepath.Join(dir, "m.gguf"), data)
		exercise(t, path, defaults)
		exercise(t, fixture("llama3.gguf"), transformer.Options{Adapters: []string{path}})
	})
}

func FuzzSafetensors(f *testing.F) {
	for _, name := range []string{"llama3", "qwen2", "gemma2", "phi3", "qwen3-moe", "bert"} {
		f.Add(testkit.ReadFile(f, fixture(name+"/config.json")), testkit.ReadFile(f, fixture(name+"/model.safetensors")))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, config, weights []byte) {
		write(t, filepath.Join(dir, "config.json"), config)
		write(t, filepath.Join(dir, "model.safetensors"), weights)
		exercise(t, dir, defaults)
	})
}

func FuzzPEFTAdapter(f *testing.F) {
	for _, name := range []string{"lora", "dora"} {
		f.Add(testkit.ReadFile(f, fixture(name+"/adapter_config.json")), testkit.ReadFile(f, fixture(name+"/adapter_model.safetensors")))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, config, weights []byte) {
		write(t, filepath.Join(dir, "adapter_config.json"), config)
		write(t, filepath.Join(dir, "adapter_model.safetensors"), weights)
		exercise(t, fixture("llama3.gguf"), transformer.Options{Adapters: []string{dir}})
	})
}

func FuzzTokenizerJSON(f *testing.F) {
	for _, name := range []string{"byte-level", "metaspace-bpe", "unigram", "wordpiece"} {
		f.Add(testkit.ReadFile(f, fixture("tokenizers/"+name+"/tokenizer.json")), []byte(`{"bos_token": "<s>", "added_tokens_decoder": {"1": {"content": "x"}}}`))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, source, settings []byte) {
		write(t, filepath.Join(dir, "tokenizer.json"), source)
		write(t, filepath.Join(dir, "tokenizer_config.json"), settings)
		exercise(t, dir, defaults)
	})
}
