package gguf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
)

// OpenAdapter reads a LoRA adapter, as llama.cpp's converter writes them, for the given model.
func (architectures Architectures) OpenAdapter(files *checkpoint.Files, path string, base *checkpoint.Config) (*checkpoint.Adapter, error) {
	m, tensors, err := openParts(files, path)
	if err != nil {
		return nil, err
	}
	if m.text("adapter.type", "") != "lora" {
		return nil, fmt.Errorf("%s is not a LoRA adapter: its key adapter.type is not \"lora\"", path)
	}
	name, alpha := m.text("general.architecture", ""), m.number("adapter.lora.alpha", 0)
	if architectures[name].Family != base.Family {
		return nil, fmt.Errorf("%s adapts a %q model, not %q: give the model that it was trained on", path, name, base.Architecture)
	}
	m.has("adapter.lora.task_name")
	m.has("adapter.lora.prompt_prefix")
	m.refuseUnasked("adapter.")
	if m.err != nil {
		return nil, fmt.Errorf("%s: %w", path, m.err)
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
