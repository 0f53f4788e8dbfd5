package arch

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// llama is Llama 2 and 3, Mistral and SmolLM. With biases on its projections it is Qwen2,
// and with experts for its feed-forward layers Mixtral.
func llama(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		q, k, v := l.linear("attn_q", x), l.linear("attn_k", x), l.linear("attn_v", x)
		h = l.emit("attn_residual", op.Add, h, l.attention(q, k, v))
		h = l.emit("ffn_residual", op.Add, h, l.feedForward(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// qwen3 normalizes each head of the queries and keys. With experts it is Qwen3-MoE.
func qwen3(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		q := l.headNorm("attn_q_norm", l.linear("attn_q", x))
		k := l.headNorm("attn_k_norm", l.linear("attn_k", x))
		h = l.emit("attn_residual", op.Add, h, l.attention(q, k, l.linear("attn_v", x)))
		h = l.emit("ffn_residual", op.Add, h, l.feedForward(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// gemma is Gemma 2 and 3: scaled embeddings, and a norm after each branch as well as before
// it. Gemma 3 also normalizes each head of the queries and keys.
func gemma(d *decoder) *ir.Value {
	h := d.emit("token_embd_scale", op.Mul, d.embed(), scalar(math.Sqrt(float64(d.config.Width))))
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		q, k, v := l.linear("attn_q", x), l.linear("attn_k", x), l.linear("attn_v", x)
		if l.has("attn_q_norm.weight") {
			q, k = l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k)
		}
		h = l.emit("attn_residual", op.Add, h, l.norm("post_attention_norm", l.attention(q, k, v)))
		h = l.emit("ffn_residual", op.Add, h, l.norm("post_ffw_norm", l.feedForward(l.norm("ffn_norm", h))))
	}
	return d.logits(h)
}

// phi3 is Phi-3 and Phi-4-mini: Llama, with its projections stored fused.
func phi3(d *decoder) *ir.Value {
	queries, keys := d.config.Heads*d.config.HeadDim, d.config.KVHeads*d.config.HeadDim
	for _, l := range d.layers() {
		l.unfuse("attn_qkv", 1, part{"attn_q", queries}, part{"attn_k", keys}, part{"attn_v", keys})
		l.unfuse("ffn_up", 1, part{name: "ffn_gate"}, part{name: "ffn_up"})
	}
	return llama(d)
}

// bert is the original encoder, with a norm after each residual sum.
func bert(e *encoder) *ir.Value {
	h := e.layerNorm("token_embd_norm", e.embed())
	for i := range e.config.Layers {
		l := e.layer(i)
		x := l.attention(l.linear("attn_q", h), l.linear("attn_k", h), l.linear("attn_v", h))
		h = l.layerNorm("attn_output_norm", l.emit("attn_residual", op.Add, h, x))
		x = l.linear("ffn_down", l.emit("ffn_act", e.config.Activation, l.linear("ffn_up", h)))
		h = l.layerNorm("layer_output_norm", l.emit("ffn_residual", op.Add, h, x))
	}
	return h
}
