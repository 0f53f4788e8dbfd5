package gguf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/gguffile"
)

// OpenAdapter reads a LoRA adapter, as llama.cpp's converter writes them, for the given model.
func (architectures Architectures) OpenAdapter(files *checkpoint.Files, path string, base *checkpoint.Config) (*checkpoint.Adapter, error) {
	m, tensors, err := openParts(files, path)
	if err != nil {
		return nil, err
	}
	name, alpha, err := (&gguffile.File{Values: m.values}).Adapter()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if architectures[name].Family != base.Family {
		return nil, fmt.Errorf("%s adapts a %q model, not %q: give the model that it was trained on", path, name, base.Architecture)
	}
	a := &checkpoint.Adapter{Updates: map[string]*checkpoint.Update{}, Replacements: map[string]*checkpoint.Tensor{}}
	for _, key := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[key]
		if target, ok := strings.CutSuffix(key, ".lora_a"); ok {
			a.Update(target).Down = t
			continue
		}
		if architectures[name].PairsAdjacent {
			t = separatePairs(key, t, base, rotatedDims(base))
		}
		if target, ok := strings.CutSuffix(key, ".lora_b"); ok {
			a.Update(target).Up = t
			a.Update(target).Scale = cmp.Or(alpha/float64(t.Cols()), 1)
		} else {
			a.Replacements[key] = t
		}
	}
	// An embedding's two matrices change places: the first has a row for each token.
	if u := a.Updates[checkpoint.Embedding]; u != nil && u.Up != nil && u.Down != nil {
		u.Up, u.Down = u.Down, u.Up.Transposed()
	}
	return a, nil
}

// rotatedDims returns how many of a head's elements the model's RoPE rotates.
func rotatedDims(c *checkpoint.Config) int {
	for _, l := range c.Layers {
		if l.RoPE != nil {
			return l.RoPE.Dims
		}
	}
	return c.HeadDim
}

// PairsOf returns a lora.Weight's Pairs: how a converter for the model's family may reorder a weight's rows.
func (architectures Architectures) PairsOf(name string, rows int, c *checkpoint.Config) *[3]int {
	for _, a := range architectures {
		if a.Family != c.Family || !a.PairsAdjacent {
			continue
		}
		if p := pairsOf(name, rows, c, rotatedDims(c)); p != nil {
			return &[3]int{p.HeadDim, p.Rotated, p.End}
		}
	}
	return nil
}
