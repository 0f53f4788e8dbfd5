package arch

import (
	"cmp"
	"errors"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir/op"
)

func init() {
	register("nomic", family{
		encode: bert,
		prompts: map[string]string{
			"query": "search_query: ", "document": "search_document: ", "classification": "classification: ", "clustering": "clustering: ",
		},
		gguf: gguf.Architectures{"nomic-bert": {
			Encoder: true, Finish: func(_ gguf.Settings, c *checkpoint.Checkpoint) { c.Config.Activation = op.SiLU },
		}},
		hf: hf.ModelTypes{"nomic_bert": {
			Encoder: true, Prepare: prepareNomic,
			Keys: "hidden_act layer_norm_eps head_dim rope_parameters rope_scaling rope_theta n_layer n_embd n_head layer_norm_epsilon " +
				"rotary_emb_base rotary_emb_fraction rotary_emb_interleaved activation_function prenorm parallel_block use_rms_norm causal",
			Defaults: `"num_hidden_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "layer_norm_eps": 1e-12,
			"rope_theta": 1000, "rotary_emb_fraction": 1, "activation_function": "swiglu"`,
			Modules: map[string]string{
				"emb_ln": "token_embd_norm", "attn.Wqkv": "attn_qkv", "attn.out_proj": "attn_output",
				"mlp.fc11": "ffn_up", "mlp.fc12": "ffn_gate", "mlp.fc2": "ffn_down",
				"norm1": "attn_output_norm", "post_attention_layernorm": "attn_output_norm",
				"norm2": "layer_output_norm", "post_mlp_layernorm": "layer_output_norm",
			},
		}},
	})
}

// prepareNomic reads the keys of the folders that were published with code of their own.
func prepareNomic(c *hf.Config) error {
	var own struct {
		Layers      int     `json:"n_layer"`
		Width       int     `json:"n_embd"`
		Heads       int     `json:"n_head"`
		Eps         float64 `json:"layer_norm_epsilon"`
		Theta       float64 `json:"rotary_emb_base"`
		Rotated     float64 `json:"rotary_emb_fraction"`
		Interleaved bool    `json:"rotary_emb_interleaved"`
		Activation  string  `json:"activation_function"`
		NormFirst   bool    `json:"prenorm"`
		Parallel    bool    `json:"parallel_block"`
		RMS         bool    `json:"use_rms_norm"`
		Causal      bool    `json:"causal"`
	}
	err := c.Decode(&own)
	c.Layers, c.Width, c.Heads = cmp.Or(own.Layers, c.Layers), cmp.Or(own.Width, c.Width), cmp.Or(own.Heads, c.Heads)
	c.LayerNormEps, c.Theta = cmp.Or(own.Eps, c.LayerNormEps), cmp.Or(own.Theta, c.Theta)
	if err == nil && (own.Rotated != 1 || own.Activation != "swiglu" || own.Interleaved || own.NormFirst || own.Parallel || own.RMS || own.Causal) {
		return errors.New("nomic_bert is supported with rotary_emb_fraction 1 and activation_function swiglu, and without " +
			"rotary_emb_interleaved, prenorm, parallel_block, use_rms_norm and causal: export other variants to ONNX")
	}
	return err
}
