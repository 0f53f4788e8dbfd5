// Package irtest helps tests to make graphs and inputs, and to compare results.
package irtest

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/text"
)

// openLength is the length that Inputs gives to a dimension that is not fixed.
const openLength = 3

// Parse returns the graph that source spells.
func Parse(t testing.TB, source string) *ir.Graph {
	t.Helper()
	g, err := text.Parse(source)
	require.NoError(t, err)
	return g
}

// Inputs returns seeded inputs for g: normal floats, integers from 0 to 1, or booleans.
func Inputs(g *ir.Graph, seed uint64) []*ir.Tensor {
	random := rand.New(rand.NewPCG(seed, 0))
	inputs := make([]*ir.Tensor, len(g.Inputs))
	for i, v := range g.Inputs {
		sizes, _ := v.Sizes()
		for axis, size := range sizes {
			if size < 0 {
				sizes[axis] = openLength
			}
		}
		numbers := make([]float64, ir.Count(sizes))
		for j := range numbers {
			if numbers[j] = random.NormFloat64(); !v.DType.IsFloat() {
				numbers[j] = float64(random.IntN(2))
			}
		}
		inputs[i] = ir.FromFloats(v.DType, numbers, sizes...)
		inputs[i].Quant = v.Quant
	}
	return inputs
}

// Run returns g's outputs on the plain evaluation.
func Run(t testing.TB, g *ir.Graph, inputs []*ir.Tensor) []*ir.Tensor {
	t.Helper()
	outputs, err := ir.Interpreter{}.Run(t.Context(), g, inputs)
	require.NoError(t, err)
	return outputs
}

// RequireClose fails unless the tensors have the same types, and each element is within
// tolerance times the largest expected one.
func RequireClose(t testing.TB, want, got []*ir.Tensor, tolerance float64) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i].Type().String(), got[i].Type().String(), "output %d", i)
		expected, largest := want[i].Floats(), 0.0
		for _, x := range expected {
			if !math.IsInf(x, 0) && !math.IsNaN(x) {
				largest = max(largest, math.Abs(x))
			}
		}
		for j, x := range got[i].Floats() {
			if x != expected[j] {
				require.InDelta(t, expected[j], x, tolerance*largest, "output %d, element %d", i, j)
			}
		}
	}
}
