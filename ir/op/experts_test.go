package op_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func evaluateExperts(t *testing.T, results int, o ir.Op, operands ...*ir.Tensor) ([]*ir.Tensor, error) {
	var b ir.Builder
	var in []*ir.Value
	for _, operand := range operands {
		in = append(in, ir.Const(operand))
	}
	for _, v := range b.EmitN(results, o, in...) {
		b.Output("y", v)
	}
	g, err := b.Graph()
	if err != nil {
		return nil, err
	}
	return ir.Interpreter{}.Run(t.Context(), g, nil)
}

func TestRoutePicksTheBestExperts(t *testing.T) {
	scores := ir.FromSlice([]float32{0, float32(math.Log(6)), float32(math.Log(2)), 0}, 1, 4) // shares of 1, 6, 2 and 1 tenths
	for normalize, want := range map[bool][]float64{false: {0.6, 0.2, 0.1}, true: {6.0 / 9, 2.0 / 9, 1.0 / 9}} {
		out, err := evaluateExperts(t, 2, op.Route{Top: 3, Normalize: normalize}, scores)
		require.NoError(t, err)
		assert.Equal(t, []int64{1, 2, 0}, out[0].Ints())
		assert.InDeltaSlice(t, want, out[1].Floats(), 1e-6)
	}
	_, err := evaluateExperts(t, 2, op.Route{Top: 5}, scores)
	assert.ErrorContains(t, err, "cannot choose 5 experts")
}

func TestRoutedLinearUsesEachRowsExperts(t *testing.T) {
	routed, weight := op.RoutedLinear{Experts: 3}, ir.FromSlice([]float32{1, 0, 0, 1, 10, 10}, 3, 2)
	choice := ir.FromSlice([]int32{2, 0}, 1, 2)
	out, err := evaluateExperts(t, 1, routed, ir.FromSlice([]float32{3, 4}, 1, 2), weight, choice)
	require.NoError(t, err)
	assert.Equal(t, []float64{70, 3}, out[0].Floats())

	x := ir.FromSlice([]float32{3, 4, 5, 6}, 1, 2, 2)
	out, err = evaluateExperts(t, 1, routed, x, weight, choice)
	require.NoError(t, err)
	assert.Equal(t, []float64{70, 5}, out[0].Floats())

	_, err = evaluateExperts(t, 1, routed, x, weight, ir.FromSlice([]int32{3, 0}, 1, 2))
	assert.ErrorContains(t, err, "no expert 3")
}
