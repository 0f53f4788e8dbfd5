package transformer_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// A changedSetting is what transformers gave for a model in testdata with other keys.
type changedSetting struct {
	family, title string
	change        keys
	logits        []float64
	isIgnored     bool
}

func changedSettings(t *testing.T) (all []changedSetting) {
	var rows []json.RawMessage
	require.NoError(t, json.Unmarshal(testkit.ReadFile(t, fixture("settings.json")), &rows))
	for _, row := range rows {
		var c changedSetting
		var result json.RawMessage
		require.NoError(t, json.Unmarshal(row, &[]any{&c.family, &c.title, &c.change, &result}))
		if c.isIgnored = json.Unmarshal(result, &c.logits) != nil; c.isIgnored {
			c.logits = expected(t, c.family)
		}
		all = append(all, c)
	}
	return all
}

func logitsWith(t *testing.T, family, title string) []float64 {
	all := changedSettings(t)
	return all[slices.IndexFunc(all, func(c changedSetting) bool { return c.family == family && c.title == title })].logits
}

func TestEachFamilyAppliesJustTheKeysThatTransformersDoes(t *testing.T) {
	all := changedSettings(t)
	require.Greater(t, len(all), 250)
	for _, c := range all {
		t.Run(c.family+" with "+c.title, func(t *testing.T) {
			dir := editedFolder(t, c.family, "config.json", c.change)
			isGemma := strings.HasPrefix(c.family, "gemma")
			switch {
			case c.title == "use_bidirectional_attention" && c.family == "gemma3": // it is EmbeddingGemma then
				assert.Nil(t, load(t, dir, defaults).Language)
			case c.title == "is_causal", c.title == "use_bidirectional_attention" && isGemma:
				assert.Contains(t, loadError(t, dir, defaults), c.title)
			case c.family == "gemma3" && c.change["rope_parameters"] != nil: // not one set for each type of layer
				assert.Contains(t, loadError(t, dir, defaults), "rope_parameters")
			default:
				assert.InDeltaSlice(t, c.logits, lastLogits(t, load(t, dir, defaults)), tolerance)
			}
		})
	}
}

func TestAnEncoderTakesNoKeyOfADecoder(t *testing.T) {
	m := load(t, editedFolder(t, "bert", "config.json", keys{"head_dim": 4, "num_key_value_heads": 1, "is_causal": false}), defaults)
	assert.InDeltaSlice(t, expected(t, "bert"), embed(t, m), tolerance)
	assert.Contains(t, loadError(t, editedFolder(t, "bert", "config.json", keys{"is_causal": true}), defaults), "is_causal: true")
}

func TestWhatTransformersWouldComputeOtherwiseIsRefused(t *testing.T) {
	byLayer := keys{"per_layer_config": keys{"1": keys{"sliding_window": 4}}}
	assert.Contains(t, loadError(t, editedFolder(t, "mistral", "config.json", byLayer), defaults), "per_layer_config")
	assert.Contains(t, loadError(t, editedFolder(t, "qwen2", "config.json", keys{"model_type": "llama"}), defaults), "attention_bias")
	dynamic := editedFolder(t, "mistral", "config.json", keys{"rope_scaling": keys{"rope_type": "dynamic", "factor": 2}})
	assert.InDeltaSlice(t, expected(t, "mistral"), lastLogits(t, load(t, dynamic, defaults)), tolerance)
	assert.Contains(t, loadError(t, dynamic, transformer.Options{Context: 257}), `"dynamic"`)
}

func TestAGGUFFilesYaRNGivesTheLogitsOfItsFolder(t *testing.T) {
	for title, factor := range map[string]float64{"attn_factor": 0.878, "attention_factor": 1.3} {
		path := editedGGUF(t, "qwen3.gguf", keys{"qwen3.rope.scaling.factor": 4.0, "qwen3.rope.scaling.yarn_attn_factor": factor})
		assert.InDeltaSlice(t, logitsWith(t, "qwen3", title), lastLogits(t, load(t, path, defaults)), tolerance, title)
	}
}

func TestGGUFKeysThatChangeNothingArePassedOver(t *testing.T) {
	for name, changes := range map[string]keys{
		"llama3": {
			"llama.final_logit_softcapping": 1.5, "llama.attention.layer_norm_epsilon": 0.5, "llama.rope.freq_base_swa": 20.0,
			"llama.attention.rope_pattern": 2, "llama.expert_group_count": 1, "llama.attention.max_alibi_bias": 0.0,
		},
		"qwen2":  {"qwen2.rope.scaling.yarn_ext_factor": 2.0, "qwen2.attention.layer_norm_rms_epsilon": nil},
		"gemma3": {"gemma3.attn_logit_softcapping": 0.5},
	} {
		assert.InDeltaSlice(t, expected(t, name), lastLogits(t, load(t, editedGGUF(t, name+".gguf", changes), defaults)), tolerance, name)
	}
}

