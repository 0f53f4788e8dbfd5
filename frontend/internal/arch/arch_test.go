package arch_test

// The families' results are tested in package transformer, which can read their files.

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/arch"
	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

func TestBuildingA70BModelReadsNoWeight(t *testing.T) {
	const layers, width, keys, hidden, vocabulary = 80, 8192, 1024, 28672, 128256
	c := &checkpoint.Checkpoint{Tensors: map[string]*checkpoint.Tensor{}, Config: checkpoint.Config{
		Family: "llama", Width: width, Heads: 64, KVHeads: 8, HeadDim: 128, TrainedContext: 131072, Activation: op.SiLU,
		Layers: slices.Repeat([]checkpoint.Layer{{RoPE: &checkpoint.RoPE{Dims: 128, Base: 5e5, Gain: 1}}}, layers),
	}}
	add := func(prefix string, shapes map[string][]int) {
		for name, shape := range shapes {
			c.Tensors[prefix+name+".weight"] = &checkpoint.Tensor{Shape: shape, Format: checkpoint.Format{Layout: layout.Q4K}, Read: func() ([]byte, error) {
				t.Errorf("%s%s was read", prefix, name)
				return nil, errors.ErrUnsupported
			}}
		}
	}
	add("", map[string][]int{"token_embd": {vocabulary, width}, "output": {vocabulary, width}, "output_norm": {width}})
	for i := range layers {
		add(fmt.Sprintf("blk.%d.", i), map[string][]int{
			"attn_norm": {width}, "attn_qkv": {width + 2*keys, width}, "attn_output": {width, width},
			"ffn_norm": {width}, "ffn_gate": {hidden, width}, "ffn_up": {hidden, width}, "ffn_down": {width, hidden},
		})
	}
	m, err := arch.Build(c, arch.Options{Chunk: 1})
	require.NoError(t, err)
	require.NoError(t, ir.Verify(m.Entries[0].Graph))
	weights := int64(vocabulary * width) // the embedding, which multiplies nothing
	for _, n := range m.Entries[0].Graph.Nodes {
		if _, ok := n.Op.(op.Linear); ok {
			weights += n.MACs()
		}
	}
	assert.InEpsilon(t, 70.55e9, float64(weights), 0.001)
}
