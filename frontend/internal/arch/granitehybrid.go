package arch

import (
	"cmp"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	register("granitehybrid", family{
		build: graniteHybrid,
		gguf:  gguf.Architectures{"granitehybrid": {PairsAdjacent: true, Prepare: prepareHybrid, Repair: keyHeadsByTensor, Finish: finishGraniteHybrid}},
		hf: hf.ModelTypes{"granitemoehybrid": {
			Keys: hf.LlamaKeys + mambaKeys + "num_local_experts num_experts_per_tok attention_bias layer_types position_embedding_type " +
				"embedding_multiplier residual_multiplier attention_multiplier logits_scaling",
			Defaults: `"num_local_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true, "attention_multiplier": 1, "logits_scaling": 1,
				"mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2, "mamba_conv_bias": true`,
			LayerTypes: []string{"linear_attention", "mamba", "attention"}, Finish: finishGraniteHybridFolder, Tensor: decayRates,
			Modules: mambaModules("mamba.", map[string]string{
				"shared_mlp.input_linear": "ffn_gate_up_shexp", "shared_mlp.output_linear": "ffn_down_shexp",
				"block_sparse_moe.router": "ffn_gate_inp", "block_sparse_moe.router.layer": "ffn_gate_inp",
				"block_sparse_moe.input_linear": "ffn_gate_up_exps", "block_sparse_moe.experts.gate_up_proj": "ffn_gate_up_exps",
				"block_sparse_moe.output_linear": "ffn_down_exps", "block_sparse_moe.experts.down_proj": "ffn_down_exps",
			}),
			HasBias: biasesBy(map[string]string{
				".attn_": "attention_bias", ".ssm_dt.": "", ".ssm_conv1d.": "mamba_conv_bias", ".ssm_in.": "mamba_proj_bias", ".ssm_out.": "mamba_proj_bias",
			}),
		}},
	})
}

// graniteHybrid is Granite 4.0-H and Bamba: Mamba-2 or attention, and then a gated layer, experts or both.
func graniteHybrid(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		if l.has("ssm_in.weight") {
			x = l.mamba2(d.config.Own.(mamba), x)
		} else {
			x = l.attention(l.project(x))
		}
		h = l.residual("attn_residual", h, x)
		h = l.residual("ffn_residual", h, l.withSharedExpert(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// withSharedExpert is feedForward, plus any gated layer that every row goes through.
func (l layer) withSharedExpert(x *ir.Value) *ir.Value {
	if l.has("ffn_gate_up_shexp.weight") {
		l.unfuse("ffn_gate_up_shexp", 1, part{name: "ffn_gate_shexp"}, part{name: "ffn_up_shexp"})
	}
	if !l.has("ffn_up_shexp.weight") {
		return l.feedForward(x)
	}
	gate := l.emit("ffn_act_shexp", l.config.Activation, l.linear("ffn_gate_shexp", x))
	shared := l.linear("ffn_down_shexp", l.emit("ffn_gated_shexp", op.Mul, gate, l.linear("ffn_up_shexp", x)))
	if l.config.Experts == 0 {
		return shared
	}
	return l.emit("ffn_with_shared", op.Add, l.mixture(x), shared)
}

func finishGraniteHybrid(s gguf.Settings, c *checkpoint.Checkpoint) {
	r := &c.Config
	r.Own = mamba{scanSettings: readScan(s)}
	r.EmbeddingScale, r.ResidualScale, r.LogitScale = s.Optional("embedding_scale"), s.Optional("residual_scale"), 1/cmp.Or(s.Optional("logit_scale"), 1)
	if !s.Flag("rope.scaling.finetuned", true) { // the converter's way to say so
		withoutRoPE(r)
	}
}

func finishGraniteHybridFolder(c *hf.Config, r *checkpoint.Config) (err error) {
	var own struct {
		Embedding float64 `json:"embedding_multiplier"`
		Residual  float64 `json:"residual_multiplier"`
		Attention float64 `json:"attention_multiplier"`
		Logits    float64 `json:"logits_scaling"`
	}
	if c.PositionKind != "rope" {
		withoutRoPE(r)
	}
	r.Own, err = readMambaFolder(c)
	err = cmp.Or(err, c.Decode(&own))
	r.EmbeddingScale, r.ResidualScale, r.AttentionScale, r.LogitScale = own.Embedding, own.Residual, own.Attention, 1/own.Logits
	return err
}
