package gemm

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

func needSME(t *testing.T) {
	if !slices.Contains(isa.Available(), isa.SME) {
		t.Skip("this CPU has no SME")
	}
}

// requireNEONsBits runs a product with a matrix unit and without.
func requireNEONsBits(t *testing.T, multiply func(w *Worker) []byte) {
	w := NewWorker(isa.SME)
	require.Equal(t, multiply(NewWorker(isa.NEONI8MM)), multiply(w))
	require.NotEmpty(t, w.outer.rows, "the unit was not used")
}

func thirds(n int) []float32 {
	x := random(n)
	for i := range x {
		x[i] /= 3
	}
	return x
}

func TestTheMatrixUnitRoundsFloatsAsNEONDoes(t *testing.T) {
	needSME(t)
	const m, n, k = 35, 101, outerDepth + 3
	part := Part{1, m - 1, PanelRows, n - PanelRows}
	for _, format := range []Format{F32, F16} {
		for _, first := range []int{0, 5} {
			b := packed(t, format, thirds((first+n)*k), first+n, k)
			requireNEONsBits(t, func(w *Worker) []byte {
				p := Product{A: thirds(m * k), AStride: k, B: b.From(first, n), C: thirds(m * n), CStride: n}
				if first == 0 {
					p.Bias, p.Residual, p.ResidualStride, p.Act = thirds(n), thirds(m*n), n, vec.Activation{Function: vec.SiLU}
				}
				w.Multiply(&p, part)
				return vec.As[byte](p.C)
			})
		}
	}
}

func TestTheMatrixUnitRoundsCodesAsNEONDoes(t *testing.T) {
	needSME(t)
	const m, n, k, stride = 49, 102, 160, 163
	for _, kind := range []vec.Kind{vec.U8, vec.I8} {
		for _, out := range []*vec.Encoding{nil, {Kind: vec.U8, Scale: 0.3, Zero: 77}} {
			for _, act := range []vec.Activation{{Function: vec.Clip, Beta: 6}, {Function: vec.SiLU}} {
				requireNEONsBits(t, func(w *Worker) []byte {
					p := IntProduct{A: vec.As[byte](thirds(m * stride)), AStride: stride, Input: vec.Encoding{Kind: kind, Scale: 1e-4, Zero: 9},
						B:      &Codes{Data: vec.As[byte](thirds(arith.RoundUp(n, PanelRows) * k)), Nibbles: kind == vec.I8, Rows: n, Depth: k},
						Scales: thirds(n), Bias: thirds(n), Act: act, C: make([]byte, 4*m*n), CStride: n, Output: out}
					w.Complete(p.B, always(0))
					w.MultiplyInts(&p, Part{1, m - 1, PanelRows, n - PanelRows})
					return p.C
				})
			}
		}
	}
}

func TestOnlyALargePartTakesTheUnitAndGivesItBack(t *testing.T) {
	needSME(t)
	const size = 64
	w, part := NewWorker(isa.SME), Part{0, size, 0, size}
	p := Product{A: random(size * size), AStride: size, B: NewWeights(size, size), C: make([]float32, size*size), CStride: size}
	w.Multiply(&p, Part{0, 1, 0, size})
	require.Empty(t, w.outer.rows, "one row stays on NEON")
	w.Multiply(&p, part)
	unit := w.takeUnit(part, size)
	require.NotNil(t, unit)
	unit.Release()
}
