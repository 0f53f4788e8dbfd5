package main

import (
	"fmt"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/asmgen/simd"
)

// defineSaturation makes AVX2's kernels that find and mend what int16 loses, in sums over 1, 2 and 4 steps.
func defineSaturation(file *simd.File) {
	for steps := 1; steps <= 4; steps *= 2 {
		file.Define(fmt.Sprint("markRisks", steps), fmt.Sprintf("k.markRisks[%d]", steps), "(marks []uint32, x, bounds []byte, rows, vectors, stride, limit int)",
			func(f *simd.Func) { markRisks(f, steps) })
		file.Define(fmt.Sprint("mend", steps), fmt.Sprintf("k.mend[%d]", steps), "(sums *[stepBytes]byte, x, weights *byte)",
			func(f *simd.Func) { mend(f, steps) })
	}
	file.Define("raiseSizes", "k.raiseSizes", "(sizes, panel []byte, steps int)", raiseSizes)
}

// raiseSizes raises one vector of bytes for each step to the magnitudes in each vector of a panel's step.
func raiseSizes(f *simd.Func) {
	sizes, panel := f.Base("sizes"), f.Base("panel")
	f.Consume(f.Int("steps"), 1, func() {
		size := f.Load(simd.Word, sizes.At(0))
		for at := 0; at < 4*panelColumns; at += 4 * f.Lanes {
			size = f.GreaterSize(size, f.Load(simd.Word, panel.At(at)))
		}
		f.Store(simd.Word, sizes.At(0), size)
		f.AdvanceBy(sizes, 4*f.Lanes)
		f.AdvanceBy(panel, 4*panelColumns)
	})
}

// markRisks writes a bit for each byte of some rows, which is set if its sum of products with the bounds is above the limit.
func markRisks(f *simd.Func, steps int) {
	marks, x, limit := f.Base("marks"), f.Base("x"), f.Spread(f.Int("limit"))
	f.Consume(f.Int("rows"), 1, func() {
		from, bounds := f.Copy(x), f.Base("bounds")
		f.Consume(f.Int("vectors"), 1, func() {
			sums := f.SumPairs(f.Load(simd.Word, bounds.At(0)), f.Load(simd.Word, from.At(0)))
			for distance := 1; distance < steps; distance *= 2 {
				sums = f.AddShortsSaturating(sums, f.Exchange(sums, distance))
			}
			f.StoreAbove(marks.At(0), sums, limit)
			f.AdvanceBy(marks, 4)
			f.AdvanceBy(from, 4*f.Lanes)
			f.AdvanceBy(bounds, 4*f.Lanes)
		})
		f.Advance(x, f.Int("stride"))
	})
}

// mend adds to a panel's sums the exact product of some steps, less what a tile makes of them. One byte of each
// pair cannot saturate.
func mend(f *simd.Func, steps int) {
	sums, x, weights := f.Int("sums"), f.Int("x"), f.Int("weights")
	exact, shorts := make([]simd.Vec, panelColumns/f.Lanes), make([]simd.Vec, panelColumns/f.Lanes)
	for v := range exact {
		exact[v] = f.Load(simd.Word, sums.At(4*v*f.Lanes))
	}
	for k := range steps {
		whole := f.Scalar(x.At(4 * k))
		even := f.And(whole, f.Bits(0x00ff00ff))
		odd := f.Xor(whole, even)
		for v := range exact {
			w := f.Load(simd.Word, weights.At(4*(k*panelColumns+v*f.Lanes)))
			f.Dot4(exact[v], w, even)
			f.Dot4(exact[v], w, odd)
			shorts[v] = addPairs(f, shorts[v], w, whole, k == 0)
		}
	}
	join := f.Joiner()
	for v := range exact {
		f.Store(simd.Word, sums.At(4*v*f.Lanes), f.SubInt(exact[v], join(shorts[v])))
	}
}

// addPairs returns the int16 sums of one more step, or of the first.
func addPairs(f *simd.Func, shorts, weights, x simd.Vec, first bool) simd.Vec {
	if first {
		return f.SumPairs(weights, x)
	}
	return f.AddShorts(shorts, f.SumPairs(weights, x))
}

// spanStep sums a span of steps in int16 before it widens them, which saves multiplications and loads.
func (t tile) spanStep(sums [][]simd.Vec, a []simd.Reg, offset int, at simd.Mem) {
	shorts := make([]simd.Vec, t.rows*t.vectors)
	for k := range t.span {
		weights := make([]simd.Vec, t.vectors)
		for v := range weights {
			weights[v] = t.Load(simd.Word, at.At(at.Offset+4*(k*panelColumns+v*t.Lanes)))
		}
		for r, row := range a {
			x := t.Scalar(row.At(offset + 4*k))
			for v, w := range weights {
				shorts[r*t.vectors+v] = addPairs(t.Func, shorts[r*t.vectors+v], w, x, k == 0)
			}
		}
	}
	join := t.Joiner()
	for i, sum := range slices.Concat(sums...) {
		t.Set(sum, t.AddInt(sum, join(shorts[i])))
	}
}
