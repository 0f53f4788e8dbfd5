package arch

import (
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	const keys = "hidden_act layer_norm_eps is_decoder position_embedding_type pad_token_id"
	const defaults = `"num_hidden_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "max_position_embeddings": 512,
		"layer_norm_eps": 1e-12, "hidden_act": "gelu"`
	original := hf.ModelType{Keys: keys, Defaults: defaults, Encoder: true, LearnedPositions: true}
	roberta := original
	roberta.Defaults += `, "pad_token_id": 1`
	register("bert", family{
		encode: bert,
		gguf:   gguf.Architectures{"bert": {Encoder: true, LearnedPositions: true}},
		hf:     hf.ModelTypes{"bert": original, "roberta": roberta, "xlm-roberta": roberta},
	})
}

// bert is the original encoder, with a norm after each residual sum. Nomic's has RoPE and a gate.
func bert(e *encoder) *ir.Value {
	h := e.layerNorm("token_embd_norm", e.embed())
	for _, l := range e.layers() {
		x := l.attention(l.project(h))
		h = l.layerNorm("attn_output_norm", l.emit("attn_residual", op.Add, h, x))
		x = l.feedForward(h)
		h = l.layerNorm("layer_output_norm", l.emit("ffn_residual", op.Add, h, x))
	}
	return h
}
