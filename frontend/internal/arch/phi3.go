package arch

import (
	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
)

// phi3Window is the window of the models for 4096 tokens.
const phi3Window = 2047

func init() {
	register("phi3", family{
		build: phi3,
		gguf:  gguf.Architectures{"phi3": {Repair: recoverPhi3Window, Usual: usualEpsilon(1e-5)}},
		hf: hf.ModelTypes{"phi3": {
			Keys: hf.LlamaKeys + "sliding_window", Slides: hf.Always,
			Defaults:    `"hidden_size": 3072, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5`,
			PartialRoPE: true, RoPEAliases: map[string]string{"su": "longrope", "yarn": "longrope"},
		}},
	})
}

// phi3 is Phi-3 and Phi-4-mini: Llama, with its gate and up projections stored as one.
func phi3(d *decoder) *ir.Value {
	for _, l := range d.layers() {
		l.unfuse("ffn_up", 1, part{name: "ffn_gate"}, part{name: "ffn_up"})
	}
	return llama(d)
}

// recoverPhi3Window is for the first conversions, Microsoft's own among them.
func recoverPhi3Window(s gguf.Settings, c *checkpoint.Checkpoint) {
	isMiniOrMedium := c.Config.Width == 3072 || c.Config.Width == 5120
	if !s.Has("attention.sliding_window") && isMiniOrMedium && c.Config.TrainedContext == 4096 {
		assumeWindow(s, c, phi3Window, "Phi-3 4k")
	}
}
