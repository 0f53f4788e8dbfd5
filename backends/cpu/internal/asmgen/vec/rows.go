package main

import (
	"fmt"
	"math"

	"github.com/seam/seam/backends/cpu/internal/asmgen/simd"
)

// fold returns, in every lane, the combination of a term for each of count elements of the arrays.
func fold(f *simd.Func, count simd.Reg, strands int, identity float32, combine func(a, b simd.Vec) simd.Vec,
	arrays []simd.Array, term func(c simd.Chunk) simd.Vec) simd.Vec {
	totals := make([]simd.Vec, strands)
	for i := range totals {
		totals[i] = f.Variable(f.Const(identity))
	}
	f.EachVector(count, strands, arrays, func(c simd.Chunk) {
		f.Set(totals[c.Strand], combine(c.Fill(term(c), f.Const(identity)), totals[c.Strand]))
	})
	for len(totals) > 1 {
		totals = append(totals[2:], combine(totals[0], totals[1]))
	}
	return f.Across(totals[0], combine)
}

// reduce returns the terms of the argument x, combined.
func reduce(f *simd.Func, identity float32, combine func(a, b simd.Vec) simd.Vec, others []simd.Array,
	term func(c simd.Chunk, x simd.Vec) simd.Vec) {
	x := array(f, "x", simd.Word)
	f.Return(fold(f, f.Len("x"), 2, identity, combine, append(others, x), func(c simd.Chunk) simd.Vec { return term(c, c.Read(x)) }))
}

// defineSoftmax makes the kernels that normalize rows of attention scores in place.
func defineSoftmax(file *simd.File) {
	for i, name := range []string{"weigh", "weighMasked"} {
		file.Define(name, fmt.Sprintf("k.weigh[%d]", i), "(x, mask []float32, n, rows, xStride, maskStride int)", func(f *simd.Func) {
			arrays := []simd.Array{array(f, "x", simd.Word), array(f, "mask", simd.Word)}
			f.Consume(f.Int("rows"), 1, func() {
				weighRow(f, arrays[:1+i])
				f.Advance(arrays[0].Reg, stride(f, "xStride", simd.Word))
				f.Advance(arrays[1].Reg, stride(f, "maskStride", simd.Word))
			})
		})
	}
}

func weighRow(f *simd.Func, arrays []simd.Array) {
	x := arrays[0]
	score := func(c simd.Chunk) simd.Vec {
		if len(arrays) > 1 {
			return f.Add(c.Read(x), c.Read(arrays[1]))
		}
		return c.Read(x)
	}
	peak := fold(f, f.Int("n"), 2, -math.MaxFloat32, f.Max, arrays, score)
	// Weights below 1e-30 of the greatest become 0, so that no later product is subnormal, and slow.
	total := fold(f, f.Int("n"), deepStrands(f), 0, f.Add, arrays, func(c simd.Chunk) simd.Vec {
		e := maths{f}.scaledDecay(f.Sub(score(c), peak), 27)
		c.Write(x, e)
		return e
	})
	factor := f.Div(f.Const(1), f.Max(f.Const(0x1p-40), total))
	f.EachVector(f.Int("n"), 2, arrays[:1], func(c simd.Chunk) { c.Write(x, f.Mul(c.Read(x), factor)) })
}

func defineReductions(file *simd.File) {
	itself := func(_ simd.Chunk, x simd.Vec) simd.Vec { return x }
	file.Define("sum", "k.sum", "(x []float32) float32", func(f *simd.Func) { reduce(f, 0, f.Add, nil, itself) })
	file.Define("max", "k.max", "(x []float32) float32", func(f *simd.Func) {
		reduce(f, float32(math.Inf(-1)), f.Max, nil, itself)
	})
	file.Define("min", "k.min", "(x []float32) float32", func(f *simd.Func) {
		reduce(f, float32(math.Inf(1)), f.Min, nil, itself)
	})
	file.Define("squares", "k.squares", "(x []float32, center float32) float32", func(f *simd.Func) {
		center := f.Float("center")
		reduce(f, 0, f.Add, nil, func(_ simd.Chunk, x simd.Vec) simd.Vec {
			d := f.Sub(x, center)
			return f.Mul(d, d)
		})
	})
	file.Define("expSum", "k.expSum", "(dst, x []float32, shift float32) float32", func(f *simd.Func) {
		dst, shift := array(f, "dst", simd.Word), f.Float("shift")
		reduce(f, 0, f.Add, []simd.Array{dst}, func(c simd.Chunk, x simd.Vec) simd.Vec {
			e := maths{f}.decay(f.Sub(x, shift))
			c.Write(dst, e)
			return e
		})
	})
}

func defineNormalize(file *simd.File) {
	for i, name := range []string{"Plain", "Gain", "GainBias"} {
		file.Define("normalize"+name, "k.normalize[with"+name+"]", "(dst, x, gain, bias []float32, center, scale float32)",
			func(f *simd.Func) {
				var arrays []simd.Array
				for _, name := range []string{"dst", "x", "gain", "bias"}[:2+i] {
					arrays = append(arrays, array(f, name, simd.Word))
				}
				center, scale := f.Float("center"), f.Float("scale")
				f.EachVector(f.Len("x"), 2, arrays, func(c simd.Chunk) {
					v := f.Mul(f.Sub(c.Read(arrays[1]), center), scale)
					switch name {
					case "Gain":
						v = f.Mul(v, c.Read(arrays[2]))
					case "GainBias":
						v = f.MulAdd(v, c.Read(arrays[2]), c.Read(arrays[3]))
					}
					c.Write(arrays[0], v)
				})
			})
	}
}

// defineTranspose makes the kernel for whole tiles: Lanes rows of x by 4 columns.
func defineTranspose(file *simd.File) {
	file.Define("transpose", "k.transpose", "(dst, x []float32, rows, columns, dstStride, xStride int)", func(f *simd.Func) {
		dst, x := f.Base("dst"), f.Base("x")
		dstStride, xStride := stride(f, "dstStride", simd.Word), stride(f, "xStride", simd.Word)
		quadStride := f.Scaled(xStride, 2)
		f.Consume(f.Int("rows"), f.Lanes, func() {
			to, from := f.Copy(dst), f.Copy(x)
			f.Consume(f.Int("columns"), 4, func() {
				var v [4]simd.Vec
				row := f.Copy(from)
				for i := range v {
					v[i] = f.LoadQuads(row, quadStride)
					f.Advance(row, xStride)
				}
				for range 2 {
					v = [4]simd.Vec{f.ZipLow(v[0], v[2]), f.ZipHigh(v[0], v[2]), f.ZipLow(v[1], v[3]), f.ZipHigh(v[1], v[3])}
				}
				for _, column := range v {
					f.Store(simd.Word, to.At(0), column)
					f.Advance(to, dstStride)
				}
				f.AdvanceBy(from, 16)
			})
			f.AdvanceBy(dst, 4*f.Lanes)
			for range f.Lanes / 4 {
				f.Advance(x, quadStride)
			}
		})
	})
}
