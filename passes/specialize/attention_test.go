package specialize_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/passes/specialize"
)

const testContext = 80

// lowerFor gives m the steps that a SoC gets.
func lowerFor(t *testing.T, m *model.Model, name string) (lowered bool) {
	target := modeltest.SoC(t, name)
	devices, err := backends.For(target)
	require.NoError(t, err)
	m.Target = target
	require.NoError(t, specialize.FixRows(m, 8, false, devices))
	m.Entries = slices.DeleteFunc(m.Entries, func(e *model.Entry) bool { return e.Standby })
	return m.Entry("verify") != nil
}

// oneLayer is a step whose queries, keys and values are looked up by token.
func oneLayer(t *testing.T, attention op.CachedAttention, quantized bool) *model.Model {
	var b ir.Builder
	list := func(name string) *ir.Value {
		return b.Input(name, ir.Type{DType: ir.I32, Shape: ir.Shape{ir.Named("rows", 16)}})
	}
	tokens, positions, sequences := list(model.InputTokens), list(model.InputPositions), list(model.InputSequences)
	list(model.InputLogitRows)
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
	y := stored(b.Emit(attention, lookUp(8*attention.Heads, 1, ir.U16), lookUp(16, 2, ir.U8), lookUp(16, 3, ir.U8), positions, sequences), ir.U16)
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
			[]*ir.Tensor{ir.FromSlice(tokens, size), ir.FromSlice(positions, size), ir.NewTensor(ir.I32, size), ir.NewTensor(ir.I32, 1)})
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
		require.True(t, lowerFor(t, m, c.soc), c)
		assert.InDeltaSlice(t, want, feed(t, m, steps), 5e-3, c)
		for _, e := range m.Entries {
			nodes := e.Graph.Nodes
			assert.IsType(t, op.CacheRead{}, nodes[0].Op)
			assert.IsType(t, op.CacheWrite{}, nodes[len(nodes)-1].Op)
			assert.Equal(t, map[int]int{0: 96, 5: 32, 40: 64}[c.window], nodes[0].Op.(op.CacheRead).Slots)
		}
	}
}

func TestFloatAttentionIsLeftAloneWithoutFP16(t *testing.T) {
	m := oneLayer(t, op.CachedAttention{Heads: 4, KVHeads: 2, HeadDim: 8, Scale: 1, Context: testContext}, false)
	assert.False(t, lowerFor(t, m, "sm8635"))
}

func TestTheHTPSupportsEverySplit(t *testing.T) {
	for _, name := range []string{"sm8650", "qcm6490"} {
		target := modeltest.SoC(t, name)
		devices, err := backends.For(target)
		require.NoError(t, err)
		for i := range 2 * 2 * 3 {
			quantized, heads := i%2 == 0 || !target.FP16, []int{2, 4, 32}[i/4]
			attention := op.CachedAttention{Heads: heads, KVHeads: 2, HeadDim: 8, Scale: 0.35, Softcap: float32(i & 2)}
			step := oneLayer(t, attention, quantized).Entries[0].Graph
			for _, sizes := range [][2]int{{1, 1}, {1, 4096}, {4, 512}, {8, 512}, {16, 64}, {100, 16384}, {128, 4096}} {
				g, err := specialize.LowerStep(step, specialize.Sizes{Rows: sizes[0], Wanted: 1, Context: sizes[1], OnChip: int(target.VTCMBytes)}, func(n *ir.Node) bool {
					verdict := devices[0].Supports(n)
					return assert.True(t, verdict.Offloaded(), "%s, %+v, %v: %s", name, attention, sizes, verdict.Reason)
				})
				require.NoError(t, err)
				assert.NotNil(t, g)
			}
		}
	}
}

func TestLadder(t *testing.T) {
	for _, c := range []struct {
		context, window int
		asked, want     []int
	}{
		{4096, 0, nil, []int{512, 1024, 2048}},
		{600, 0, nil, nil},
		{32768, 0, nil, []int{512, 1024, 2048, 4096, 16384}},
		{4096, 1000, nil, []int{512}},
		{4096, 0, []int{4096, 100, 40, 100}, []int{40, 100}},
		{4096, 0, []int{4096}, nil},
	} {
		m := laddered(t, op.CachedAttention{Heads: 4, KVHeads: 2, HeadDim: 8, Scale: 0.35, Window: c.window}, c.context, c.asked)
		var rungs []int
		for _, e := range m.Entries[3:] {
			require.NoError(t, ir.Verify(e.Graph))
			rungs = append(rungs, e.Positions)
		}
		assert.Len(t, rungs, 3*len(c.want))
		assert.Equal(t, c.want, slices.Compact(rungs))
	}
}

func laddered(t *testing.T, attention op.CachedAttention, context int, lengths []int) *model.Model {
	m := oneLayer(t, attention, true)
	m.Language.Context = context
	require.True(t, lowerFor(t, m, "sm8650"))
	for _, e := range m.Entries {
		e.Plan = plan.OnCPU(len(e.Graph.Nodes), "")
	}
	require.NoError(t, specialize.Ladder(m, lengths))
	return m
}

func TestAShorterContextGivesTheSameRows(t *testing.T) {
	m := laddered(t, op.CachedAttention{Heads: 4, KVHeads: 2, HeadDim: 8, Scale: 0.35, ScoreBound: 11}, 300, []int{testContext})
	want := feed(t, m, []int{8, 1, 3})
	m.Entries = []*model.Entry{m.Entry("prefill-80"), {Name: "decode", Graph: m.Entry("decode-80").Graph}}
	assert.Equal(t, want, feed(t, m, []int{8, 1, 3}))
	assert.Equal(t, 96, m.Entries[0].Graph.Nodes[0].Op.(op.CacheRead).Slots)

	assert.ErrorContains(t, specialize.CheckLadder(m, []int{2, 300}), "at least 32")
	assert.ErrorContains(t, specialize.CheckLadder(m, []int{301}), "over the context")
}
