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
			var sixteen func(at []simd.Reg)
			if takesSixteen(f, t.kind) {
				read := byteReader(f, t.kind, zero)
				sixteen = func(at []simd.Reg) {
					for v, steps := range read(at[1]) {
						f.Store(simd.Word, at[0].At(4*v*f.Lanes), f.Mul(steps, scale))
					}
				}
			}
			mapBytes(f, simd.Word, t.kind, func(x simd.Vec) simd.Vec { return f.Mul(f.Sub(f.ToFloat(x), zero), scale) }, sixteen)
		})
		narrow := func(name string, rescale func(f *simd.Func, x, scale simd.Vec) simd.Vec) {
			file.Define(name+t.name, "k."+name+"["+t.name+"]", narrowSignature, func(f *simd.Func) {
				scale, zero := f.Float("scale"), f.Float("zero")
				low, high, offset := f.Sub(f.Const(t.low), zero), f.Sub(f.Const(t.high), zero), f.ToInt(zero)
				steps := func(x simd.Vec) simd.Vec { return f.Min(f.Max(rescale(f, x, scale), low), high) }
				var sixteen func(at []simd.Reg)
				if takesSixteen(f, t.kind) {
					write := byteWriter(f, offset)
					sixteen = func(at []simd.Reg) {
						write(at[0], func(v int) simd.Vec { return steps(f.Load(simd.Word, at[1].At(4*v*f.Lanes))) })
					}
				}
				mapBytes(f, t.kind, simd.Word, func(x simd.Vec) simd.Vec { return f.AddInt(f.ToInt(steps(x)), offset) }, sixteen)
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
	steps := func(x, y simd.Vec) simd.Vec { return f.Clamp(f.MulAdd(x, aScale, f.Mul(y, bScale)), low, high) }
	var sixteen func(at []simd.Reg)
	if takesSixteen(f, kind) {
		readA, readB, write := byteReader(f, kind, f.Float("aZero")), byteReader(f, kind, f.Float("bZero")), byteWriter(f, zero)
		sixteen = func(at []simd.Reg) {
			x, y := readA(at[1]), readB(at[2])
			write(at[0], func(v int) simd.Vec { return steps(x[v], y[v]) })
		}
	}
	sum := func(a, b simd.Vec) simd.Vec {
		return f.ToInt(steps(f.ToFloat(f.SubInt(a, aZero)), f.ToFloat(f.SubInt(b, bZero))))
	}
	if f.Target == simd.AVX2 && kind.Bytes() == 1 { // two vectors share the narrowing
		offset := f.Shorts(zero)
		sixteen = func(at []simd.Reg) {
			half := func(from int) simd.Vec { return sum(f.Load(kind, at[1].At(from)), f.Load(kind, at[2].At(from))) }
			f.StoreBytes(at[0].At(0), half(0), half(f.Lanes), offset)
		}
	}
	eachSixteen(f, f.Int("n"), []simd.Array{dst, a, b}, sixteen, func(c simd.Chunk, arrays []simd.Array) {
		c.Write(arrays[0], f.AddInt(sum(c.Read(arrays[1]), c.Read(arrays[2])), zero))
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
					var sixteen func(at []simd.Reg)
					if takesSixteen(f, to.kind) {
						minus := f.FirstUnit(1, f.SubInt(f.Bits(0), offset))
						sixteen = func(at []simd.Reg) {
							f.Store(simd.Word, at[0].At(0), f.AddUnits(1, f.Load(simd.Word, at[1].At(0)), minus))
						}
					}
					mapBytes(f, to.kind, from.kind, func(x simd.Vec) simd.Vec { return f.SubInt(x, offset) }, sixteen)
				})
		}
	}
}
