package main

import (
	"fmt"

	"github.com/seam/seam/backends/cpu/internal/asmgen/simd"
)

// defineWinograd makes the transforms of F(4, 3) along one axis, for the points 0, ±1, ±2 and infinity.
func defineWinograd(file *simd.File) {
	file.Define("winogradInput", "k.winograd[0]", "(t *transforming)", func(f *simd.Func) {
		transform(f, func(d []simd.Vec) []simd.Vec {
			four, minusFour, minusFive := f.Const(4), f.Const(-4), f.Const(-5)
			even, odd := f.MulAdd(d[2], minusFour, d[4]), f.MulAdd(d[1], minusFour, d[3])
			wideEven, wideOdd := f.Sub(d[4], d[2]), f.Sub(d[3], d[1])
			return []simd.Vec{
				f.MulAdd(d[0], four, f.MulAdd(d[2], minusFive, d[4])),
				f.Add(even, odd),
				f.Sub(even, odd),
				f.MulAdd(wideOdd, f.Const(2), wideEven),
				f.MulAdd(wideOdd, f.Const(-2), wideEven),
				f.MulAdd(d[1], four, f.MulAdd(d[3], minusFive, d[5])),
			}
		})
	})
	file.Define("winogradOutput", "k.winograd[1]", "(t *transforming)", func(f *simd.Func) {
		transform(f, func(m []simd.Vec) []simd.Vec {
			even, odd, wideEven, wideOdd := f.Add(m[1], m[2]), f.Sub(m[1], m[2]), f.Add(m[3], m[4]), f.Sub(m[3], m[4])
			return []simd.Vec{
				f.Add(f.Add(m[0], even), wideEven),
				f.MulAdd(wideOdd, f.Const(2), odd),
				f.MulAdd(wideEven, f.Const(4), even),
				f.MulAdd(wideOdd, f.Const(8), f.Add(odd, m[5])),
			}
		})
	})
	for i, kind := range []simd.Kind{simd.Word, simd.F16} {
		file.Define(fmt.Sprint("winogradFilters", 8*kind.Bytes()), fmt.Sprintf("k.winogradFilters[%d]", i),
			"(dst []float32, x []byte, n, dstStride, xStride int, top, middle, bottom float32)",
			func(f *simd.Func) { transformFilters(f, kind) })
	}
}

// transformFilters weighs the three rows of nine runs of taps, and maps the three sums to six runs.
func transformFilters(f *simd.Func, kind simd.Kind) {
	dst, x := f.Base("dst"), f.Base("x")
	dstStride, xStride := stride(f, "dstStride", simd.Word), stride(f, "xStride", kind)
	down := []simd.Vec{f.Float("top"), f.Float("middle"), f.Float("bottom")}
	f.Consume(f.Int("n"), f.Lanes, func() {
		from, sums := f.Copy(x), make([]simd.Vec, 3)
		for tap := range 9 {
			if v := f.Load(kind, from.At(0)); tap < 3 {
				sums[tap] = f.Mul(v, down[0])
			} else {
				f.Accumulate(sums[tap%3], v, down[tap/3])
			}
			f.Prefetch(from.At(1024))
			f.Advance(from, xStride)
		}
		to := f.Copy(dst)
		store := func(v simd.Vec) {
			f.Store(simd.Word, to.At(0), v)
			f.Advance(to, dstStride)
		}
		quarter, even := f.Mul(sums[0], f.Const(0.25)), f.Add(sums[0], sums[2])
		store(quarter)
		store(f.Mul(f.Add(even, sums[1]), f.Const(-1.0/6)))
		store(f.Mul(f.Sub(even, sums[1]), f.Const(-1.0/6)))
		wideEven := f.Add(quarter, sums[2])
		store(f.Mul(f.MulAdd(sums[1], f.Const(0.5), wideEven), f.Const(1.0/6)))
		store(f.Mul(f.MulAdd(sums[1], f.Const(-0.5), wideEven), f.Const(1.0/6)))
		store(sums[2])
		f.AdvanceBy(x, kind.Bytes()*f.Lanes)
		f.AdvanceBy(dst, 4*f.Lanes)
	})
}

// transform maps six runs to several, count times. Package vec's transforming type has the arguments.
func transform(f *simd.Func, combine func(terms []simd.Vec) []simd.Vec) {
	args := f.Struct("t", "transforming")
	dst, x := simd.Array{Reg: args.Int("dst")}, simd.Array{Reg: args.Int("x")}
	dstStride, xStride := args.Int("dstStride"), args.Int("xStride")
	f.Repeat(args, "count", func() {
		f.EachVector(args.Int("n"), 1, []simd.Array{dst, x}, func(c simd.Chunk) {
			from, terms := f.Copy(c.At(x).Reg), make([]simd.Vec, 6)
			for i := range terms {
				terms[i] = c.Load(simd.Word, from.At(0))
				f.Advance(from, xStride)
			}
			to := f.Copy(c.At(dst).Reg)
			for _, v := range combine(terms) {
				c.Store(simd.Word, to.At(0), v)
				f.Advance(to, dstStride)
			}
		})
		f.Advance(dst.Reg, args.Int("dstStep"))
		f.Advance(x.Reg, args.Int("xStep"))
	})
}
