package arch

import (
	"cmp"
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// falcon holds Falcon-H1's multipliers. They are all 0 for a GGUF file, whose converter puts them in the weights.
type falcon struct {
	mamba
	AttentionIn  float64    `json:"attention_in_multiplier"`
	AttentionOut float64    `json:"attention_out_multiplier"`
	Key          float64    `json:"key_multiplier"`
	MambaIn      float64    `json:"ssm_in_multiplier"`
	MambaOut     float64    `json:"ssm_out_multiplier"`
	Mamba        [5]float64 `json:"ssm_multipliers"`
	FeedForward  [2]float64 `json:"mlp_multipliers"`
	Embedding    float64    `json:"embedding_multiplier"`
	Logits       float64    `json:"lm_head_multiplier"`
	NormFirst    bool       `json:"mamba_norm_before_gate"`
}

func init() {
	register("falcon-h1", family{
		build: falconH1,
		gguf:  gguf.Architectures{"falcon-h1": {Finish: finishFalconH1}},
		hf: hf.ModelTypes{"falcon_h1": {
			Keys: hf.LlamaKeys + mambaKeys + "mamba_d_ssm mamba_norm_before_gate attention_bias mlp_bias projectors_bias " +
				"attention_in_multiplier attention_out_multiplier key_multiplier ssm_in_multiplier ssm_out_multiplier ssm_multipliers " +
				"mlp_multipliers embedding_multiplier lm_head_multiplier",
			Defaults: `"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "max_position_embeddings": 8192, "mamba_d_ssm": 1024, "mamba_n_heads": 128,
				"mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2, "mamba_conv_bias": true, "mamba_norm_before_gate": true`,
			Finish: finishFalconH1Folder, Tensor: decayRates,
			Modules: mambaModules("mamba.", map[string]string{
				"final_layernorm": "output_norm", "pre_ff_layernorm": "ffn_norm",
				"feed_forward.gate_proj": "ffn_gate", "feed_forward.up_proj": "ffn_up", "feed_forward.down_proj": "ffn_down",
			}),
			HasBias: biasesBy(map[string]string{
				".attn_": "attention_bias", ".ffn_": "mlp_bias", ".ssm_dt.": "", ".ssm_conv1d.": "mamba_conv_bias",
				".ssm_in.": "mamba_proj_bias", ".ssm_out.": "projectors_bias",
			}),
		}},
	})
}

// falconH1 runs Mamba-2 and attention side by side in every layer.
func falconH1(d *decoder) *ir.Value {
	f, h := d.config.Own.(falcon), d.embed()
	for _, l := range d.layers() {
		x := l.norm("attn_norm", h)
		scanned := l.scaled("ssm_out_scale", l.mamba2(f.mamba, l.scaled("ssm_in_scale", x, f.MambaIn)), f.MambaOut)
		q, k, v := l.project(l.scaled("attn_in_scale", x, f.AttentionIn))
		attended := l.scaled("attn_out_scale", l.attention(q, l.scaled("attn_k_scale", k, f.Key), v), f.AttentionOut)
		h = l.residual("attn_residual", h, l.emit("attn_with_ssm", op.Add, scanned, attended))
		x = l.norm("ffn_norm", h)
		x = l.linear("ffn_down", l.gate(l.scaled("ffn_gate_scale", l.linear("ffn_gate", x), f.FeedForward[0]), l.linear("ffn_up", x)))
		h = l.residual("ffn_residual", h, l.scaled("ffn_down_scale", x, f.FeedForward[1]))
	}
	return d.logits(h)
}

func finishFalconH1(s gguf.Settings, c *checkpoint.Checkpoint) {
	c.Config.Own, c.Config.ConverterChanges = falcon{mamba: mamba{scanSettings: readScan(s)}}, true
	for i := range c.Config.Layers {
		name := fmt.Sprintf("blk.%d.ffn_norm", i)
		rename(c, name, name+".weight")
	}
}

func finishFalconH1Folder(c *hf.Config, r *checkpoint.Config) error {
	m, err := readMambaFolder(c)
	f := falcon{mamba: m}
	err = cmp.Or(err, c.Decode(&f))
	f.normFirst, f.scales = f.NormFirst, f.Mamba
	r.Own, r.EmbeddingScale, r.LogitScale, r.ConverterChanges = f, f.Embedding, f.Logits, true
	return err
}
