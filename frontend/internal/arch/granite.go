package arch

import (
	"cmp"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
)

func init() {
	const keys = hf.LlamaKeys + "attention_bias embedding_multiplier residual_multiplier attention_multiplier logits_scaling "
	file := gguf.Architecture{PairsAdjacent: true, Prepare: prepareGranite, Finish: finishGranite}
	register("granite", family{
		build: granite,
		gguf:  gguf.Architectures{"granite": file, "granitemoe": file},
		hf: hf.ModelTypes{
			"granite": {Keys: keys + "mlp_bias", Finish: finishGraniteFolder},
			"granitemoe": {
				Keys: keys + "num_local_experts num_experts_per_tok", Finish: finishGraniteFolder, Modules: graniteExperts,
				Defaults: `"num_local_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true`,
			},
		},
	})
}

var graniteExperts = map[string]string{
	"shared_mlp.input_linear": "ffn_gate_up_shexp", "shared_mlp.output_linear": "ffn_down_shexp",
	"block_sparse_moe.router": "ffn_gate_inp", "block_sparse_moe.router.layer": "ffn_gate_inp",
	"block_sparse_moe.input_linear": "ffn_gate_up_exps", "block_sparse_moe.experts.gate_up_proj": "ffn_gate_up_exps",
	"block_sparse_moe.output_linear": "ffn_down_exps", "block_sparse_moe.experts.down_proj": "ffn_down_exps",
}

// granite is Llama with multipliers for its embeddings, its scores, its branches and its logits.
func granite(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		h = l.residual("attn_residual", h, l.attention(l.project(l.norm("attn_norm", h))))
		h = l.residual("ffn_residual", h, l.withSharedExpert(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// prepareGranite drops the keys that Granite 4.0 has for Mamba-2 even where it has no such layer.
func prepareGranite(s gguf.Settings, _ *checkpoint.Checkpoint) {
	for _, key := range []string{"conv_kernel", "state_size", "group_count", "inner_size", "time_step_rank"} {
		s.Drop("ssm." + key)
	}
}

func finishGranite(s gguf.Settings, c *checkpoint.Checkpoint) {
	r := &c.Config
	r.EmbeddingScale, r.ResidualScale, r.LogitScale = s.Optional("embedding_scale"), s.Optional("residual_scale"), 1/cmp.Or(s.Optional("logit_scale"), 1)
	if !s.Flag("rope.scaling.finetuned", true) { // the converter's way to say so
		withoutRoPE(r)
	}
}

func finishGraniteFolder(c *hf.Config, r *checkpoint.Config) error {
	own := struct {
		Embedding float64 `json:"embedding_multiplier"`
		Residual  float64 `json:"residual_multiplier"`
		Attention float64 `json:"attention_multiplier"`
		Logits    float64 `json:"logits_scaling"`
	}{1, 1, 1, 1}
	const least, most = 1e-9, 1e9
	err := c.Decode(&own)
	r.EmbeddingScale, r.ResidualScale, r.AttentionScale, r.LogitScale = own.Embedding, own.Residual, own.Attention, 1/own.Logits
	return cmp.Or(err,
		checkpoint.InRange("embedding_multiplier", own.Embedding, least, most), checkpoint.InRange("residual_multiplier", own.Residual, least, most),
		checkpoint.InRange("attention_multiplier", own.Attention, least, most), checkpoint.InRange("logits_scaling", own.Logits, least, most))
}
