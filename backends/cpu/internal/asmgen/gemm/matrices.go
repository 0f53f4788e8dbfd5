package main

import "github.com/seam/seam/backends/cpu/internal/asmgen/simd"

// multiplyMatrices takes the steps two at a time by SMMLA, which adds to a 2 by 2 block of sums the
// products of two rows of eight bytes with two columns. It leaves an odd step in depth.
func (t tile) multiplyMatrices(sums [][]simd.Vec, a []simd.Reg, panel, depth, ahead simd.Reg) {
	t.swapHalves(sums)
	t.Consume(depth, 2, func() {
		var rows []simd.Vec
		for r := 0; r < t.rows; r += 2 {
			rows = append(rows, t.lowHalves(t.LoadHalf(a[r].At(0)), t.LoadHalf(a[r+1].At(0))))
		}
		for v := range t.vectors {
			first, second := t.Load(simd.Word, panel.At(4*v*t.Lanes)), t.Load(simd.Word, panel.At(stepBytes+4*v*t.Lanes))
			for half, columns := range []simd.Vec{t.ZipLow(first, second), t.ZipHigh(first, second)} {
				for pair, x := range rows {
					t.WordInto(sums[2*pair+half][v], "smmla", 0x4e80a400, x, columns)
				}
			}
		}
		for _, row := range a {
			t.AdvanceBy(row, 8)
		}
		t.AdvanceBy(panel, 2*stepBytes)
		if t.rows == tallest {
			t.Prefetch(ahead.At(0))
			t.Prefetch(t.Sum(ahead, t.args.Int("aheadStride")).At(0))
			t.Advance(ahead, t.args.Int("aheadStep"))
		}
	})
	t.args.Set("ahead", ahead)
	t.swapHalves(sums)
}

// swapHalves turns the vectors of two rows into 2 by 2 blocks, and back.
func (t tile) swapHalves(sums [][]simd.Vec) {
	for r := 0; r < t.rows; r += 2 {
		for v, upper := range sums[r] {
			lower := sums[r+1][v]
			sums[r][v], sums[r+1][v] = t.lowHalves(upper, lower), t.Word("zip2 by halves", 0x4ec07800, upper, lower)
		}
	}
}

func (t tile) lowHalves(a, b simd.Vec) simd.Vec { return t.Word("zip1 by halves", 0x4ec03800, a, b) }
