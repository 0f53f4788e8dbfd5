package arch

import (
	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	const keys = "hidden_act layer_norm_eps is_decoder position_embedding_type pad_token_id"
	const defaults = `"num_hidden_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "max_position_embeddings": 512,
		"layer_norm_eps": 1e-12, "hidden_act": "gelu"`
	roberta := hf.ModelType{Keys: keys, Defaults: defaults + `, "pad_token_id": 1`}
	register(checkpoint.BERT, family{
		gguf: gguf.Architectures{"bert": {}},
		hf:   hf.ModelTypes{"bert": {Keys: keys, Defaults: defaults}, "roberta": roberta, "xlm-roberta": roberta},
	})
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
