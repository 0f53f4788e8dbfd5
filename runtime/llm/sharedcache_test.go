package llm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/score"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
)

func TestLayersThatShareTheCacheGiveTheReferenceLogits(t *testing.T) {
	source, err := seam.Import(t.Context(), "../../frontend/transformer/testdata/gemma4", seam.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, source.Close()) }()
	require.Len(t, source.Language.Cache.Layers, 4, "of 7 layers")
	// reference gives the logits of a text's last rows, from the graph that the frontend's tests hold to transformers'.
	reference := func(text []int32, rows int) []float32 {
		cache, positions := &kv.Cache{Spec: source.Language.Cache}, make([]int32, len(text))
		cache.Reserve(0, len(text), nil)
		for i := range positions {
			positions[i] = int32(i)
		}
		out, err := ir.Interpreter{Cache: cache}.Run(t.Context(), source.Entries[0].Graph, []*ir.Tensor{
			ir.FromSlice(text), ir.FromSlice(positions), ir.NewTensor(ir.I32, len(text)), ir.FromSlice(positions[len(text)-rows:]),
		})
		require.NoError(t, err)
		return ir.View[float32](out[0])
	}
	cpu, htp := seam.Options{}, forHTP(t, "")
	cpu.Language.Chunk, htp.Language.Chunk, htp.Language.Ladder = 13, 16, []int{32}
	for least, options := range map[float64]seam.Options{0.9999: cpu, 0.999: htp} {
		m := hybrid(t, "gemma4", options)
		for _, e := range m.Entries {
			if i := slices.IndexFunc(e.Graph.Nodes, ir.Is[op.CacheRead]); i >= 0 {
				assert.Equal(t, 4, len(e.Graph.Nodes)-len(slices.DeleteFunc(slices.Clone(e.Graph.Nodes), ir.Is[op.CacheRead])), "reads in "+e.Name)
			}
		}
		var requests []llm.Request
		for _, length := range []int{5, 45} {
			requests = append(requests, llm.Request{Prompt: llm.Prompt{Tokens: hybridTokens(length)}, MaxTokens: 6, IgnoreEOS: true, Logits: true})
		}
		for i, r := range together(t, start(t, m, engine.Options{}, llm.Options{}), requests) {
			var got []float32
			for _, chunk := range r.chunks[:len(r.tokens)] {
				got = append(got, chunk.Logits...)
			}
			var signal score.Signal
			signal.Add(reference(slices.Concat(requests[i].Tokens, r.tokens[:5]), 6), got)
			assert.Greater(t, signal.Cosine(), least)
		}
	}
}
