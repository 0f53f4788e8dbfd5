package gguf

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/checkpoint"
)

// configOf reads the keys of a model that is too large for testdata. The expected values are
// those of each model's config.json.
func configOf(t *testing.T, architecture string, layers, width, heads, context float64, more map[string]float64) checkpoint.Config {
	m := &metadata{values: map[string]value{}, asked: map[string]bool{}}
	m.values["general.architecture"] = value{items: typeString, count: 1, data: append([]byte{byte(len(architecture)), 7: 0}, architecture...)}
	more["block_count"], more["embedding_length"], more["attention.head_count"], more["context_length"] = layers, width, heads, context
	for name, x := range more {
		settings{m, architecture + "."}.assume(name, x)
	}
	clear(m.asked)
	c := &checkpoint.Checkpoint{}
	readConfig(m, c, nil)
	require.NoError(t, m.err)
	return c.Config
}

func TestAPublishedShapeTellsItsWindow(t *testing.T) {
	window := func(context, base float64) int {
		keys := map[string]float64{"attention.head_count_kv": 8, "feed_forward_length": 14336, rmsEpsilon: 1e-5, "rope.freq_base": base}
		c := configOf(t, "llama", 32, 4096, 32, context, keys)
		assert.Zero(t, c.Limit)
		return c.Layers[31].Window
	}
	assert.Equal(t, 4096, window(32768, 1e4), "Mistral 7B v0.1")
	assert.Zero(t, window(32768, 1e6), "Mistral 7B v0.3")
	assert.Zero(t, window(8192, 5e5), "Llama 3 8B")
	assert.Equal(t, 2047, configOf(t, "phi3", 32, 3072, 32, 4096, map[string]float64{}).Layers[0].Window)
}

func TestOllamasGemma3GetsGooglesSettings(t *testing.T) {
	large := configOf(t, "gemma3", 34, 2560, 8, 131072, map[string]float64{"attention.sliding_window": 1024, "mm.tokens_per_image": 256})
	local, global := large.Layers[4].RoPE, large.Layers[5].RoPE
	assert.Equal(t, []float64{1e-6, 1e4, 0, 1e6, 8}, []float64{large.Eps, local.Base, local.Factor, global.Base, global.Factor})

	small := configOf(t, "gemma3", 26, 1152, 4, 32768, map[string]float64{
		"attention.sliding_window": 512, "final_logit_softcapping": 30, "rope.global.freq_base": 1e6, "rope.local.freq_base": 1e4,
	})
	assert.Equal(t, []float64{0, 1}, []float64{small.LogitSoftcap, small.Layers[5].RoPE.Factor})
}
