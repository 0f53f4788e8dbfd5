package arch

import (
	"cmp"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	dense := hf.ModelType{
		Keys: hf.LlamaKeys + "attention_bias layer_types linear_conv_kernel_dim linear_key_head_dim linear_value_head_dim " +
			"linear_num_key_heads linear_num_value_heads",
		Defaults: `"num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 32768,
				"partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
				"linear_num_key_heads": 16, "linear_num_value_heads": 32`,
		Inside: []string{"qwen3_5"}, LayerTypes: []string{"linear_attention"}, PartialRoPE: true, Finish: finishQwen35Folder,
		Modules: map[string]string{
			"post_attention_layernorm": "post_attention_norm",
			"linear_attn.in_proj_qkv":  "attn_qkv", "linear_attn.in_proj_z": "attn_gate", "linear_attn.in_proj_b": "ssm_beta",
			"linear_attn.in_proj_a": "ssm_alpha", "linear_attn.conv1d": "ssm_conv1d", "linear_attn.dt_bias": "ssm_dt.bias.",
			"linear_attn.A_log": "ssm_a.", "linear_attn.norm": "ssm_norm", "linear_attn.out_proj": "ssm_out",
			"mlp.shared_expert.gate_proj": "ffn_gate_shexp", "mlp.shared_expert.up_proj": "ffn_up_shexp",
			"mlp.shared_expert.down_proj": "ffn_down_shexp", "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
		},
		Tensor: func(name string, t *checkpoint.Tensor) *checkpoint.Tensor {
			if strings.Contains(name, ".ssm_") {
				return decayRates(name, t)
			}
			return gainsPlusOne(name, t)
		},
		HasBias: biasesBy(map[string]string{".attn_": "attention_bias", ".ssm_dt.": ""}),
	}
	experts := dense
	experts.Keys, experts.Inside = dense.Keys+" num_experts num_experts_per_tok", []string{"qwen3_5_moe"}
	experts.Defaults += `, "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2,
		"num_experts": 256, "num_experts_per_tok": 8, "norm_topk_prob": true`
	architecture := gguf.Architecture{Usual: usualEpsilon(1e-6), Prepare: prepareHybrid, Finish: finishQwen35}
	register("qwen35", family{
		build: qwen35,
		gguf:  gguf.Architectures{"qwen35": architecture, "qwen35moe": architecture},
		hf:    hf.ModelTypes{"qwen3_5_text": dense, "qwen3_5_moe_text": experts},
	})
}

// qwen35 has the gated delta rule in most layers, and attention with a gated result in the others.
func qwen35(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		if l.has("ssm_out.weight") {
			x = l.deltaRule(d.config.Own.(scanSettings), x)
		} else {
			x = l.gatedAttention(x)
		}
		h = l.residual("attn_residual", h, x)
		h = l.residual("ffn_residual", h, l.withSharedExpert(l.norm("post_attention_norm", h)))
	}
	return d.logits(h)
}

// gatedAttention finds each head's gate after its query, in one weight.
func (l layer) gatedAttention(x *ir.Value) *ir.Value {
	c := l.config
	if keys := c.KVHeads * c.HeadDim; l.has("attn_qkv.weight") {
		l.unfuse("attn_qkv", 1, part{"attn_q", 2 * c.Heads * c.HeadDim}, part{"attn_k", keys}, part{"attn_v", keys})
	}
	l.unfuse("attn_q", c.Heads, part{"attn_q", c.HeadDim}, part{"attn_gate", c.HeadDim})
	q, k, v := l.project(x)
	y := l.attend(l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k), v)
	return l.linear("attn_output", l.emit("attn_gated", op.Mul, y, l.emit("attn_gate_act", op.Sigmoid, l.linear("attn_gate", x))))
}

func (l layer) deltaRule(m scanSettings, x *ir.Value) *ir.Value {
	if l.has("attn_qkv_gate.weight") {
		l.unfuse("attn_qkv_gate", 1, part{"attn_qkv", 2*m.keys() + m.values()}, part{"attn_gate", m.values()})
	}
	if l.has("ssm_beta_alpha.weight") {
		l.unfuse("ssm_beta_alpha", 1, part{name: "ssm_beta"}, part{name: "ssm_alpha"})
	}
	qkv := l.mixed(l.linear("attn_qkv", x), m.taps, m.keys(), m.keys(), m.values())
	y := l.scan(m.Scan, qkv[0], qkv[1], qkv[2], l.linear("ssm_alpha", x), l.linear("ssm_beta", x))
	y = l.groupNorm("ssm_norm", y, m.Heads, l.flat("ssm_norm.weight", m.ValueDim))
	return l.linear("ssm_out", l.emit("ssm_gated", op.Mul, y, l.emit("ssm_gate_act", op.SiLU, l.linear("attn_gate", x))))
}

func finishQwen35(s gguf.Settings, c *checkpoint.Checkpoint) {
	m := readScan(s)
	m.Delta, m.Tiled = true, m.Heads != m.KeyHeads // the converter reorders the heads
	c.Config.Own, c.Config.ConverterChanges = m, m.Tiled
	for _, repeated := range []string{"attention.recurrent_layers", "full_attention_interval"} { // the tensors say as much
		s.Has(repeated)
	}
}

func finishQwen35Folder(c *hf.Config, r *checkpoint.Config) error {
	var own struct {
		Taps     int `json:"linear_conv_kernel_dim"`
		KeyDim   int `json:"linear_key_head_dim"`
		ValueDim int `json:"linear_value_head_dim"`
		KeyHeads int `json:"linear_num_key_heads"`
		Heads    int `json:"linear_num_value_heads"`
	}
	err := c.Decode(&own)
	r.Own = scanSettings{op.Scan{Delta: true, Heads: own.Heads, KeyHeads: own.KeyHeads, KeyDim: own.KeyDim, ValueDim: own.ValueDim}, own.Taps}
	r.ConverterChanges = own.Heads != own.KeyHeads
	return cmp.Or(err, checkSizes(map[string]int{
		"linear_conv_kernel_dim": own.Taps, "linear_key_head_dim": own.KeyDim, "linear_value_head_dim": own.ValueDim,
		"linear_num_key_heads": own.KeyHeads, "linear_num_value_heads": own.Heads,
	}))
}