func TestAMissingGGUFKeyTakesItsFamilysValue(t *testing.T) {
	early := keys{"gemma2.attention.sliding_window": nil, "gemma2.attn_logit_softcapping": nil, "gemma2.final_logit_softcapping": nil}
	bare := keys{"sliding_window": nil, "attn_logit_softcapping": nil, "final_logit_softcapping": nil}
	assert.InDeltaSlice(t, lastLogits(t, load(t, editedFolder(t, "gemma2", "config.json", bare), defaults)),
		lastLogits(t, load(t, editedGGUF(t, "gemma2.gguf", early), defaults)), tolerance)
}

func TestGemma3AsOllamaPublishesItGivesTheTextModelsLogits(t *testing.T) {
	assert.InDeltaSlice(t, expected(t, "gemma3"), lastLogits(t, load(t, fixture("gemma3-ollama.gguf"), defaults)), tolerance)
}

func windowOf(m *model.Model) int {
	for _, n := range m.Entries[0].Graph.Nodes {
		if attention, ok := n.Op.(op.CachedAttention); ok {
			return attention.Window
		}
	}
	return -1
}

func TestMistralsDroppedWindowIsGivenOrTheContextRefused(t *testing.T) {
	converted := func(changes keys) string {
		changes["llama.attention.sliding_window"] = nil
		return editedGGUF(t, "mistral.gguf", changes)
	}
	long := transformer.Options{Context: 4097}
	for _, path := range []string{
		converted(keys{"llama.context_length": 131072}), converted(keys{"llama.context_length": 32768, "general.name": "A Merge"}),
	} {
		assert.Zero(t, windowOf(load(t, path, defaults)))
		assert.Contains(t, loadError(t, path, long), "‹sliding-window›")
		assert.Zero(t, windowOf(load(t, path, transformer.Options{Context: 4097, SlidingWindow: new(0)})))
		given := transformer.Options{Context: 4097, SlidingWindow: new(8)}
		assert.InDeltaSlice(t, expected(t, "mistral"), lastLogits(t, load(t, path, given)), tolerance)
	}
	laterVersion := converted(keys{"llama.context_length": 32768, "llama.rope.freq_base": 1e6})
	assert.Zero(t, windowOf(load(t, laterVersion, long)))
	assert.Contains(t, loadError(t, fixture("mistral"), transformer.Options{SlidingWindow: new(8)}), "is for GGUF files")
}

func samplingOf(t *testing.T, path string) model.Sampling {
	s, err := load(t, path, defaults).Sampling()
	require.NoError(t, err)
	return s
}

func TestAFoldersSamplingDefaultsAreRead(t *testing.T) {
	with := func(settings keys) model.Sampling {
		return samplingOf(t, editedFolder(t, "qwen3", "generation_config.json", settings))
	}
	assert.Zero(t, with(keys{"eos_token_id": 1, "num_beams": 1, "max_length": 20, "begin_suppress_tokens": []int{}}))
	assert.Equal(t, model.Sampling{
		Temperature: new(0.6), TopK: new(20), TopP: new(0.95), MinP: new(0.0), RepetitionPenalty: new(1.05),
		MaxTokens: 9, Stop: []string{"END"}, Suppressed: []int32{3, 4},
	}, with(keys{
		"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": 0, "repetition_penalty": 1.05,
		"max_new_tokens": 9, "stop_strings": "END", "suppress_tokens": []int{3}, "bad_words_ids": [][]int{{4}},
	}))
	assert.Equal(t, new(0.0), with(keys{"do_sample": false, "temperature": 0.6}).Temperature)
	assert.ErrorContains(t, with(keys{"num_beams": 4, "typical_p": 0.5}).Check(), "num_beams in generation_config.json and typical_p")

	legacy := editedFolder(t, "qwen3", "config.json", keys{"temperature": 0.3})
	assert.Equal(t, new(0.3), samplingOf(t, legacy).Temperature)
	write(t, filepath.Join(legacy, "generation_config.json"), []byte(`{"top_p": "high"}`))
	assert.Contains(t, loadError(t, legacy, defaults), `the key "top_p" cannot be a JSON string`)
}

func TestAGGUFFilesSamplingDefaultsAreRead(t *testing.T) {
	with := func(settings keys) model.Sampling {
		changes := keys{}
		for name, value := range settings {
			changes["general.sampling."+name] = value
		}
		return samplingOf(t, editedGGUF(t, "qwen3.gguf", changes))
	}
	assert.Zero(t, with(keys{"mirostat": 0, "xtc_threshold": 0.1, "penalty_last_n": 64}))
	assert.Equal(t, model.Sampling{Temperature: new(0.6), TopK: new(20), TopP: new(0.95), MinP: new(0.05), RepetitionPenalty: new(1.1)},
		with(keys{"temp": float64(float32(0.6)), "top_k": 20, "top_p": 0.95, "min_p": 0.05, "penalty_repeat": 1.1}))
	assert.ErrorContains(t, with(keys{"mirostat": 2}).Check(), "general.sampling.mirostat")
	assert.ErrorContains(t, with(keys{"penalty_repeat": 1.1, "penalty_last_n": 64}).Check(), "penalty_last_n")
}
