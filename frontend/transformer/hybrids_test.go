package transformer_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/testkit"
)

func TestHybridsAsTheyArePublished(t *testing.T) {
	for name, old := range map[string]keys{
		"granite-h-moe":  {"layer_types": []string{"mamba", "attention", "mamba"}, "mamba_d_head": "auto", "time_step_limit": nil},
		"nemotron-h-moe": {"layers_block_type": nil, "hybrid_override_pattern": "ME*", "n_groups": nil, "mamba_n_groups": 2},
		"lfm2-moe":       {"tie_word_embeddings": false, "tie_embedding": true, "rope_parameters": nil},
		"lfm3":           {"rope_parameters": nil},
	} {
		m := load(t, editedFolder(t, name, "config.json", old), defaults)
		assert.InDeltaSlice(t, expected(t, name), lastLogits(t, m), tolerance, name)
	}
	config := filepath.Join(editedFolder(t, "falcon-h1", "config.json", keys{"time_step_limit": []int{0, 777}}), "config.json")
	write(t, config, bytes.Replace(testkit.ReadFile(t, config), []byte("777]"), []byte("Infinity]"), 1))
	assert.InDeltaSlice(t, expected(t, "falcon-h1"), lastLogits(t, load(t, config, defaults)), tolerance)
}

func TestHybridsRefuseByNameWhatTheyCannotHonour(t *testing.T) {
	for _, c := range []struct {
		folder  string
		changes keys
		want    string
	}{
		{"nemotron-h-moe", keys{"n_group": 2}, "topk_group"},
		{"nemotron-h-moe", keys{"mlp_hidden_act": "gelu"}, "mlp_hidden_act"},
		{"qwen3.5", keys{"linear_num_key_heads": 0}, "linear_num_key_heads"},
		{"qwen3.5", keys{"linear_conv_kernel_dim": 3}, "conv1d.weight has shape"},
		{"granite-h-moe", keys{"mamba_d_state": 8}, "in_proj.weight has shape"},
		{"granite-h-moe", keys{"mamba_conv_bias": false}, "conv1d.bias"},
		{"lfm3", keys{"layer_types": []string{"conv", "mamba", "conv"}}, "layer_types"},
	} {
		assert.Contains(t, loadError(t, editedFolder(t, c.folder, "config.json", c.changes), defaults), c.want)
	}
	assert.Contains(t, loadError(t, fixture("qwen3.5.gguf"), transformer.Options{Adapters: []string{fixture("lora")}}), "both as folders")
}
