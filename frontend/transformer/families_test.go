package transformer_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/demo/tinyllm"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/model"
)

// The expected values have four decimals, and are of the order of 1.
const tolerance = 2e-4

var defaults transformer.Options

func TestEachFamilyGivesTheLogitsOfTransformers(t *testing.T) {
	for _, name := range []string{
		"llama2", "llama3", "mistral", "smollm3", "qwen2", "qwen3", "gemma2", "gemma3", "phi3", "phi4-mini", "mixtral", "qwen3-moe",
		"qwen3.5", "lfm2-moe", "lfm3", "granite-h-moe", "nemotron-h-moe", "falcon-h1",
		"gemma4", "granite", "ministral3", "olmo2", "exaone4-windows", "hunyuan",
	} {
		files, err := filepath.Glob(fixture(name + "-0*.gguf")) // each part of a split model serves
		require.NoError(t, err)
		if files == nil {
			files = []string{fixture(name + ".gguf")}
		}
		for _, path := range append(files, fixture(name)) {
			t.Run(filepath.Base(path), func(t *testing.T) {
				require.True(t, transformer.Recognizes(path))
				assert.InDeltaSlice(t, expected(t, name), lastLogits(t, load(t, path, defaults)), tolerance)
			})
		}
	}
}

func TestTheKeysOfTransformers4MeanTheSame(t *testing.T) {
	for name, old := range map[string]keys{
		"llama2": {"rope_theta": 500, "rope_scaling": keys{"type": "linear", "factor": 4}, "head_dim": nil},
		"gemma3": {
			"rope_theta": 5000, "rope_local_base_freq": 100, "rope_scaling": keys{"rope_type": "linear", "factor": 8},
			"layer_types": nil, "tie_word_embeddings": nil,
		},
		"gemma2":  {"layer_types": nil},
		"smollm3": {"layer_types": nil, "no_rope_layers": nil},
	} {
		old["rope_parameters"] = nil
		m := load(t, editedFolder(t, name, "config.json", old), defaults)
		assert.InDeltaSlice(t, expected(t, name), lastLogits(t, m), tolerance, name)
	}
}

func TestQwenSlidesItsLaterLayersIfAsked(t *testing.T) {
	window := keys{"use_sliding_window": true, "sliding_window": 8, "max_window_layers": 1, "layer_types": nil}
	m := load(t, editedFolder(t, "qwen2", "config.json", window), defaults)
	assert.InDeltaSlice(t, expected(t, "qwen2 with a window"), lastLogits(t, m), tolerance)
}

func TestOfGemma3WithPicturesTheTextHalfServes(t *testing.T) {
	dir := copyOf(t, "gemma3")
	config, weights := filepath.Join(dir, "config.json"), filepath.Join(dir, "model.safetensors")
	write(t, config, fmt.Appendf(nil, `{"model_type": "gemma3", "vision_config": {}, "text_config": %s}`, testkit.ReadFile(t, config)))
	file := testkit.ReadFile(t, weights)
	end := 8 + binary.LittleEndian.Uint64(file)
	header := strings.ReplaceAll(string(file[9:end]), `"model.`, `"language_model.model.`)
	write(t, weights, safetensors(`{"vision_tower.unused": {},`+header, file[end:]))
	assert.InDeltaSlice(t, expected(t, "gemma3"), lastLogits(t, load(t, dir, defaults)), tolerance)
}

func weightOf(m *model.Model, node string) *ir.Value {
	nodes := m.Entries[0].Graph.Nodes
	n := nodes[slices.IndexFunc(nodes, func(n *ir.Node) bool { return n.Label() == node })]
	return n.In[slices.IndexFunc(n.In, (*ir.Value).IsConst)]
}

func TestWithoutAHeadTheEmbeddingServesAndIsStoredOnce(t *testing.T) {
	for name, tied := range map[string]bool{"llama3.gguf": true, "llama3": true, "mistral.gguf": false} {
		m := load(t, fixture(name), defaults)
		assert.Equal(t, tied, weightOf(m, "token_embd").Const == weightOf(m, "output").Const, name)
	}
}

