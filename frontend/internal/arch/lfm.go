package arch

import (
	"cmp"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// lfmTaps is the length of a model's short convolutions.
type lfmTaps int

const (
	lfmKeys     = hf.DecoderKeys + "layer_types conv_L_cache conv_bias tie_embedding "
	lfmDefaults = `"num_key_value_heads": 8, "max_position_embeddings": 128000, "rms_norm_eps": 1e-5, "tie_word_embeddings": true,
		"rope_theta": 1e6, "conv_L_cache": 3`
)

func init() {
	lfm2 := hf.ModelType{
		Keys: lfmKeys, Defaults: lfmDefaults + `, "hidden_size": 2560`, Aliases: map[string]string{"norm_eps": "rms_norm_eps"},
		LayerTypes: []string{"conv"}, Finish: finishLFMFolder,
		Modules: map[string]string{
			"embedding_norm": "output_norm", "operator_norm": "attn_norm", "ffn_norm": "ffn_norm",
			"post_operator_norm": "post_attention_norm", "post_ffn_norm": "post_ffw_norm",
			"conv.in_proj": "shortconv.in_proj", "conv.conv": "shortconv.conv", "conv.out_proj": "shortconv.out_proj",
			"self_attn.q_layernorm": "attn_q_norm", "self_attn.k_layernorm": "attn_k_norm",
			"self_attn.out_proj": "attn_output", "self_attn.g_proj": "attn_gate", "self_attn.gate_proj": "attn_gate",
			"feed_forward.w1": "ffn_gate", "feed_forward.w3": "ffn_up", "feed_forward.w2": "ffn_down",
			"feed_forward.gate": "ffn_gate_inp", "feed_forward.expert_bias": "exp_probs_b.bias.",
			"feed_forward.experts.gate_up_proj": "ffn_gate_up_exps", "feed_forward.experts.down_proj": "ffn_down_exps",
		},
		HasBias: biasesBy(map[string]string{".shortconv.": "conv_bias", ".attn_": "attention_bias", ".exp_probs_b.": "use_expert_bias"}),
	}
	experts, lfm3 := lfm2, lfm2
	lfm2.Inside = []string{"lfm2_vl"}
	experts.Keys += "num_experts num_experts_per_tok norm_topk_prob use_expert_bias routed_scaling_factor"
	experts.Defaults = lfmDefaults + `, "hidden_size": 2048, "num_experts": 32, "num_experts_per_tok": 4, "norm_topk_prob": true, "use_expert_bias": true`
	lfm3.Keys, lfm3.Inside, lfm3.RoPEByLayer = lfmKeys+"sliding_window attention_bias", []string{"lfm3_vl"}, true
	lfm3.Slides = func(_ *hf.Config, layer int) bool { return layer%4 == 0 }
	lfm3.Defaults = lfmDefaults + `, "hidden_size": 2048, "num_hidden_layers": 24, "num_attention_heads": 16, "num_key_value_heads": 4,
		"head_dim": 128, "conv_L_cache": 7, "sliding_window": 256, "rope_local_base_freq": 1e6, "rope_parameters": {
		"sliding_attention": {"rope_theta": 1e4}, "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.5}}`
	architecture := gguf.Architecture{Prepare: prepareHybrid, Finish: finishLFM}
	register("lfm", family{
		build: lfm,
		gguf:  gguf.Architectures{"lfm2": architecture, "lfm2moe": architecture, "lfm3": {Prepare: prepareHybrid, Finish: finishLFM3}},
		hf:    hf.ModelTypes{"lfm2": lfm2, "lfm2_moe": experts, "lfm3": lfm3},
	})
}

// lfm is LFM2 and LFM3, with a gated short convolution in most layers and attention in the others. LFM3 may have a
// norm after each branch, and a gate for each head.
func lfm(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		after := func(name string, x *ir.Value) *ir.Value {
			if l.has(name + ".weight") {
				return l.norm(name, x)
			}
			return x
		}
		x := l.norm("attn_norm", h)
		if l.has("shortconv.in_proj.weight") {
			x = l.gatedConv(x, int(d.config.Own.(lfmTaps)))
		} else {
			q, k, v := l.project(x)
			x = l.linear("attn_output", l.gateHeads(l.attend(l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k), v), x))
		}
		h = l.residual("attn_residual", h, after("post_attention_norm", x))
		h = l.residual("ffn_residual", h, after("post_ffw_norm", l.feedForward(l.norm("ffn_norm", h))))
	}
	return d.logits(h)
}

func (l layer) gatedConv(x *ir.Value, taps int) *ir.Value {
	l.unfuse("shortconv.in_proj", 1, part{name: "shortconv.b"}, part{name: "shortconv.c"}, part{name: "shortconv.x"})
	b, c := l.linear("shortconv.b", x), l.linear("shortconv.c", x)
	y := l.shortConv("shortconv.conv", l.emit("shortconv.gated_in", op.Mul, b, l.linear("shortconv.x", x)), taps)
	return l.linear("shortconv.out_proj", l.emit("shortconv.gated_out", op.Mul, c, y))
}

// gateHeads multiplies each head of y by a number that follows from x, if the layer has the weight for that.
func (l layer) gateHeads(y, x *ir.Value) *ir.Value {
	if !l.has("attn_gate.weight") {
		return y
	}
	c := l.config
	gate := l.emit("attn_gate.heads", op.Reshape{}, l.emit("attn_gate_act", op.Sigmoid, l.linear("attn_gate", x)), op.Ints(0, c.Heads, 1))
	y = l.emit("attn_gated", op.Mul, l.emit("attn.heads", op.Reshape{}, y, op.Ints(0, c.Heads, c.HeadDim)), gate)
	return l.emit("attn_gated.joined", op.Reshape{}, y, op.Ints(0, c.Heads*c.HeadDim))
}

func finishLFM(s gguf.Settings, c *checkpoint.Checkpoint) {
	const sigmoid = 2
	taps := s.Required("shortconv.l_cache")
	s.Fail(checkSizes(map[string]int{"shortconv.l_cache": taps}))
	s.Expect("expert_gating_func", sigmoid)
	c.Config.Own, c.Config.SigmoidExperts, c.Config.ExpertScale = lfmTaps(taps), true, s.Optional("expert_weights_scale")
	rename(c, "token_embd_norm.weight", "output_norm.weight")
}

// finishLFM3 gives the layers with a window their own RoPE, which rotates the whole head.
func finishLFM3(s gguf.Settings, c *checkpoint.Checkpoint) {
	finishLFM(s, c)
	local := &checkpoint.RoPE{Dims: c.Config.HeadDim, Base: s.Number("rope.freq_base_swa", gguf.DefaultRoPEBase), Gain: 1}
	for i, slides := range s.LayerFlags("attention.sliding_window_pattern", len(c.Config.Layers), 0) {
		if slides {
			c.Config.Layers[i].RoPE = local
		}
	}
}

func finishLFMFolder(c *hf.Config, r *checkpoint.Config) error {
	own := struct {
		Taps        int     `json:"conv_L_cache"`
		Tied        bool    `json:"tie_embedding"`
		ExpertScale float64 `json:"routed_scaling_factor"`
	}{Tied: c.Tied}
	err := c.Decode(&own)
	c.Tied, r.Own, r.SigmoidExperts, r.ExpertScale = own.Tied, lfmTaps(own.Taps), true, own.ExpertScale
	return cmp.Or(err, checkSizes(map[string]int{"conv_L_cache": own.Taps}))
}
