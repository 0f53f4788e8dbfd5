package gguf

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/sentence"
)

// An architecture is what a value of general.architecture implies. llama.cpp has these
// facts in its code, so files do not state them.
type architecture struct {
	family checkpoint.Family
	// pairsAdjacent says that the converter reorders the rows of the query and key weights,
	// so that the elements that RoPE rotates together are neighbours.
	pairsAdjacent bool
	// globalEvery, unless 0, is the period of the layers that have no sliding window.
	globalEvery int
	// noRoPEEvery, unless 0, is the period of the layers that have no RoPE.
	noRoPEEvery int
	// usual has the values that every model of the architecture has, for files that omit them.
	usual map[string]float64
	// repair adds the keys that some converters drop or misname, before any is read.
	repair func(s settings, c *checkpoint.Checkpoint)
	finish func(s settings, c *checkpoint.Config)
}

const rmsEpsilon = "attention.layer_norm_rms_epsilon"

var architectures = map[string]architecture{
	"llama":    {family: checkpoint.Llama, pairsAdjacent: true, repair: recoverMistralWindow},
	"smollm3":  {family: checkpoint.Llama, pairsAdjacent: true, noRoPEEvery: 4, usual: map[string]float64{rmsEpsilon: 1e-6}},
	"qwen2":    {family: checkpoint.Llama, usual: map[string]float64{rmsEpsilon: 1e-6}},
	"qwen3":    {family: checkpoint.Qwen3, usual: map[string]float64{rmsEpsilon: 1e-6}},
	"qwen3moe": {family: checkpoint.Qwen3, usual: map[string]float64{rmsEpsilon: 1e-6}},
	"gemma2": {family: checkpoint.Gemma, globalEvery: 2, finish: finishGemma2, usual: map[string]float64{
		rmsEpsilon: 1e-6, "attention.sliding_window": 4096, "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
	}},
	"gemma3": {family: checkpoint.Gemma, globalEvery: 6, repair: repairGemma3, finish: finishGemma3, usual: map[string]float64{
		rmsEpsilon: 1e-6, "rope.freq_base": 1e6,
	}},
	"phi3": {family: checkpoint.Phi3, repair: recoverPhi3Window, usual: map[string]float64{rmsEpsilon: 1e-5}},
	"bert": {family: checkpoint.BERT},
}

// settings are the keys under an architecture's name.
type settings struct {
	*metadata
	prefix string
}

// assume gives a key a value, unless the file has it.
func (s settings) assume(name string, x float64) {
	if !s.has(s.key(name)) {
		s.values[s.key(name)] = value{items: typeFloat64, count: 1, data: binary.LittleEndian.AppendUint64(nil, math.Float64bits(x))}
	}
}

func (s settings) key(name string) string       { return s.prefix + name }
func (s settings) required(name string) int     { return s.integer(s.require(s.key(name)), 0) }
func (s settings) optional(name string) float64 { return s.number(s.key(name), 0) }

func readConfig(m *metadata, c *checkpoint.Checkpoint, window *int) {
	name := m.text(m.require("general.architecture"), "")
	a, ok := architectures[name]
	if !ok {
		m.fail(fmt.Errorf("the architecture %q is not supported; Seam knows %s", name, checkpoint.Known(architectures)))
		return
	}
	s := settings{m, name + "."}
	c.Config = checkpoint.Config{Family: a.family, Architecture: name}
	readSizes(s, &c.Config)
	if m.err != nil {
		return
	}
	if window != nil {
		s.fail(checkpoint.InRange("‹sliding-window›", *window, 0, checkpoint.MaxPositions))
		delete(s.values, s.key("attention.sliding_window"))
		s.assume("attention.sliding_window", float64(*window))
	}
	if a.repair != nil {
		a.repair(s, c)
	}
	for name, x := range a.usual {
		s.assume(name, x)
	}
	if a.family == checkpoint.BERT {
		readEncoder(s, c)
	} else {
		readDecoder(s, a, c)
	}
	readPooling(s, c)
	passOver(s, c)
	m.refuseUnasked(s.prefix)
	m.refuseUnasked("prism.") // weights that are stored rotated
}

func readSizes(s settings, c *checkpoint.Config) {
	c.Width, c.Heads = s.required("embedding_length"), s.required("attention.head_count")
	c.TrainedContext = s.required("context_length")
	c.KVHeads = s.integer(s.key("attention.head_count_kv"), c.Heads)
	c.HeadDim = s.integer(s.key("attention.key_length"), c.Width/max(c.Heads, 1))
	s.expect(s.key("attention.value_length"), float64(c.HeadDim))
	layers := s.required("block_count")
	s.fail(cmp.Or(checkpoint.InRange(s.key("block_count"), layers, 1, checkpoint.MaxLayers), c.Check()))
	if s.err == nil {
		c.Layers = make([]checkpoint.Layer, layers)
	}
}

