package arch

import (
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
)

func init() {
	register("exaone4", family{
		build: exaone4,
		gguf:  gguf.Architectures{"exaone4": {Prepare: prepareExaone4, Finish: finishExaone4}},
		hf: hf.ModelTypes{"exaone4": {
			Keys: hf.LlamaKeys + "sliding_window layer_types pattern", Aliases: map[string]string{"sliding_window_pattern": "pattern"},
			Defaults: `"num_key_value_heads": 32, "rms_norm_eps": 1e-5, "sliding_window": 4096, "pattern": 4`,
			Prepare:  prepareExaone4Folder, Slides: hf.BetweenGlobals, Finish: finishExaone4Folder, Modules: sandwichModules,
		}},
	})
}

// exaone4 is OLMo 2 with a norm for each head. If the model has a window, only the layers with it have RoPE.
func exaone4(d *decoder) *ir.Value { return normsAfter(d, scope.headNorm) }

func prepareExaone4(s gguf.Settings, _ *checkpoint.Checkpoint) {
	if s.Has("attention.sliding_window") {
		s.Assume("attention.sliding_window_pattern", 4)
	}
}

func finishExaone4(s gguf.Settings, c *checkpoint.Checkpoint) {
	for i, slides := range s.LayerFlags("attention.sliding_window_pattern", len(c.Config.Layers), 0) {
		if !slides {
			c.Config.Layers[i].RoPE = nil
		}
	}
}

func prepareExaone4Folder(c *hf.Config) error {
	var own struct{ Pattern any } // a period; or letters, which only repeat layer_types
	err := c.Decode(&own)
	period, isPeriod := own.Pattern.(float64)
	if c.GlobalEvery = int(period); err == nil && !isPeriod && c.LayerTypes == nil && c.Window != nil {
		err = fmt.Errorf("sliding_window_pattern is %v: give a number, or layer_types", own.Pattern)
	}
	return err
}

func finishExaone4Folder(c *hf.Config, r *checkpoint.Config) error {
	for i, l := range r.Layers {
		if c.Window != nil && l.Window == 0 {
			r.Layers[i].RoPE = nil
		}
	}
	return nil
}
