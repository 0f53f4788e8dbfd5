package arch

import (
	"fmt"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
)

func init() {
	register("llama", family{
		build: llama,
		gguf: gguf.Architectures{
			"llama":   {PairsAdjacent: true, Repair: recoverMistralWindow},
			"smollm3": {PairsAdjacent: true, NoRoPEEvery: 4, Usual: usualEpsilon(1e-6)},
			"qwen2":   {Usual: usualEpsilon(1e-6)},
		},
		hf: hf.ModelTypes{
			"llama": {Keys: hf.LlamaKeys + "attention_bias mlp_bias", Inside: []string{"llava", "llava_next", "idefics3", "smolvlm"}},
			"mistral": {Keys: hf.LlamaKeys + "sliding_window layer_types", Slides: hf.Always, Inside: []string{"mistral3"},
				Defaults: `"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096`},
			"mixtral": {Keys: hf.LlamaKeys + hf.ExpertKeys + "sliding_window", Slides: hf.Always,
				Defaults: `"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
				"rope_theta": 1e6, "num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true`},
			"smollm3": {Keys: hf.LlamaKeys + hf.WindowKeys + "no_rope_layers no_rope_layer_interval attention_bias mlp_bias",
				Defaults: `"num_hidden_layers": 36, "hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 4,
				"max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": true, "no_rope_layer_interval": 4`,
				Slides: func(c *hf.Config, layer int) bool { return c.UsesWindow && !c.Rotates(layer) }},
			"qwen2": {Keys: hf.LlamaKeys + hf.WindowKeys + "max_window_layers", Defaults: qwenDefaults, Slides: slidesLate,
				Inside: []string{"llava_onevision", "internvl"},
				HasBias: func(_ *hf.Config, name string) bool {
					return strings.Contains(name, ".attn_") && !strings.Contains(name, ".attn_output.")
				}},
		},
	})
}

// llama is Llama 2 and 3, Mistral and SmolLM. With biases on its projections it is Qwen2,
// and with experts for its feed-forward layers Mixtral.
func llama(d *decoder) *ir.Value {
	h := d.embed()
	for _, l := range d.layers() {
		q, k, v := l.project(l.norm("attn_norm", h))
		h = l.residual("attn_residual", h, l.attention(q, k, v))
		h = l.residual("ffn_residual", h, l.feedForward(l.norm("ffn_norm", h)))
	}
	return d.logits(h)
}

// Sliding windows that files do not record.
const (
	mistralWindow   = 4096 // of Mistral 7B v0.1; later versions have a larger RoPE base, and no window
	ministralWindow = 32768
)

// recoverMistralWindow makes up for the converter, which writes Mistral as llama and drops its
// window. The original 7B's shape tells the window. A file that only resembles Mistral is refused
// at the contexts where that window would matter.
func recoverMistralWindow(s gguf.Settings, c *checkpoint.Checkpoint) {
	config := &c.Config
	if s.Has("attention.sliding_window") || s.Optional("expert_count") > 0 {
		return
	}
	names := strings.ToLower(strings.Join([]string{
		c.Name, s.Text("general.basename"), s.Text("general.base_model.0.name"), s.Text("general.base_model.0.repo_url"),
	}, " "))
	isEarly := s.Number("rope.freq_base", gguf.DefaultRoPEBase) == gguf.DefaultRoPEBase && config.TrainedContext > mistralWindow
	looksAlike := config.TrainedContext == 32768 && config.KVHeads < config.Heads && !s.Has("rope.scaling.factor")
	is7B := config.Width == 4096 && config.Heads == 32 && config.KVHeads == 8 && s.Optional("feed_forward_length") == 14336
	switch {
	case isEarly && is7B:
		assumeWindow(s, c, mistralWindow, "Mistral 7B v0.1")
	case isEarly && (looksAlike || strings.Contains(names, "mistral") || s.Text("tokenizer.chat_template") == "mistral-v1"):
		doubtWindow(c, mistralWindow, "Mistral")
	case strings.Contains(names, "ministral"):
		doubtWindow(c, ministralWindow, "Ministral")
	}
}

func assumeWindow(s gguf.Settings, c *checkpoint.Checkpoint, window int, model string) {
	s.Assume("attention.sliding_window", float64(window))
	c.Notes.Add("sliding-window", "the file has the shape of %s, so its sliding window is taken to be %d tokens; ‹sliding-window› sets another",
		model, window)
}

func doubtWindow(c *checkpoint.Checkpoint, window int, model string) {
	c.Notes.Add("sliding-window", "the file looks like %s, whose sliding window is taken to be %d tokens or more; ‹sliding-window› sets it", model, window)
	c.Config.Limit = checkpoint.Limit{Context: window, Reason: fmt.Sprintf("the file looks like %s, whose sliding window GGUF does not record: "+
		"give ‹sliding-window› the sliding_window of its config.json, or 0 for none, or give the model's folder", model)}
}
