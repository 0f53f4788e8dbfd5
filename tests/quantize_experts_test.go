package tests

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// mixture chooses every expert, in an order that differs from row to row, so that rounding cannot change the choice.
func mixture(t *testing.T) subject {
	return subject{t: t, source: `%x = input f32[8,64]
%wr = const f32[3,64]
%wu = const f32[144,64]
%wd = const f32[192,48]
%scores = linear %x, %wr
%chosen, %shares = route %scores {top=3}
%up = routed_linear %x, %wu, %chosen {experts=3}
%act = relu %up
%down = routed_linear %act, %wd, %chosen {experts=3}
%column = unsqueeze %shares, i64[1](2)
%weighted = mul %down, %column
%y = reduce %weighted, i64[1](1) {fn=sum}
output %y`, weights: map[string]func(int, float64) float64{"wr": times(0.1)}}
}

func TestExpertsTakeEachPrecision(t *testing.T) {
	s := mixture(t)
	for precision, c := range map[string]struct{ bits, sqnr float64 }{
		"w8": {8.5, 30}, "w4": {4.5, 12}, "w8a8": {8, 22}, "w8a16": {8, 33}, "w4a16": {4, 12}, "w8a8-shadow": {8, 33},
	} {
		m := s.calibrated("cpu", precision)
		assert.Greater(t, s.sqnr(m), c.sqnr, precision)
		assert.Equal(t, precision == "w8a8-shadow", reportOf(t, m).WorkAbove > 0.05, precision)
		nodes := m.Entries[0].Graph.Nodes
		if stack := nodes[slices.IndexFunc(nodes, ir.Is[op.RoutedLinear])].In[1]; stack.Quant != nil {
			assert.EqualValues(t, c.bits, stack.DType.Bits(), precision)
		} else {
			assert.Equal(t, c.bits, float64(8*stack.Bytes())/(160*64), precision) // in whole panels
		}
	}
}

func TestExpertsReachTheHTP(t *testing.T) {
	s := mixture(t)
	for precision, sqnr := range map[string]float64{"w8a16": 33, "w4a16": 12, "w8a8": 22} {
		m := s.calibrated("sm8750", precision)
		assert.Greater(t, s.sqnr(m), sqnr, precision)
		assert.False(t, slices.ContainsFunc(m.Entries[0].Graph.Nodes, ir.Is[op.RoutedLinear]), precision)
		assert.True(t, hasNote(m, "legalize.experts"), precision)
	}
}