func TestTheDefaultContextIsModestAndStated(t *testing.T) {
	path := editedGGUF(t, "llama3.gguf", keys{"llama.context_length": 131072})
	m := load(t, path, defaults)
	assert.Equal(t, 4096, m.Language.Context)
	assert.Contains(t, noteText(m.Notes, "default-context"), "4096 tokens; the model was trained for 131072")

	m = load(t, path, transformer.Options{Context: 200000, Chunk: 64})
	assert.Equal(t, []int{200000, 64}, []int{m.Language.Context, m.Language.Chunk})
	assert.Contains(t, noteText(m.Notes, "context-past-training"), "131072")
}

func TestLongRoPEGoesByTheContext(t *testing.T) {
	assert.Contains(t, noteText(load(t, fixture("phi3"), defaults).Notes, "long-rope"), "‹context› 16 or less")
	short, long := load(t, fixture("phi3.gguf"), transformer.Options{Context: 16}), load(t, fixture("phi3.gguf"), defaults)
	assert.Empty(t, noteText(short.Notes, "long-rope"))
	second := func(m *model.Model) float64 {
		frequencies, _ := weightOf(m, "rope.0").Floats()
		return frequencies[1]
	}
	assert.InEpsilon(t, 2.5/1.1, second(short)/second(long), 1e-6) // the factors in testdata/phi3/config.json
}

func TestAMergedAdapterGivesTheLogitsOfPEFT(t *testing.T) {
	for adapter, name := range map[string]string{"lora": "lora", "lora.gguf": "lora", "dora": "dora", "whole-norms": "whole-norms"} {
		for _, base := range []string{"llama3", "llama3.gguf"} {
			m := load(t, fixture(base), transformer.Options{Adapters: []string{fixture(adapter)}})
			// Merged weights are rounded to fp16.
			assert.InDeltaSlice(t, expected(t, name), lastLogits(t, m), 0.01, "%s on %s", adapter, base)
		}
	}
}

func TestAGGUFAdapterKeepsToItsRowsUnderPartialRoPE(t *testing.T) {
	query := func(base string, adapters ...string) []float64 {
		weight, err := weightOf(load(t, base, transformer.Options{Adapters: adapters}), "blk.0.attn_q").Const.Load()
		require.NoError(t, err)
		plain, err := weight.Plain()
		require.NoError(t, err)
		return plain.Floats()
	}
	// The two models order their rows differently, but each weight must meet the same update.
	merged := func(base string) (pairs [][]float64) {
		before := query(base)
		for i, after := range query(base, fixture("lora.gguf")) {
			pairs = append(pairs, []float64{before[i], after})
		}
		slices.SortFunc(pairs, slices.Compare)
		return pairs
	}
	partial := editedGGUF(t, "smollm3.gguf", keys{"smollm3.rope.dimension_count": 2})
	require.NotEqual(t, query(fixture("smollm3.gguf")), query(partial))
	assert.Equal(t, merged(fixture("smollm3.gguf")), merged(partial))
}

func embed(t *testing.T, m *model.Model) []float64 {
	ids, mask := []int64{2, 9, 17, 5, 3, 2, 11, 3, 0, 0}, []int64{1, 1, 1, 1, 1, 1, 1, 1, 0, 0}
	out, err := ir.Interpreter{}.Run(t.Context(), m.Entries[0].Graph, []*ir.Tensor{ir.FromSlice(ids, 2, 5), ir.FromSlice(mask, 2, 5)})
	require.NoError(t, err)
	return out[0].Floats()
}

