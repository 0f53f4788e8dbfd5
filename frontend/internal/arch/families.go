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
		q, k, v := l.project(l.norm("attn_norm", h))
		h = l.emit("attn_residual", op.Add, h, l.attention(q, k, v))
		h = l.emit("ffn_residual", op.Add, h, l.feedForward(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// qwen3 normalizes each head of the queries and keys. With experts it is Qwen3-MoE.
func qwen3(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		q, k, v := l.project(l.norm("attn_norm", h))
		q, k = l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k)
		h = l.emit("attn_residual", op.Add, h, l.attention(q, k, v))
		h = l.emit("ffn_residual", op.Add, h, l.feedForward(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// gemma is Gemma 2 and 3: scaled embeddings, and a norm after each branch as well as before
// it. Gemma 3 also normalizes each head of the queries and keys.
func gemma(d *decoder) *ir.Value {
	h := d.emit("token_embd_scale", op.Mul, d.embed(), scalar(math.Sqrt(float64(d.config.Width))))
	for _, l := range d.layers() {
		q, k, v := l.project(l.norm("attn_norm", h))
		if l.has("attn_q_norm.weight") {
			q, k = l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k)
		}
		h = l.emit("attn_residual", op.Add, h, l.norm("post_attention_norm", l.attention(q, k, v)))
		h = l.emit("ffn_residual", op.Add, h, l.norm("post_ffw_norm", l.feedForward(l.norm("ffn_norm", h))))
	}
	return d.logits(h)
}

// phi3 is Phi-3 and Phi-4-mini: Llama, with its gate and up projections stored as one.
func phi3(d *decoder) *ir.Value {
	for _, l := range d.layers() {
		l.unfuse("ffn_up", 1, part{name: "ffn_gate"}, part{name: "ffn_up"})
	}
	return llama(d)
}

// bert is the original encoder, with a norm after each residual sum.
func bert(e *encoder) *ir.Value {
	h := e.layerNorm("token_embd_norm", e.embed())
	for i := range e.config.Layers {
		l := e.layer(i)
		x := l.attention(l.project(h))
		h = l.layerNorm("attn_output_norm", l.emit("attn_residual", op.Add, h, x))
		x = l.linear("ffn_down", l.emit("ffn_act", e.config.Activation, l.linear("ffn_up", h)))
		h = l.layerNorm("layer_output_norm", l.emit("ffn_residual", op.Add, h, x))
	}
	return h
}