var poolings = map[int]sentence.Pooling{1: sentence.Mean, 2: sentence.First, 3: sentence.Last}

func readPooling(s settings, c *checkpoint.Checkpoint) {
	key := s.key("pooling_type")
	switch kind := s.integer(key, 0); {
	case poolings[kind] != "":
		c.Recipe = &sentence.Recipe{Head: sentence.Head{
			Poolings: []sentence.Pooling{poolings[kind]}, Layers: []sentence.Layer{{Kind: sentence.Normalize}},
		}}
		c.Notes.Add("unit-length", "embeddings are scaled to length 1, as llama.cpp scales them: GGUF does not say whether the model does")
	case kind != 0:
		s.fail(fmt.Errorf("the key %s is %d; Seam knows 0 (none), 1 (mean), 2 (first token) and 3 (last token)", key, kind))
	}
}

func readEncoder(s settings, c *checkpoint.Checkpoint) {
	c.Config.Eps = s.number(s.require(s.key("attention.layer_norm_epsilon")), 0)
	c.Config.Activation = op.Gelu
	s.expect(s.key("attention.causal"), 0)
}

func readDecoder(s settings, a architecture, c *checkpoint.Checkpoint) {
	config := &c.Config
	config.Eps = s.number(s.require(s.key(rmsEpsilon)), 0)
	config.Activation = op.SiLU
	config.AttentionScale = s.optional("attention.scale")
	config.Experts, config.ExpertsUsed = s.integer(s.key("expert_count"), 0), s.integer(s.key("expert_used_count"), 0)
	config.NormalizeExperts = s.flag(s.key("expert_weights_norm"), true)
	s.expect(s.key("attention.causal"), 1)

	rope, window := readRoPE(s, c), s.integer(s.key("attention.sliding_window"), 0)
	rotates := s.layerFlags("attention.rope_pattern", len(config.Layers), a.noRoPEEvery)
	slides := s.layerFlags("attention.sliding_window_pattern", len(config.Layers), a.globalEvery)
	for i := range config.Layers {
		if rotates[i] || a.noRoPEEvery == 0 {
			config.Layers[i].RoPE = rope
		}
		if slides[i] {
			config.Layers[i].Window = window
		}
	}
	if a.finish != nil {
		a.finish(s, config)
	}
	if a.pairsAdjacent {
		for name, t := range c.Tensors {
			c.Tensors[name] = separatePairs(name, t, config, rope.Dims)
		}
	}
}

// layerFlags reads a key that has a flag for each layer, or else the period of the layers
// whose flag is off. With a period of 0, all are on.
func (s settings) layerFlags(name string, layers, period int) []bool {
	key, flags := s.key(name), make([]bool, layers)
	listed := s.numbers(key)
	if !s.values[key].isArray {
		listed, period = nil, s.integer(key, period)
	} else if len(listed) != layers {
		s.fail(fmt.Errorf("the key %s has %d entries for %d layers", key, len(listed), layers))
		return flags
	}
	for i := range flags {
		if listed != nil {
			flags[i] = listed[i] != 0
		} else {
			flags[i] = period == 0 || (i+1)%period != 0
		}
	}
	return flags
}

// separatePairs undoes the converter's reordering of the query and key rows of a tensor, so
// that every model has one kind of RoPE. Other tensors pass unchanged.
func separatePairs(name string, t *checkpoint.Tensor, c *checkpoint.Config, rotated int) *checkpoint.Tensor {
	reordered := slices.ContainsFunc([]string{".attn_q.", ".attn_k.", ".attn_qkv."}, func(role string) bool { return strings.Contains(name, role) })
	if !reordered || t.Outputs()%c.HeadDim != 0 || rotated < 2 || rotated > c.HeadDim || rotated%2 != 0 {
		return t // a misfit is reported when the graph is built
	}
	headDim, firstValue, pairs := c.HeadDim, (c.Heads+c.KVHeads)*c.HeadDim, rotated/2
	return t.Pick(t.Outputs(), func(row int) int {
		i := row % headDim
		if i >= rotated || row >= firstValue {
			return row
		}
		return row - i + 2*(i%pairs) + i/pairs
	})
}
