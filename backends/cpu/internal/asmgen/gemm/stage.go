package main

import "github.com/seam/seam/backends/cpu/internal/asmgen/simd"

// These kernels turn a panel of stored integers into what a tile reads.

const stepBytes = 4 * panelColumns

// defineSpread makes the kernel that turns each step of four int8 into two steps of two int16.
func defineSpread(file *simd.File) {
	file.Define("spread", "k.spread", "(dst []int16, x []int8, zeros *[PanelRows]int32, steps int)", func(f *simd.Func) {
		dst, x, zeros := f.Base("dst"), f.Base("x"), f.Int("zeros")
		f.Consume(f.Int("steps"), 1, func() {
			for at := 0; at < stepBytes; at += 4 * f.Lanes {
				quad, zero := f.Load(simd.Word, x.At(at)), f.Load(simd.Word, zeros.At(at))
				code := func(i int) simd.Vec { return f.SubInt(f.ShiftRight(f.ShiftLeft(quad, 24-8*i), 24), zero) }
				for pair := range 2 {
					f.Store(simd.Word, dst.At(pair*stepBytes+at), f.Or(f.And(code(2*pair), f.Bits(0xffff)), f.ShiftLeft(code(2*pair+1), 16)))
				}
			}
			f.AdvanceBy(x, stepBytes)
			f.AdvanceBy(dst, 2*stepBytes)
		})
	})
}

// defineUnpack makes the kernel that turns each line of nibbles into two steps of int8, times the row's
// factor for the block. Four nibbles, made unsigned, are multiplied as one word: no product reaches 256.
func defineUnpack(file *simd.File) {
	file.Define("unpack", "k.unpack", "(dst []int8, x, factors []byte, blocks, lines int)", func(f *simd.Func) {
		dst, x, factors := f.Base("dst"), f.Base("x"), f.Base("factors")
		f.Consume(f.Int("blocks"), 1, func() {
			for at := 0; at < stepBytes; at += 4 * f.Lanes {
				factor := f.Load(simd.U8, factors.At(at/4))
				centre := f.SubInt(f.Bits(0x80808080), f.MulInt(factor, f.Bits(0x08080808)))
				to, from := f.Copy(dst), f.Copy(x)
				f.Consume(f.Int("lines"), 1, func() {
					line := f.Xor(f.Load(simd.Word, from.At(at)), f.Bits(0x88888888))
					f.Prefetch(from.At(at + 32*stepBytes))
					for half, nibbles := range []simd.Vec{line, f.ShiftRight(line, 4)} {
						unsigned := f.AddInt(f.MulInt(f.And(nibbles, f.Bits(0x0f0f0f0f)), factor), centre)
						f.Store(simd.Word, to.At(half*stepBytes+at), f.Xor(unsigned, f.Bits(0x80808080)))
					}
					f.AdvanceBy(from, stepBytes)
					f.AdvanceBy(to, 2*stepBytes)
				})
			}
			f.Advance(x, f.Scaled(f.Int("lines"), 7))
			f.Advance(dst, f.Scaled(f.Int("lines"), 8))
			f.AdvanceBy(factors, panelColumns)
		})
	})
}

// defineDequantize makes the kernel that turns each step of four int8 into four steps of floats.
func defineDequantize(file *simd.File) {
	const signature = "(dst []float32, x []int8, zeros *[PanelRows]int32, scales *[PanelRows]float32, steps int)"
	file.Define("dequantize", "k.dequantize", signature, func(f *simd.Func) {
		dst, x, zeros, scales := f.Base("dst"), f.Base("x"), f.Int("zeros"), f.Int("scales")
		f.Consume(f.Int("steps"), 1, func() {
			for at := 0; at < stepBytes; at += 4 * f.Lanes {
				quad, zero, scale := f.Load(simd.Word, x.At(at)), f.Load(simd.Word, zeros.At(at)), f.Load(simd.Word, scales.At(at))
				for i := range 4 {
					code := f.SubInt(f.ShiftRight(f.ShiftLeft(quad, 24-8*i), 24), zero)
					f.Store(simd.Word, dst.At(i*stepBytes+at), f.Mul(f.ToFloat(code), scale))
				}
			}
			f.AdvanceBy(x, stepBytes)
			f.AdvanceBy(dst, 4*stepBytes)
		})
	})
}

// defineWidenFloat8 decodes as layout.E4M3 does, which meets no subnormal float32. The layout holds no NaN.
func defineWidenFloat8(file *simd.File) {
	file.Define("widenFloat8", "k.widenFloat8", "(dst []float32, x []byte, blocks int)", func(f *simd.Func) {
		dst, x := f.Base("dst"), f.Base("x")
		f.Consume(f.Int("blocks"), 1, func() {
			scales, quads := f.Copy(x), f.Zero()
			f.AdvanceBy(x, stepBytes)
			f.AdvanceBy(quads, 8)
			f.Consume(quads, 1, func() {
				f.Prefetch(x.At(2048))
				f.Prefetch(x.At(2048 + 64))
				for at := 0; at < stepBytes; at += 4 * f.Lanes {
					quad, scale := f.Load(simd.Word, x.At(at)), f.Load(simd.Word, scales.At(at))
					for i := range 4 {
						top := f.ShiftLeft(quad, 24-8*i)
						normal := f.AddInt(f.And(f.ShiftRight(top, 4), f.Bits(127<<20)), f.Bits((127-7)<<23))
						magnitude := f.Min(normal, f.Sub(f.Add(normal, normal), f.Const(0x1p-6)))
						f.Store(simd.Word, dst.At(i*stepBytes+at), f.Mul(f.WithSignOf(magnitude, top), scale))
					}
				}
				f.AdvanceBy(x, stepBytes)
				f.AdvanceBy(dst, 4*stepBytes)
			})
		})
	})
}
