package arch

import (
	"cmp"
	"maps"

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
			Modules: mambaModules("mamba.", maps.Clone(graniteExperts)),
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
	if l.has("ffn_gate_inp_shexp.weight") {
		shared = l.emit("ffn_weighted_shexp", op.Mul, shared, l.emit("ffn_share_shexp", op.Sigmoid, l.linear("ffn_gate_inp_shexp", x)))
	}
	if l.config.Experts == 0 {
		return shared
	}
	return l.emit("ffn_with_shared", op.Add, l.mixture(x), shared)
}

func finishGraniteHybrid(s gguf.Settings, c *checkpoint.Checkpoint) {
	c.Config.Own = mamba{scanSettings: readScan(s)}
	finishGranite(s, c)
}

func finishGraniteHybridFolder(c *hf.Config, r *checkpoint.Config) (err error) {
	if c.PositionKind != "rope" {
		withoutRoPE(r)
	}
	r.Own, err = readMambaFolder(c)
	return cmp.Or(err, finishGraniteFolder(c, r))
}
