package gguf

import (
	"math"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/op"
)

// The 27B Gemma models scale attention by width/heads, not by the size of a head. Their files
// do not say so, and llama.cpp tells them by their depth.
const gemma2Depth27B, gemma3Depth27B = 46, 62

func finishGemma2(s settings, c *checkpoint.Config) {
	finishGemma(c, gemma2Depth27B)
	c.AttentionSoftcap, c.LogitSoftcap = s.optional("attn_logit_softcapping"), s.optional("final_logit_softcapping")
	if rope := c.Layers[0].RoPE; rope != nil {
		s.expect(s.key("rope.freq_base_swa"), rope.Base)
	}
}

// finishGemma3 gives the layers with a window their own RoPE, which is never scaled.
func finishGemma3(s settings, c *checkpoint.Config) {
	finishGemma(c, gemma3Depth27B)
	c.LogitSoftcap = s.optional("final_logit_softcapping")
	local := &checkpoint.RoPE{Dims: c.HeadDim, Base: s.number(s.key("rope.freq_base_swa"), defaultRoPEBase), Gain: 1}
	for i, l := range c.Layers {
		if l.Window > 0 {
			c.Layers[i].RoPE = local
		}
	}
}

func finishGemma(c *checkpoint.Config, depth27B int) {
	c.Activation = op.GeluTanh
	if len(c.Layers) == depth27B && c.AttentionScale == 0 {
		c.AttentionScale = 1 / math.Sqrt(float64(c.Width/c.Heads))
	}
}

// ollamaNames are the keys that Ollama's converter spells in a way of its own.
var ollamaNames = map[string]string{
	"rope.global.freq_base": "rope.freq_base", "rope.local.freq_base": "rope.freq_base_swa",
	"rope.scaling.beta_fast": "rope.scaling.yarn_beta_fast", "rope.scaling.beta_slow": "rope.scaling.yarn_beta_slow",
}

// repairGemma3 makes the keys of Ollama's files say what Google's settings do. Ollama corrects
// the same two faults when it loads them.
func repairGemma3(s settings, c *checkpoint.Checkpoint) {
	const depth1B, strayCap, factor = 26, 30, 8
	depth, isOllamas := len(c.Config.Layers), s.has(s.key("vision.block_count")) || s.has(s.key("mm.tokens_per_image"))
	for theirs, usual := range ollamaNames {
		if s.has(s.key(theirs)) {
			isOllamas = true
			s.assume(usual, s.optional(theirs))
		}
	}
	if isOllamas && depth == depth1B && s.optional("final_logit_softcapping") == strayCap {
		delete(s.values, s.key("final_logit_softcapping"))
		c.Notes.Add("gemma3-softcap", "final_logit_softcapping is left out: Ollama's converter wrote it, and Gemma 3 1B has none")
	}
	isScaled := slices.Contains([]int{34, 48, gemma3Depth27B}, depth)
	if isOllamas && isScaled && !s.has(s.key("rope.scaling.type")) && !s.has(s.key("rope.scaling.factor")) {
		s.assume("rope.scaling.factor", factor)
		c.Notes.Add("gemma3-rope", "the global layers' RoPE is scaled by %d, as in Gemma 3 from 4B up: Ollama's file does not say", factor)
	}
}
