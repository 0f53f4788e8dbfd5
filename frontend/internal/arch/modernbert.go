package arch

import (
	"errors"
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/sentence"
)

func init() {
	register("modernbert", family{
		encode: modernBERT,
		gguf:   gguf.Architectures{"modern-bert": {Encoder: true, Finish: finishModernBERT}},
		hf: hf.ModelTypes{"modernbert": {
			Encoder: true, RoPEByLayer: true, Finish: finishModernBERTFolder,
			Keys: "hidden_act layer_norm_eps rope_parameters rope_scaling rope_theta rope_local_base_freq layer_types " +
				"sliding_window sliding_window_pattern classifier_pooling classifier_activation",
			Aliases: map[string]string{
				"hidden_activation": "hidden_act", "norm_eps": "layer_norm_eps", "global_rope_theta": "rope_theta",
				"local_rope_theta": "rope_local_base_freq", "local_attention": "sliding_window",
				"global_attn_every_n_layers": "sliding_window_pattern",
			},
			Defaults: `"num_hidden_layers": 22, "hidden_size": 768, "num_attention_heads": 12, "max_position_embeddings": 8192,
			"hidden_act": "gelu", "layer_norm_eps": 1e-5, "rope_theta": 160000, "rope_local_base_freq": 10000,
			"sliding_window": 128, "sliding_window_pattern": 3, "classifier_pooling": "cls", "classifier_activation": "gelu"`,
			Slides: func(c *hf.Config, layer int) bool { return layer%max(c.GlobalEvery, 1) != 0 },
			Modules: map[string]string{
				"embeddings.tok_embeddings": "token_embd", "embeddings.norm": "token_embd_norm", "final_norm": "output_norm",
				"attn_norm": "attn_norm", "attn.Wqkv": "attn_qkv", "attn.Wo": "attn_output",
				"mlp_norm": "ffn_norm", "mlp.Wi": "ffn_up", "mlp.Wo": "ffn_down",
			},
		}},
	})
}

// modernBERT has a norm before each branch. The embeddings' norm serves as the first of them.
func modernBERT(e *encoder) *ir.Value {
	h := e.normWithAnyBias("token_embd_norm", e.embed())
	for i, l := range e.layers() {
		x := h
		if i > 0 {
			x = l.normWithAnyBias("attn_norm", h)
		}
		h = l.residual("attn_residual", h, l.attention(l.project(x)))
		l.unfuse("ffn_up", 1, part{name: "ffn_gate"}, part{name: "ffn_up"})
		h = l.residual("ffn_residual", h, l.feedForward(l.normWithAnyBias("ffn_norm", h)))
	}
	return e.normWithAnyBias("output_norm", h)
}

func finishModernBERTFolder(c *hf.Config, r *checkpoint.Config) error {
	var own struct {
		Pooling    sentence.Pooling `json:"classifier_pooling"`
		Activation string           `json:"classifier_activation"`
	}
	if len(c.Scaling) > 0 {
		return errors.New("rope_scaling is not supported for modernbert: state it in rope_parameters")
	}
	if err := c.Decode(&own); err != nil || r.Classifier == nil {
		return err
	}
	if own.Pooling != sentence.First && own.Pooling != sentence.Mean {
		return fmt.Errorf("classifier_pooling %q is not supported; Seam knows cls and mean", own.Pooling)
	}
	activation, err := hf.Activation("classifier_activation", own.Activation)
	r.Classifier.Pooling, r.Classifier.Activation = own.Pooling, activation
	return err
}

// finishModernBERT starts each period with the layer that has no window, where other models end it so.
func finishModernBERT(s gguf.Settings, whole *checkpoint.Checkpoint) {
	c := &whole.Config
	if c.Activation = op.Gelu; s.Has("hidden_activation") {
		var err error
		c.Activation, err = hf.Activation("hidden_activation", s.Text("modern-bert.hidden_activation"))
		s.Fail(err)
	}
	period, window := max(s.Integer("attention.sliding_window_pattern", 3), 1), s.Integer("attention.sliding_window", 0)
	local := &checkpoint.RoPE{Dims: c.HeadDim, Base: s.Number("rope.freq_base_swa", gguf.DefaultRoPEBase), Gain: 1}
	for i := range c.Layers {
		if c.Layers[i].Window = 0; i%period != 0 {
			c.Layers[i] = checkpoint.Layer{Window: window, RoPE: local}
		}
	}
}