func TestBERTGivesTheHiddenStatesOfTransformers(t *testing.T) {
	bound := transformer.Options{Dims: []map[string]int{{"batch_size": 2, "sequence_length": 5}, {"sequence_length": 8}}}
	for _, name := range []string{"bert", "bert.gguf"} {
		assert.InDeltaSlice(t, expected(t, "bert"), embed(t, load(t, fixture(name), defaults)), tolerance)
		m := load(t, fixture(name), bound)
		assert.InDeltaSlice(t, expected(t, "bert"), embed(t, m), tolerance)
		assert.True(t, m.Entries[0].Graph.Outputs[0].Value.Static())
		assert.Equal(t, "sequence_length=8", m.Entries[1].Name)
	}
}

func TestRoBERTaSkipsItsReservedPositions(t *testing.T) {
	assert.InDeltaSlice(t, expected(t, "xlm-roberta"), embed(t, load(t, fixture("xlm-roberta"), defaults)), tolerance)
}

func withPooling(t *testing.T, settings, lastModule string) string {
	dir := copyOf(t, "bert")
	write(t, filepath.Join(dir, "modules.json"), []byte(`[{"path": "", "type": "sentence_transformers.models.Transformer"},
		{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}, {"type": "sentence_transformers.models.`+lastModule+`"}]`))
	write(t, filepath.Join(dir, "1_Pooling", "config.json"), []byte(settings))
	return dir
}

func TestPoolingLeavesPaddingOut(t *testing.T) {
	const width = 16
	tokens := slices.Collect(slices.Chunk(expected(t, "bert"), width))[5:8] // of the second text, which is padded
	pooled := func(combine func(a, b, c float64) float64) (unit []float64) {
		length := 0.0
		for i := range width {
			unit = append(unit, combine(tokens[0][i], tokens[1][i], tokens[2][i]))
			length = math.Hypot(length, unit[i])
		}
		for i := range unit {
			unit[i] /= length
		}
		return unit
	}
	mean := pooled(func(a, b, c float64) float64 { return a + b + c })
	for path, want := range map[string][]float64{
		withPooling(t, `{"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}`, "Normalize"): mean,
		editedGGUF(t, "bert.gguf", keys{"bert.pooling_type": 1}):                                           mean,

		withPooling(t, `{"pooling_mode": "cls"}`, "Normalize"):   pooled(func(a, _, _ float64) float64 { return a }),
		withPooling(t, `{"pooling_mode": ["max"]}`, "Normalize"): pooled(func(a, b, c float64) float64 { return max(a, b, c) }),
	} {
		assert.InDeltaSlice(t, want, embed(t, load(t, path, defaults))[width:], tolerance)
	}
}

func TestQuantizedWeightsStayQuantizedUnderAnAdapter(t *testing.T) {
	base := write(t, filepath.Join(t.TempDir(), "tiny.gguf"), tinyllm.GGUF)
	const width, keyRows = 128, 64
	down, up := make([]float32, width), make([]float32, keyRows)
	down[3], up[5] = 0.25, 1
	const module = "base_model.model.model.layers.0.self_attn.k_proj."
	adapter := filepath.Dir(write(t, filepath.Join(t.TempDir(), "adapter_config.json"), []byte(`{"peft_type": "LORA", "lora_alpha": 2}`)))
	write(t, filepath.Join(adapter, "adapter_model.safetensors"), safetensors(
		`{"`+module+`lora_A.weight": {"dtype": "F32", "shape": [1, 128], "data_offsets": [0, 512]},
		  "`+module+`lora_B.weight": {"dtype": "F32", "shape": [64, 1], "data_offsets": [512, 768]}}`,
		ir.FromSlice(append(down, up...)).Data))

	values := func(m *model.Model) []float64 {
		weight, err := weightOf(m, "blk.0.attn_k").Const.Load()
		require.NoError(t, err)
		require.Equal(t, layout.Q8, weight.Layout)
		plain, err := weight.Plain()
		require.NoError(t, err)
		return plain.Floats()
	}
	want, merged := values(load(t, base, defaults)), load(t, base, transformer.Options{Adapters: []string{adapter}})
	want[5*width+3] += 0.5
	assert.InDeltaSlice(t, want, values(merged), 0.005)
	assert.Contains(t, noteText(merged.Notes, "lora-requantized"), "8 bits")
}
