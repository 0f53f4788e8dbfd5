package ranges

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/randomgraph"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/text"
)

func TestWhatIsKnownWithoutData(t *testing.T) {
	g := irtest.Parse(t, `
		%x = input f32[2,24000]
		%ids = input i64[8]
		%attention_mask = input i64[8]
		%offsets = input i64[8]
		%scores, %index = top_k %x, i64[1](3) {axis=1}
		%float = cast %index {to=f32}
		%box = div %float, f32[](80)
		%floor = floor %box
		%rows = gather %x, %ids {axis=1}
		%count = reduce %attention_mask {fn=sum}
		%wide = mul %offsets, i64[](100000)
		%peak = reduce %x, i64[1](1) {fn=max keep_dims=true}
		%shifted = sub %x, %peak
		%exp = exp %shifted
		%sum = reduce %exp, i64[1](1) {fn=sum}
		%square = mul %x, %x
		%guarded = max %square, f32[](0.25)
		%log = log %guarded
		output %log`)
	a, inf := Analyze(g), math.Inf(1)
	want := map[string]Range{
		"scores": {-inf, inf, false}, "float": {0, 23999, true}, "floor": {0, 299, true}, "count": {0, 8, true},
		"wide": {-(1 << 20) * 1e5, (1 << 20) * 1e5, true}, "exp": {0, 1, false}, "sum": {1, 24000, false}, "log": {math.Log(0.25), inf, false},
	}
	for _, n := range g.Nodes {
		if r, ok := want[n.Out[0].Name]; ok {
			assert.Equal(t, r, a.Of(n.Out[0]), n.Out[0].Name)
		}
	}
	assert.Equal(t, Range{-24000, 23999, true}, a.Of(g.Inputs[1]))
	assert.True(t, a.OnlyIndexes(g.Inputs[1]))
	assert.False(t, a.OnlyIndexes(g.Inputs[3]))
}

func TestRangesHoldWhatRandomGraphsCompute(t *testing.T) {
	bounded := 0
	for seed := range uint64(500) {
		sample := randomgraph.New(seed, seed%2 == 1)
		a := Analyze(sample.Graph)
		_, err := ir.Interpreter{Observe: func(v *ir.Value, x *ir.Tensor) {
			r := a.Of(v)
			if v.Quant != nil || math.IsInf(r.Low, 0) && math.IsInf(r.High, 0) && !r.Whole {
				return
			}
			bounded++
			for _, e := range x.Floats() {
				slack := 1e-3 * math.Abs(e) // for fp16's rounding
				if e+slack < r.Low || e-slack > r.High || (r.Whole && e != math.Trunc(e)) {
					t.Fatalf("%v is outside %v, at a %s in\n%s", e, r, v.Def.Op.Name(), text.Print(sample.Graph))
				}
			}
		}}.Run(t.Context(), sample.Graph, sample.Inputs)
		require.NoError(t, err)
	}
	assert.Greater(t, bounded, 1000)
}
