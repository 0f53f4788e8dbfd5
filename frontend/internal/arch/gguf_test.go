package arch_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/arch"
	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
)

// configOf reads the keys of a model that is too large for testdata. The expected values are
// those of each model's config.json.
func configOf(t *testing.T, architecture string, layers, width, heads, context float64, more map[string]float64) checkpoint.Config {
	const version, textType, floatType = uint32(3), uint32(8), uint32(12)
	more["block_count"], more["embedding_length"], more["attention.head_count"], more["context_length"] = layers, width, heads, context
	file := []byte(gguf.Magic)
	put := func(items ...any) {
		for _, item := range items {
			if text, is := item.(string); is {
				file = append(binary.LittleEndian.AppendUint64(file, uint64(len(text))), text...)
			} else {
				file, _ = binary.Append(file, binary.LittleEndian, item)
			}
		}
	}
	put(version, uint64(1), uint64(len(more)+1), "general.architecture", textType, architecture)
	for name, x := range more {
		put(architecture+"."+name, floatType, x)
	}
	put("one.weight", uint32(1), uint64(1), uint32(0), uint64(0), [64]byte{})
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(path, file, 0o600))
	var files checkpoint.Files
	defer files.Close()
	c, err := arch.GGUF.Open(&files, path, gguf.Overrides{})
	require.NoError(t, err)
	return c.Config
}

func TestAPublishedShapeTellsItsWindow(t *testing.T) {
	window := func(context, base float64) int {
		keys := map[string]float64{"attention.head_count_kv": 8, "feed_forward_length": 14336, gguf.RMSEpsilon: 1e-5, "rope.freq_base": base}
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
