package main

import "github.com/seam/seam/backends/cpu/internal/asmgen/simd"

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
