package arch

import (
	"encoding/json"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
)

// Ministral 3 is Llama, with queries that grow longer past the context that it was first trained for.
func init() {
	register("ministral3", family{
		build: llama,
		gguf:  gguf.Architectures{"mistral3": {PairsAdjacent: true, Finish: finishMinistral3}},
		hf: hf.ModelTypes{"ministral3": {
			Keys: hf.LlamaKeys + "sliding_window", Slides: hf.Always, Prepare: prepareMinistral3Folder, RoPEKeys: []string{"llama_4_scaling_beta"},
			Defaults: `"num_hidden_layers": 34, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144, "rms_norm_eps": 1e-5`,
		}},
	})
}

func finishMinistral3(s gguf.Settings, c *checkpoint.Checkpoint) {
	if rope := c.Config.Layers[0].RoPE; rope != nil {
		rope.QueryGrowth = s.Optional("attention.temperature_scale")
		s.Expect("rope.dimension_count", float64(c.Config.HeadDim)) // RoPE's tables hold the growth
	}
}

func prepareMinistral3Folder(c *hf.Config) error {
	if c.Parameters != nil {
		return nil
	}
	return json.Unmarshal([]byte(`{"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
		"mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}`), &c.Parameters)
}
