package gguf

import (
	"fmt"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
)

// Sliding windows that files do not record.
const (
	mistralWindow   = 4096 // of Mistral 7B v0.1; later versions have a larger RoPE base, and no window
	ministralWindow = 32768
	phi3Window      = 2047 // of the models for 4096 tokens
)

// recoverMistralWindow makes up for the converter, which writes Mistral as llama and drops its
// window. The original 7B's shape tells the window. A file that only resembles Mistral is refused
// at the contexts where that window would matter.
func recoverMistralWindow(s settings, c *checkpoint.Checkpoint) {
	config := &c.Config
	if s.has(s.key("attention.sliding_window")) || s.optional("expert_count") > 0 {
		return
	}
	names := strings.ToLower(strings.Join([]string{
		c.Name, s.text("general.basename", ""), s.text("general.base_model.0.name", ""), s.text("general.base_model.0.repo_url", ""),
	}, " "))
	isEarly := s.number(s.key("rope.freq_base"), defaultRoPEBase) == defaultRoPEBase && config.TrainedContext > mistralWindow
	looksAlike := config.TrainedContext == 32768 && config.KVHeads < config.Heads && !s.has(s.key("rope.scaling.factor"))
	is7B := config.Width == 4096 && config.Heads == 32 && config.KVHeads == 8 && s.optional("feed_forward_length") == 14336
	switch {
	case isEarly && is7B:
		assumeWindow(s, c, mistralWindow, "Mistral 7B v0.1")
	case isEarly && (looksAlike || strings.Contains(names, "mistral") || s.text("tokenizer.chat_template", "") == "mistral-v1"):
		doubtWindow(c, mistralWindow, "Mistral")
	case strings.Contains(names, "ministral"):
		doubtWindow(c, ministralWindow, "Ministral")
	}
}

// recoverPhi3Window is for the first conversions, Microsoft's own among them.
func recoverPhi3Window(s settings, c *checkpoint.Checkpoint) {
	isMiniOrMedium := c.Config.Width == 3072 || c.Config.Width == 5120
	if !s.has(s.key("attention.sliding_window")) && isMiniOrMedium && c.Config.TrainedContext == 4096 {
		assumeWindow(s, c, phi3Window, "Phi-3 4k")
	}
}

func assumeWindow(s settings, c *checkpoint.Checkpoint, window int, model string) {
	s.assume("attention.sliding_window", float64(window))
	c.Notes.Add("sliding-window", "the file has the shape of %s, so its sliding window is taken to be %d tokens; ‹sliding-window› sets another",
		model, window)
}

func doubtWindow(c *checkpoint.Checkpoint, window int, model string) {
	c.Notes.Add("sliding-window", "the file looks like %s, whose sliding window is taken to be %d tokens or more; ‹sliding-window› sets it", model, window)
	c.Config.Limit = checkpoint.Limit{Context: window, Reason: fmt.Sprintf("the file looks like %s, whose sliding window GGUF does not record: "+
		"give ‹sliding-window› the sliding_window of its config.json, or 0 for none, or give the model's folder", model)}
}
