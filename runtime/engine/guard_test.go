package engine

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

func onHTP(t *testing.T, source string) *model.Entry {
	g := irtest.Parse(t, source)
	return &model.Entry{Graph: g, Plan: &plan.Plan{Regions: []plan.Region{{Device: plan.HTP, End: len(g.Nodes)}}}}
}

func call(t *testing.T, r model.Runner, x ...float32) ([]float32, *envelope.Breach) {
	c := model.Call{Inputs: []*ir.Tensor{ir.FromSlice(x)}}
	require.NoError(t, c.Do(t.Context(), r))
	return ir.View[float32](c.Outputs[0]), c.Breach
}

func TestAnOverflowInsideARegionIsRecomputed(t *testing.T) {
	var told []*envelope.Breach
	entry := onHTP(t, "%x = input f32[2]\n%square = mul %x, %x\n%y = sqrt %square\noutput %y")
	r := load(t, entry, Options{OnBreach: func(b *envelope.Breach) { told = append(told, b) }})

	y, breach := call(t, r, 1000, -3)
	assert.Equal(t, []float32{1000, 3}, y)
	require.NotNil(t, breach)
	assert.Equal(t, envelope.Breach{Value: "square", Measure: envelope.Overflow, Reason: breach.Reason, Recomputed: true}, *breach)

	y, second := call(t, r, 4, -3)
	assert.Equal(t, []float32{4, 3}, y)
	assert.Nil(t, second)
	assert.Equal(t, []*envelope.Breach{breach}, told)

	y, breach = call(t, load(t, entry, Options{NoRecompute: true}), 1000, -3)
	assert.InDelta(t, math.Sqrt(131008), y[0], 0.25)
	assert.False(t, breach.Recomputed)
}

func TestAMaskMaySaturateButNoScore(t *testing.T) {
	r := load(t, onHTP(t, `
		%x = input f32[2]
		%masked = add %x, f32[2](0,-3e38)
		%twice = add %masked, f32[2](0,-3e38)
		%y = softmax %twice
		output %y`), Options{})
	y, breach := call(t, r, 1, 2)
	assert.Equal(t, []float32{1, 0}, y)
	assert.Nil(t, breach)

	_, breach = call(t, r, 1e5, 2)
	assert.NotNil(t, breach)
}

func TestLimitsHoldWithAndWithoutAnOffloader(t *testing.T) {
	entry := threeRegions(t)
	float := irtest.Parse(t, "%x = input f32[3]\n%y = abs %x\noutput %y") // tells itself from the entry
	entry.Envelope = &envelope.Envelope{Float: float, Limits: []envelope.Limit{
		{Value: entry.Graph.Inputs[0], Measure: envelope.Level, Low: 0.01, High: math.Inf(1), OrZero: true},
		{Value: entry.Graph.Nodes[0].Out[0], Measure: envelope.Range, Low: -100, High: 1000},
		{Value: entry.Graph.Nodes[1].Out[0], Measure: envelope.Range, Low: -60, High: 1000},
	}}
	for _, o := range []Options{{}, {Offloader: &plainOffloader{}}} {
		r := load(t, entry, o)
		for x, at := range map[float32]string{1: "", 0: "", 1e-5: "x", 101: "a", -21: "b"} {
			y, breach := call(t, r, x, 0, 0)
			if at == "" {
				assert.Nil(t, breach)
				assert.Equal(t, 3*x+0.25, y[0])
			} else if assert.NotNil(t, breach, x) {
				assert.Equal(t, at, breach.Value)
				assert.Equal(t, max(x, -x), y[0])
			}
		}
	}
}
