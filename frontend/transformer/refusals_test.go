package transformer_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/testkit"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"

func safetensors(header string, data []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

func TestABadPartIsNamedWithItsFault(t *testing.T) {
	const first, second = "llama2-00001-of-00002.gguf", "llama2-00002-of-00002.gguf"
	shards, err := filepath.Glob(fixture("llama2/*.safetensors"))
	require.NoError(t, err)
	require.Greater(t, len(shards), 1)

	split, sharded := t.TempDir(), copyOf(t, "llama2")
	write(t, filepath.Join(split, second), testkit.ReadFile(t, fixture(second)))
	for source, part := range map[string]string{
		write(t, filepath.Join(split, first), testkit.ReadFile(t, fixture(first))): filepath.Join(split, second),
		sharded: filepath.Join(sharded, filepath.Base(shards[1])),
	} {
		whole := testkit.ReadFile(t, part)
		for fault, data := range map[string][]byte{"cut short": whole[:len(whole)-40], "Git LFS pointer": []byte(lfsPointer), "is missing": nil} {
			if write(t, part, data); data == nil {
				require.NoError(t, os.Remove(part))
			}
			message := loadError(t, source, defaults)
			assert.Contains(t, message, part)
			assert.Contains(t, message, fault)
		}
	}
}

func TestWhatWouldChangeAGGUFResultIsRefusedByName(t *testing.T) {
	for want, changes := range map[string]keys{
		`"mamba" is not supported; Seam knows bert, `:         {"general.architecture": "mamba"},
		"llama.attention.clamp_kqv is unknown":                {"llama.attention.clamp_kqv": 8.0},
		`llama.rope.scaling.type is "ntk"; Seam knows none`:   {"llama.rope.scaling.type": "ntk"},
		"llama.rope.scaling.yarn_log_multiplier is 0.1":       {"llama.rope.scaling.type": "yarn", "llama.rope.scaling.yarn_log_multiplier": 0.1},
		"llama.attention.causal is 0":                         {"llama.attention.causal": false},
		"llama.block_count is missing":                        {"llama.block_count": nil},
		"llama.block_count is 4000000000, but must be from 1": {"llama.block_count": 4000000000},
		"llama.embedding_length holds text":                   {"llama.embedding_length": "wide"},
		"the tensor blk.2.attn_norm.weight is missing":        {"llama.block_count": 3},
		"has no place for blk.1.attn_k.weight":                {"llama.block_count": 1},
		"4 heads cannot share 3":                              {"llama.attention.head_count_kv": 3},
		"no usable rotation":                                  {"llama.rope.freq_base": 0.0},
		`tokenizer.ggml.model is "rwkv"; Seam knows bert, ge`: {"tokenizer.ggml.model": "rwkv"},
	} {
		assert.Contains(t, loadError(t, editedGGUF(t, "llama3.gguf", changes), defaults), want)
	}
}

func TestADamagedGGUFFileSaysHow(t *testing.T) {
	whole := testkit.ReadFile(t, fixture("llama3.gguf"))
	// A tensor's name is followed by its rank, its lengths, its type and its offset.
	entry := bytes.Index(whole, []byte("blk.0.attn_q.weight")) + len("blk.0.attn_q.weight")
	for want, change := range map[string]struct {
		at    int
		bytes string
	}{
		"version 1, and Seam reads 2 and 3": {4, "\x01"},
		"version 0, and Seam reads 2 and 3": {4, "\x00"},
		"big-endian":                        {4, "\x00\x00\x00\x03"},
		"the number of tensors is":          {12, "\x01"},
		"the length of a name is":           {28, "\x01"},
		"a tensor's rank is 9":              {entry, "\x09"},
		"no weight has the shape":           {entry + 4, "\x00"},
		"tensor blk.0.attn_q.weight: weight type Q8_K is not supported": {entry + 20, "\x0f"},
		"overlaps another": {entry + 24, "\x00\x00\x00"},
	} {
		damaged := slices.Clone(whole)
		copy(damaged[change.at:], change.bytes)
		assert.Contains(t, loadError(t, write(t, filepath.Join(t.TempDir(), "m.gguf"), damaged), defaults), want)
	}
}

func TestWhatWouldChangeAFoldersResultIsRefusedByName(t *testing.T) {
	for want, changes := range map[string]keys{
		`"gpt2" is not supported; Seam knows bert, `:    {"model_type": "gpt2"},
		`quant_method "bitsandbytes"`:                   {"quantization_config": keys{"quant_method": "bitsandbytes"}},
		`"relu2" is not supported`:                      {"hidden_act": "relu2"},
		`rope_type "mrope"`:                             {"rope_parameters": keys{"rope_type": "mrope"}},
		`the key "omega" is unknown`:                    {"rope_scaling": keys{"type": "dynamic", "omega": 1000}},
		`"alpha", which mistral has no place for`:       {"rope_scaling": keys{"type": "dynamic", "alpha": 1000}},
		"2 frequencies but 0 factors":                   {"rope_scaling": keys{"type": "longrope"}},
		`layer_types has "linear_attention"`:            {"layer_types": []string{"linear_attention", "full_attention"}},
		`the key "hidden_size" cannot be a JSON string`: {"hidden_size": "16"},
		"has no place for model.layers.1.":              {"num_hidden_layers": 1},
	} {
		assert.Contains(t, loadError(t, editedFolder(t, "mistral", "config.json", changes), defaults), want)
	}
	assert.Contains(t, loadError(t, editedFolder(t, "llama3", "config.json", keys{"tie_word_embeddings": false}), defaults), "no tensor lm_head.weight")
	assert.Contains(t, loadError(t, withPooling(t, `{"pooling_mode": "mean"}`, "LSTM"), defaults), "the module LSTM")
	assert.Contains(t, loadError(t, withPooling(t, `{"pooling_mode": "median"}`, "Normalize"), defaults), `"median"`)
	outside := editedFolder(t, "llama2", "model.safetensors.index.json", keys{"weight_map": keys{"w": "../model.safetensors"}})
	assert.Contains(t, loadError(t, outside, defaults), "outside the folder")
}

func TestWhatGemma4CannotHonourIsRefusedByName(t *testing.T) {
	for want, changes := range map[string]keys{
		"enable_moe_block":             {"enable_moe_block": true},
		"use_bidirectional_attention":  {"use_bidirectional_attention": "all"},
		"rope_scaling":                 {"rope_scaling": keys{"type": "linear", "factor": 2}},
		"per_layer_config may only":    {"per_layer_config": keys{"1": keys{"sliding_window": 4}}},
		"give all the full_attention":  {"per_layer_config": keys{"01": keys{"head_dim": 8}}},
		"share keys and values is 7":   {"num_kv_shared_layers": 7},
		"an earlier layer of its kind": {"num_kv_shared_layers": 6},
		"has no place for":             {"hidden_size_per_layer_input": 0},
		"per_layer_model_projection":   {"hidden_size_per_layer_input": 3},
		"layers.1.self_attn.q_norm":    {"global_head_dim": 4},
	} {
		assert.Contains(t, loadError(t, editedFolder(t, "gemma4", "config.json", changes), defaults), want)
	}
	assert.Contains(t, loadError(t, editedGGUF(t, "gemma4.gguf", keys{"gemma4.expert_count": 8}), defaults), "expert_count is 8")
	assert.Contains(t, loadError(t, editedGGUF(t, "olmo2.gguf", keys{"olmo2.attention.sliding_window": 8}), defaults), "sliding_window is 8")
	assert.Contains(t, loadError(t, editedFolder(t, "granite", "config.json", keys{"residual_multiplier": 0}), defaults), "residual_multiplier is 0")
}

func TestADamagedSafetensorsFileSaysHow(t *testing.T) {
	for header, want := range map[string]string{
		`{"w": {"dtype": "I8", "shape": [8], "data_offsets": [0, 8]}}`:                       "w has the type I8; Seam reads BF16, F16, F32",
		`{"w": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 8]}}`: "w has 8 bytes",
		`{"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}}`:                     "cut short",
		`{"a": {"data_offsets": [0, 8]}, "b": {"data_offsets": [4, 8]}}`:                     "b overlaps",
		`{"w": `: "damaged",
	} {
		dir := copyOf(t, "llama3")
		path := write(t, filepath.Join(dir, "model.safetensors"), safetensors(header, make([]byte, 8)))
		assert.Contains(t, loadError(t, path, defaults), want)
	}
}

func TestAMistakenFileGetsARemedy(t *testing.T) {
	pickled := copyOf(t, "llama3")
	require.NoError(t, os.Rename(filepath.Join(pickled, "model.safetensors"), filepath.Join(pickled, "pytorch_model.bin")))
	adapting := func(path string) transformer.Options { return transformer.Options{Adapters: []string{path}} }
	changed := func(changes keys) transformer.Options {
		return adapting(editedFolder(t, "lora", "adapter_config.json", changes))
	}
	for _, c := range []struct {
		path    string
		options transformer.Options
		want    string
	}{
		{t.TempDir(), defaults, "has no config.json"},
		{pickled, defaults, "save_pretrained"},
		{fixture("lora"), defaults, "give this folder to ‹lora›"},
		{fixture("lora.gguf"), defaults, "give this file to ‹lora›"},
		{fixture("tokenizers/bpe.gguf"), defaults, "holds no weights"},
		{fixture("llama3"), adapting(fixture("llama3.gguf")), "not a LoRA adapter"},
		{fixture("qwen3"), adapting(fixture("lora")), "do not fit"},
		{fixture("gemma2"), adapting(fixture("lora.gguf")), `adapts a "llama" model`},
		{fixture("llama3"), changed(keys{"peft_type": "IA3"}), `peft_type "IA3"`},
		{fixture("llama3"), changed(keys{"init_lora_weights": "pissa"}), "changes the base model"},
		{fixture("llama3"), changed(keys{"layer_replication": [][]int{{0, 1}}}), "layer_replication"},
		{fixture("llama3"), transformer.Options{Dims: []map[string]int{{"batch_size": 1}}}, "‹context› and ‹chunk›"},
		{fixture("bert"), transformer.Options{Context: 8}, "‹dim› sequence_length"},
		{fixture("bert"), transformer.Options{Dims: []map[string]int{{"sequence_length": 9}}}, "from 1 to 8"},
	} {
		assert.Contains(t, loadError(t, c.path, c.options), c.want)
	}
}

func TestAConfigMayBeSavedAsUTF16(t *testing.T) {
	config := filepath.Join(copyOf(t, "qwen2"), "config.json")
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(bytes.ReplaceAll(testkit.ReadFile(t, config), []byte("\n"), []byte("\r\n")))
	require.NoError(t, err)
	assert.InDeltaSlice(t, expected(t, "qwen2"), lastLogits(t, load(t, write(t, config, text), defaults)), tolerance)
}
