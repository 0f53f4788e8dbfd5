package arch

import (
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
)

func init() {
	register("hunyuan", family{
		build: hunyuan,
		gguf:  gguf.Architectures{"hunyuan-dense": {}},
		hf: hf.ModelTypes{"hunyuan_v1_dense": {
			Keys: hf.LlamaKeys + "attention_bias", Defaults: `"rms_norm_eps": 1e-5`, RoPEKeys: []string{"alpha"},
			Modules: map[string]string{"self_attn.query_layernorm": "attn_q_norm", "self_attn.key_layernorm": "attn_k_norm"},
		}},
	})
}

// hunyuan normalizes each head of the queries and keys after RoPE.
func hunyuan(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		q, k, v := l.project(l.norm("attn_norm", h))
		q, k = l.rotated(q, k)
		mixed := l.attendRotated(l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k), v)
		h = l.residual("attn_residual", h, l.linear("attn_output", mixed))
		h = l.residual("ffn_residual", h, l.feedForward(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}
