package arch

import (
	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
)

func init() {
	register("olmo2", family{
		build: olmo2,
		gguf: gguf.Architectures{"olmo2": {Finish: func(s gguf.Settings, _ *checkpoint.Checkpoint) {
			s.Expect("attention.sliding_window", 0) // OLMo 3 has one, and two kinds of RoPE
		}}},
		hf: hf.ModelTypes{"olmo2": {Keys: hf.LlamaKeys + "attention_bias", Defaults: `"rms_norm_eps": 1e-5`, Modules: sandwichModules}},
	})
}

// olmo2 has a norm after each branch and none before it, and one over all heads of the queries and of the keys.
func olmo2(d *decoder) *ir.Value { return normsAfter(d, scope.norm) }

func normsAfter(d *decoder, normalize func(scope, string, *ir.Value) *ir.Value) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		q, k, v := l.project(h)
		q, k = normalize(l.scope, "attn_q_norm", q), normalize(l.scope, "attn_k_norm", k)
		h = l.residual("attn_residual", h, l.norm("post_attention_norm", l.attention(q, k, v)))
		h = l.residual("ffn_residual", h, l.norm("post_ffw_norm", l.feedForward(h)))
	}
	return d.logits(h)
}
