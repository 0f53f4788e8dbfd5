package arch

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	architecture := gguf.Architecture{Prepare: prepareHybrid, Repair: repairNemotronH, Finish: finishNemotronH}
	register("nemotron_h", family{
		build: nemotronH,
		gguf:  gguf.Architectures{"nemotron_h": architecture, "nemotron_h_moe": architecture},
		hf: hf.ModelTypes{"nemotron_h": {
			Keys: "num_key_value_heads head_dim tie_word_embeddings rms_norm_eps hidden_act mlp_hidden_act mlp_bias use_bias use_conv_bias " +
				"layers_block_type hybrid_override_pattern mamba_num_heads mamba_head_dim ssm_state_size n_groups conv_kernel time_step_limit " +
				"mamba_n_groups mamba_d_conv mamba_conv_bias mamba_dt_limit " +
				"num_experts num_experts_per_tok norm_topk_prob routed_scaling_factor n_group topk_group",
			Aliases: map[string]string{"layer_norm_epsilon": "rms_norm_eps", "mamba_hidden_act": "hidden_act", "n_routed_experts": "num_experts"},
			Defaults: `"num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "mlp_hidden_act": "relu2",
				"ssm_state_size": 128, "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4, "use_conv_bias": true,
				"num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true, "n_group": 1, "topk_group": 1`,
			Prepare: countNemotronLayers, Finish: finishNemotronHFolder, Tensor: decayRates,
			Modules: mambaModules("mixer.", map[string]string{
				"embeddings": "token_embd", "embedding": "token_embd", "norm_f": "output_norm", "norm": "attn_norm",
				"mixer.q_proj": "attn_q", "mixer.k_proj": "attn_k", "mixer.v_proj": "attn_v", "mixer.o_proj": "attn_output",
				"mixer.up_proj": "ffn_up", "mixer.down_proj": "ffn_down",
				"mixer.gate": "ffn_gate_inp", "mixer.gate.e_score_correction_bias": "exp_probs_b.bias.",
				"mixer.experts.up_proj": "ffn_up_exps", "mixer.experts.down_proj": "ffn_down_exps",
				"mixer.shared_experts.up_proj": "ffn_up_shexp", "mixer.shared_experts.down_proj": "ffn_down_shexp",
				"mixer.fc1_latent_proj": "ffn_latent_down", "mixer.fc2_latent_proj": "ffn_latent_up",
			}),
			HasBias: biasesBy(map[string]string{
				".ffn_": "mlp_bias", ".exp_probs_b.": "", ".ssm_dt.": "", ".ssm_conv1d.": "use_conv_bias", ".ssm_in.": "use_bias", ".ssm_out.": "use_bias",
			}),
		}},
	})
}

// nemotronH has one branch in each layer: Mamba-2, attention without positions, a feed-forward layer without a gate, or experts.
func nemotronH(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		switch {
		case l.has("ssm_in.weight"):
			x = l.mamba2(d.config.Own.(mamba), x)
		case l.has("attn_output.weight"):
			x = l.attention(l.project(x))
		case l.has("ffn_gate_inp.weight"):
			x = l.emit("ffn_with_shared", op.Add, l.squaredExperts(x), l.squared("_shexp", x, l.linear))
		default:
			x = l.squared("", x, l.linear)
		}
		h = l.residual("residual", h, x)
	}
	return d.logits(h)
}

// squared is a feed-forward layer whose activation is the square of a ReLU.
func (l layer) squared(suffix string, x *ir.Value, linear func(string, *ir.Value) *ir.Value) *ir.Value {
	x = l.emit("ffn_act"+suffix, op.Relu, linear("ffn_up"+suffix, x))
	return linear("ffn_down"+suffix, l.emit("ffn_square"+suffix, op.Mul, x, x))
}

// squaredExperts may work on a narrower projection of x.
func (l layer) squaredExperts(x *ir.Value) *ir.Value {
	latent := func(name string, x *ir.Value) *ir.Value {
		if l.has(name + ".weight") {
			return l.linear(name, x)
		}
		return x
	}
	l.stackExperts("ffn_up", "ffn_down")
	return latent("ffn_latent_up", l.route(x, func(routed func(string, *ir.Value) *ir.Value) *ir.Value {
		return l.squared("_exps", latent("ffn_latent_down", x), routed)
	}))
}

func repairNemotronH(s gguf.Settings, c *checkpoint.Checkpoint) {
	const otherEpsilon = "attention.layer_norm_epsilon"
	if keyHeadsByTensor(s, c); s.Has(otherEpsilon) {
		s.Assume(gguf.RMSEpsilon, s.Optional(otherEpsilon))
	}
}

func finishNemotronH(s gguf.Settings, c *checkpoint.Checkpoint) {
	r := &c.Config
	r.Own, r.SigmoidExperts, r.ExpertScale = mamba{scanSettings: readScan(s)}, true, s.Optional("expert_weights_scale")
	withoutRoPE(r)
	for _, repeated := range []string{"expert_shared_count", "moe_latent_size"} { // the tensors say as much
		s.Has(repeated)
	}
}

func countNemotronLayers(c *hf.Config) error {
	var own struct {
		Types   []string `json:"layers_block_type"`
		Pattern string   `json:"hybrid_override_pattern"`
	}
	err := c.Decode(&own)
	c.Layers = cmp.Or(len(own.Types), len(own.Pattern), c.Layers)
	return err
}

func finishNemotronHFolder(c *hf.Config, r *checkpoint.Config) (err error) {
	var own struct {
		mambaFolder        // the older names, which prevail
		OlderSteps  []any  `json:"mamba_dt_limit"`
		NewHeads    int    `json:"mamba_num_heads"`
		NewHeadDim  int    `json:"mamba_head_dim"`
		NewState    int    `json:"ssm_state_size"`
		NewGroups   int    `json:"n_groups"`
		NewTaps     int    `json:"conv_kernel"`
		Activation  string `json:"mlp_hidden_act"`

		ExpertScale  float64 `json:"routed_scaling_factor"`
		ExpertGroups int     `json:"n_group"`
		ChosenGroups int     `json:"topk_group"`
	}
	switch err := c.Decode(&own); {
	case err != nil:
		return err
	case own.Activation != "relu2":
		return fmt.Errorf("mlp_hidden_act %q is not supported; Seam knows relu2", own.Activation)
	case own.ChosenGroups != own.ExpertGroups:
		return errors.New("a topk_group other than n_group is not supported")
	case own.OlderSteps != nil:
		own.Steps = own.OlderSteps
	}
	own.Heads, own.State, own.Groups, own.Taps = own.NewHeads, own.NewState, cmp.Or(own.Groups, own.NewGroups), cmp.Or(own.Taps, own.NewTaps)
	withoutRoPE(r)
	r.SigmoidExperts, r.ExpertScale = true, own.ExpertScale
	r.Own, err = own.resolve(own.NewHeadDim)
	return err
}
