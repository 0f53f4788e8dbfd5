package gguf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/gguffile"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/sentence"
)

// An Architecture is what a value of general.architecture implies. llama.cpp has these
// facts in its code, so files do not state them.
type Architecture struct {
	Family checkpoint.Family
	// Encoder says that each token sees all others, and LearnedPositions that a table stands in place of RoPE.
	Encoder, LearnedPositions bool
	// PairsAdjacent says that the converter reorders the rows of the query and key weights,
	// so that the elements that RoPE rotates together are neighbours.
	PairsAdjacent bool
	// GlobalEvery, unless 0, is the period of the layers that have no sliding window.
	GlobalEvery int
	// NoRoPEEvery, unless 0, is the period of the layers that have no RoPE.
	NoRoPEEvery int
	// Usual has the values that every model of the architecture has, for files that omit them.
	Usual map[string]float64
	// Prepare runs before any key is read, and Repair once the sizes are. They add or replace the
	// keys that some converters drop, misname or give for each layer. Finish runs last, and reads
	// the architecture's own keys. A key that nothing reads is refused.
	Prepare, Repair, Finish func(s Settings, c *checkpoint.Checkpoint)
}

// Architectures lists those that are known, by name.
type Architectures map[string]Architecture

// RMSEpsilon is the key of the norms' epsilon.
const RMSEpsilon = "attention.layer_norm_rms_epsilon"

func (architectures Architectures) readConfig(m *metadata, c *checkpoint.Checkpoint, window *int) {
	name := m.text(m.require("general.architecture"), "")
	a, ok := architectures[name]
	if !ok {
		m.fail(fmt.Errorf("the architecture %q is not supported; Seam knows %s", name, checkpoint.Known(architectures)))
		return
	}
	s := Settings{m, name + "."}
	c.Config = checkpoint.Config{Family: a.Family, Architecture: name, Encoder: a.Encoder}
	if a.Prepare != nil {
		a.Prepare(s, c)
	}
	readSizes(s, &c.Config)
	if m.err != nil {
		return
	}
	if window != nil {
		s.fail(checkpoint.InRange("‹sliding-window›", *window, 0, checkpoint.MaxPositions))
		s.Set("attention.sliding_window", float64(*window))
	}
	if a.Repair != nil {
		a.Repair(s, c)
	}
	for name, x := range a.Usual {
		s.Assume(name, x)
	}
	readPooling(s, c)
	if a.Encoder {
		readEncoder(s, c)
	} else {
		readDecoder(s, c)
	}
	if !a.LearnedPositions {
		readLayers(s, a, c)
	}
	passOver(s, c)
	m.refuseUnasked(s.prefix)
	m.refuseUnasked("prism.") // weights that are stored rotated
}

func readSizes(s Settings, c *checkpoint.Config) {
	c.Width, c.Heads = s.Required("embedding_length"), s.Required("attention.head_count")
	c.TrainedContext = s.Required("context_length")
	c.KVHeads = s.integer(s.key("attention.head_count_kv"), c.Heads)
	c.HeadDim = s.integer(s.key("attention.key_length"), c.Width/max(c.Heads, 1))
	s.expect(s.key("attention.value_length"), float64(c.HeadDim))
	layers := s.Required("block_count")
	s.fail(cmp.Or(checkpoint.InRange(s.key("block_count"), layers, 1, checkpoint.MaxLayers), c.Check()))
	if s.err == nil {
		c.Layers = make([]checkpoint.Layer, layers)
	}
}

var poolings = map[int]sentence.Pooling{1: sentence.Mean, 2: sentence.First, 3: sentence.Last}

func readPooling(s Settings, c *checkpoint.Checkpoint) {
	key := s.key("pooling_type")
	switch kind := s.integer(key, 0); {
	case poolings[kind] != "":
		c.Recipe = &sentence.Recipe{Head: sentence.Head{
			Poolings: []sentence.Pooling{poolings[kind]}, Layers: []sentence.Layer{{Kind: sentence.Normalize}},
		}}
		c.Notes.Add("unit-length", "embeddings are scaled to length 1, as llama.cpp scales them: GGUF does not say whether the model does")
	case kind != 0:
		s.fail(fmt.Errorf("the key %s is %d; Seam knows 0 (none), 1 (mean), 2 (first token) and 3 (last token); for a reranker, give the model's folder", key, kind))
	}
}

func readEncoder(s Settings, c *checkpoint.Checkpoint) {
	epsilon := "attention.layer_norm_epsilon"
	if !s.Has(epsilon) && s.Has(RMSEpsilon) { // the converter files some layer norms under this key too
		epsilon = RMSEpsilon
	}
	c.Config.Eps = s.number(s.require(s.key(epsilon)), 0)
	c.Config.Activation = op.Gelu
	s.expect(s.key("attention.causal"), 0)
}

func readDecoder(s Settings, c *checkpoint.Checkpoint) {
	config := &c.Config
	config.Eps = s.number(s.require(s.key(RMSEpsilon)), 0)
	config.Activation = op.SiLU
	config.AttentionScale = s.Optional("attention.scale")
	config.Experts, config.ExpertsUsed = s.integer(s.key("expert_count"), 0), s.integer(s.key("expert_used_count"), 0)
	config.NormalizeExperts = s.flag(s.key("expert_weights_norm"), true)
	s.expect(s.key("attention.causal"), 1)
}

// readLayers reads each layer's RoPE and window, and then the architecture's own keys.
func readLayers(s Settings, a Architecture, c *checkpoint.Checkpoint) {
	config := &c.Config
	rope, window := readRoPE(s, c), s.integer(s.key("attention.sliding_window"), 0)
	rotates := s.LayerFlags("attention.rope_pattern", len(config.Layers), a.NoRoPEEvery)
	slides := s.LayerFlags("attention.sliding_window_pattern", len(config.Layers), a.GlobalEvery)
	for i := range config.Layers {
		if rotates[i] || a.NoRoPEEvery == 0 {
			config.Layers[i].RoPE = rope
		}
		if slides[i] {
			config.Layers[i].Window = window
		}
	}
	if a.Finish != nil && s.err == nil {
		a.Finish(s, c)
	}
	if a.PairsAdjacent {
		for name, t := range c.Tensors {
			c.Tensors[name] = separatePairs(name, t, config, rope.Dims)
		}
	}
}

// LayerFlags reads a key that has a flag for each layer, or else the period of the layers
// whose flag is off. With a period of 0, all are on.
func (s Settings) LayerFlags(name string, layers, period int) []bool {
	key, flags := s.key(name), make([]bool, layers)
	listed := s.numbers(key)
	if !s.values[key].IsArray {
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
	if pairs := pairsOf(name, t.Outputs(), c, rotated); pairs != nil {
		return t.Pick(t.Outputs(), pairs.Row)
	}
	return t
}

// pairsOf returns how the converter reorders a tensor of so many rows, or nil.
func pairsOf(name string, rows int, c *checkpoint.Config, rotated int) *gguffile.Pairs {
	reordered := slices.ContainsFunc([]string{".attn_q.", ".attn_k.", ".attn_qkv."}, func(role string) bool { return strings.Contains(name, role) })
	if !reordered || rows%c.HeadDim != 0 || rotated < 2 || rotated > c.HeadDim || rotated%2 != 0 {
		return nil // a misfit is reported when the graph is built
	}
	return &gguffile.Pairs{HeadDim: c.HeadDim, Rotated: rotated, End: (c.Heads + c.KVHeads) * c.HeadDim}
}
