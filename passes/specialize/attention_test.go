package specialize

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/capability"
	"github.com/seam/seam/backends/htp/legalize"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

const testContext = 80

func supportsOn(t *testing.T, name string) Supports {
	target := modeltest.SoC(t, name)
	checker, err := capability.For(target)
	require.NoError(t, err)
	safe := func(n *ir.Node) bool { return checker.Node(n).Safe() }
	return func(n *ir.Node) bool { return safe(n) || legalize.Parts(n, safe) != nil }
}

// oneLayer is a step whose queries, keys and values are looked up by token.
func oneLayer(t *testing.T, attention op.CachedAttention, quantized bool) *model.Model {
	var b ir.Builder
	list := func(name string) *ir.Value {
		return b.Input(name, ir.Type{DType: ir.I32, Shape: ir.Shape{ir.Named("rows", 16)}})
	}
	tokens, positions, sequences := list(model.InputTokens), list(model.InputPositions), list(model.InputSequences)
	stored := func(v *ir.Value, d ir.DType) *ir.Value {
		if _, most := d.Range(); quantized {
			v.DType, v.Quant = d, ir.PerTensor(float32(4/most), int32(most+1)/2)
		}
		return v
	}
	lookUp := func(width int, seed float64, d ir.DType) *ir.Value {
		table := decompose.Computed(&ir.Value{Type: ir.TypeOf(ir.F32)}, func(i int) float64 { return 1.9 * math.Sin(seed*float64(i*i)) }, testContext, width)
		return stored(b.Emit(op.Convert{}, b.Emit(op.Gather{}, table, tokens)), d)
	}
	y := stored(b.Emit(attention, lookUp(32, 1, ir.U16), lookUp(16, 2, ir.U8), lookUp(16, 3, ir.U8), positions, sequences), ir.U16)
	b.Output("y", b.Emit(op.Convert{}, y))
	g, err := b.Graph()
	require.NoError(t, err)
	return &model.Model{Entries: []*model.Entry{{Name: "prefill", Graph: g}},
		Language: &model.Language{Cache: kv.Spec{Layers: []kv.Geometry{{Heads: 2, Dim: 8}}}, Context: testContext, Chunk: 16}}
}

// feed runs the whole context through m, in steps of the given sizes, and returns every row's result.
func feed(t *testing.T, m *model.Model, steps []int) (rows []float64) {
	cache := &kv.Cache{Spec: m.Language.Cache, Tables: make([][]*kv.Page, 1)}
	for range 3 {
		cache.Tables[0] = append(cache.Tables[0], cache.Spec.NewPage(kv.F32))
	}
	for at, step := 0, 0; at < testContext; step++ {
		count, g := min(steps[step%len(steps)], testContext-at), m.Entries[0].Graph
		if decode := m.Entry("decode"); decode != nil && count == 1 {
			g = decode.Graph
		}
		size := max(g.Inputs[0].Dim(0).Size, count)
		tokens, positions := make([]int32, size), slices.Repeat([]int32{-1}, size)
		for i := range count {
			tokens[i], positions[i] = int32(at+i), int32(at+i)
		}
		out, err := ir.Interpreter{Cache: cache}.Run(context.Background(), g,
			[]*ir.Tensor{ir.FromSlice(tokens, size), ir.FromSlice(positions, size), ir.NewTensor(ir.I32, size)})
		require.NoError(t, err)
		rows, at = append(rows, out[0].Floats()[:count*32]...), at+count
	}
	return rows
}

func TestLoweredAttentionEqualsThePagedOne(t *testing.T) {
	for _, c := range []struct {
		window  int
		softcap float32
		soc     string
	}{{0, 0, "sm8650"}, {5, 0, "sm8650"}, {40, 2, "sm8650"}, {0, 0, "qcm6490"}, {5, 2, "qcm6490"}} {
		attention := op.CachedAttention{Heads: 4, KVHeads: 2, HeadDim: 8, Scale: 0.35, Context: testContext, Window: c.window, Softcap: c.softcap, ScoreBound: 11}
		m, steps := oneLayer(t, attention, c.soc == "qcm6490"), []int{8, 3, 1, 1, 8, 7}
		want := feed(t, m, steps)
		lowered, err := LowerAttention(m, 8, supportsOn(t, c.soc))
		require.NoError(t, err)
		require.True(t, lowered, c)
		assert.InDeltaSlice(t, want, feed(t, m, steps), 5e-3, c)
		for _, e := range m.Entries {
			nodes := e.Graph.Nodes
			assert.IsType(t, op.CacheRead{}, nodes[0].Op)
			assert.IsType(t, op.CacheWrite{}, nodes[len(nodes)-1].Op)
			assert.Zero(t, (nodes[0].Op.(op.CacheRead).Slots+e.Graph.Inputs[0].Elements())%slotMultiple)
		}
	}
}

func TestFloatAttentionIsLeftAloneWithoutFP16(t *testing.T) {
	m := oneLayer(t, op.CachedAttention{Heads: 4, KVHeads: 2, HeadDim: 8, Scale: 1, Context: testContext}, false)
	lowered, err := LowerAttention(m, 8, supportsOn(t, "sm8635"))
	require.NoError(t, err)
	assert.False(t, lowered)
	assert.Len(t, m.Entries, 1)
}
