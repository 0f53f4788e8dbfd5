package rotation

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRotationIsOrthogonalAndFlat(t *testing.T) {
	for _, n := range []int{1, 7, 16, 72} {
		identity := make([]float32, n*n)
		for i := range n {
			identity[i*n+i] = 1
		}
		r := New(n)
		rows, columns := slices.Clone(identity), slices.Clone(identity)
		r.Apply(rows, 1)
		r.Apply(columns, n)
		for i, x := range rows {
			assert.LessOrEqual(t, math.Abs(float64(x)), math.Sqrt(2/float64(n))+1e-6)
			assert.InDelta(t, x, columns[i%n*n+i/n], 1e-6)
		}
		// Rotating both sides gives the matrix times its transpose.
		r.Apply(columns, 1)
		assert.InDeltaSlice(t, identity, columns, 1e-5)
		r.Undo(rows, 1)
		assert.InDeltaSlice(t, identity, rows, 1e-5)
	}
}
