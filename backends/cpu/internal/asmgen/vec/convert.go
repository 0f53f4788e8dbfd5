package main

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/asmgen/simd"
)

var integers = []struct {
	name      string
	kind      simd.Kind
	low, high float32
}{
	{"U8", simd.U8, 0, math.MaxUint8},
	{"I8", simd.I8, math.MinInt8, math.MaxInt8},
	{"U16", simd.U16, 0, math.MaxUint16},
	{"I16", simd.I16, math.MinInt16, math.MaxInt16},
}

const (
	widenSignature  = "(dst []float32, x []byte, n, rows, dstStride, xStride int, scale, zero float32)"
	narrowSignature = "(dst []byte, x []float32, n, rows, dstStride, xStride int, scale, zero float32)"
)

func defineConversions(file *simd.File) {
	same := func(x simd.Vec) simd.Vec { return x }
	file.Define("widenF16", "k.widen[F16]", widenSignature, func(f *simd.Func) { mapRows(f, simd.Word, simd.F16, same) })
	file.Define("narrowF16", "k.narrow[F16]", narrowSignature, func(f *simd.Func) { mapRows(f, simd.F16, simd.Word, same) })
	file.Define("widenBF16", "k.widen[BF16]", widenSignature, func(f *simd.Func) {
		mapRows(f, simd.Word, simd.U16, func(x simd.Vec) simd.Vec { return f.ShiftLeft(x, 16) })
	})
	file.Define("narrowBF16", "k.narrow[BF16]", narrowSignature, func(f *simd.Func) {
		mapRows(f, simd.U16, simd.Word, func(x simd.Vec) simd.Vec {
			odd := f.And(f.ShiftRight(x, 16), f.Bits(1))
			rounded := f.ShiftRight(f.AddInt(f.AddInt(x, f.Bits(0x7fff)), odd), 16)
			return f.IfLess(f.Const(-1), f.Abs(x), rounded, f.Bits(0x7fc0))
		})
	})
	for _, t := range integers {
		file.Define("widen"+t.name, "k.widen["+t.name+"]", widenSignature, func(f *simd.Func) {
			scale, zero := f.Float("scale"), f.Float("zero")
			mapRows(f, simd.Word, t.kind, func(x simd.Vec) simd.Vec { return f.Mul(f.Sub(f.ToFloat(x), zero), scale) })
		})
		narrow := func(name string, rescale func(f *simd.Func, x, scale simd.Vec) simd.Vec) {
			file.Define(name+t.name, "k."+name+"["+t.name+"]", narrowSignature, func(f *simd.Func) {
				scale, zero := f.Float("scale"), f.Float("zero")
				low, high, offset := f.Sub(f.Const(t.low), zero), f.Sub(f.Const(t.high), zero), f.ToInt(zero)
				mapRows(f, t.kind, simd.Word, func(x simd.Vec) simd.Vec {
					return f.AddInt(f.ToInt(f.Min(f.Max(rescale(f, x, scale), low), high)), offset)
				})
			})
		}
		narrow("narrow", func(f *simd.Func, x, scale simd.Vec) simd.Vec {
			return f.IfLess(f.Const(-1), f.Abs(x), f.Div(x, scale), f.Const(0)) // NaN becomes the zero point
		})
		narrow("requantize", (*simd.Func).Mul)
		file.Define("addCodes"+t.name, "k.addCodes["+t.name+"]",
			"(dst, a, b []byte, n int, aScale, bScale, aZero, bZero, zero, low, high float32)",
			func(f *simd.Func) { addCodes(f, t.kind) })
	}
}

func addCodes(f *simd.Func, kind simd.Kind) {
	dst, a, b := array(f, "dst", kind), array(f, "a", kind), array(f, "b", kind)
	aScale, bScale, low, high := f.Float("aScale"), f.Float("bScale"), f.Float("low"), f.Float("high")
	aZero, bZero, zero := f.ToInt(f.Float("aZero")), f.ToInt(f.Float("bZero")), f.ToInt(f.Float("zero"))
	f.EachVector(f.Int("n"), 2, []simd.Array{dst, a, b}, func(c simd.Chunk) {
		sum := f.MulAdd(f.ToFloat(f.SubInt(c.Read(a), aZero)), aScale, f.Mul(f.ToFloat(f.SubInt(c.Read(b), bZero)), bScale))
		c.Write(dst, f.AddInt(f.ToInt(f.Clamp(sum, low, high)), zero))
	})
}

// defineRecodings makes the kernels that subtract an offset from integers and change their width.
func defineRecodings(file *simd.File) {
	for _, from := range integers {
		for _, to := range integers {
			if to.kind == simd.U16 || to.kind.Bytes() < from.kind.Bytes() {
				continue
			}
			file.Define("recode"+from.name+"To"+to.name, "k.recode["+to.name+"]["+from.name+"]",
				"(dst, x []byte, n, rows, dstStride, xStride int, offset float32)", func(f *simd.Func) {
					offset := f.ToInt(f.Float("offset"))
					mapRows(f, to.kind, from.kind, func(x simd.Vec) simd.Vec { return f.SubInt(x, offset) })
				})
		}
	}
}
