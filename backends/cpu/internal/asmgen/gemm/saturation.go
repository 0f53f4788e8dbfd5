package main

import (
	"fmt"

	"github.com/seam/seam/backends/cpu/internal/asmgen/simd"
)

// defineSaturation makes AVX2's kernels that find and mend what int16 loses, in sums over one step and over two.
func defineSaturation(file *simd.File) {
	for steps := 1; steps <= 2; steps++ {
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
			if steps == 2 {
				sums = f.AddShorts(sums, f.Exchange(sums, 1))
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
	whole, halves := make([]simd.Vec, steps), make([][2]simd.Vec, steps)
	for k := range whole {
		whole[k] = f.Scalar(x.At(4 * k))
		even := f.And(whole[k], f.Bits(0x00ff00ff))
		halves[k] = [2]simd.Vec{even, f.Xor(whole[k], even)}
	}
	for at := 0; at < 4*panelColumns; at += 4 * f.Lanes {
		exact := f.Load(simd.Word, sums.At(at))
		var shorts []simd.Vec
		for k := range whole {
			w := f.Load(simd.Word, weights.At(at+k*4*panelColumns))
			f.Dot4(exact, w, halves[k][0])
			f.Dot4(exact, w, halves[k][1])
			shorts = append(shorts, f.SumPairs(w, whole[k]))
		}
		if steps == 2 {
			shorts[0] = f.AddShorts(shorts[0], shorts[1])
		}
		f.Store(simd.Word, sums.At(at), f.SubInt(exact, f.JoinShorts(shorts[0])))
	}
}

// doubleStep sums two steps in int16 before it widens them, which saves a quarter of the multiplications.
func (t tile) doubleStep(sums [][]simd.Vec, a []simd.Reg, offset int, at simd.Mem) {
	weights := make([][2]simd.Vec, t.vectors)
	for v := range weights {
		for k := range weights[v] {
			weights[v][k] = t.Load(simd.Word, at.At(at.Offset+4*(k*panelColumns+v*t.Lanes)))
		}
	}
	for r, row := range a {
		first, second := t.Scalar(row.At(offset)), t.Scalar(row.At(offset+4))
		for v, w := range weights {
			t.Set(sums[r][v], t.AddInt(sums[r][v], t.JoinShorts(t.AddShorts(t.SumPairs(w[0], first), t.SumPairs(w[1], second)))))
		}
	}
}
