package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/seam/seam/backends/cpu/internal/qgemm/shape"
	"github.com/seam/seam/ir/layout"
)

// These functions are a small part of a product's time, so AVX2 versions serve every level.

// emitExpand writes the function that copies a packed panel to shape.Expanded(f).
func emitExpand(f layout.Format) string {
	name, to := "expand"+shape.Identifier(f.Name), shape.Expanded(f)
	TEXT(name, NOSPLIT, "func(dst, src *byte, spans int)")
	Pragma("noescape")
	r := &reader{machine: newMachine(avx2), format: f, block: Load(Param("src"), GP64())}
	dst, v := Load(Param("dst"), GP64()), r.vector()
	r.temp = r.vector()
	r.holdConstants()
	line := func(at int, load func(row int)) {
		for row := 0; row < layout.PanelRows; row += r.lanes {
			load(row)
			VMOVUPS(v, Mem{Base: dst, Disp: at + 4*row})
		}
	}
	r.spans(Load(Param("spans"), GP64()), func() {
		r.prefetch(PREFETCHT1, fromMemory)
		for group := range layout.BlockCols / f.Group {
			for which := range to.GroupBytes() / layout.LineBytes {
				line(group*to.GroupBytes()+which*layout.LineBytes, func(row int) { r.factor(v, which, group, row) })
			}
		}
		for quad := range layout.BlockCols / 4 {
			line(to.CodesAt()+quad*layout.LineBytes, func(row int) { r.codes(v, quad, row) })
		}
		ADDQ(U32(to.BlockBytes()), dst)
	})
	VZEROUPPER()
	RET()
	return name
}

// emitQuantize writes the function that turns blocks of activations into records.
func emitQuantize(group int) {
	TEXT(fmt.Sprintf("quantize%d", group), NOSPLIT, "func(dst *byte, src *float32, blocks, stride, zero int)")
	Pragma("noescape")
	dst, src := Load(Param("dst"), GP64()), Load(Param("src"), GP64())
	blocks, stride := Load(Param("blocks"), GP64()), Load(Param("stride"), GP64())
	x := []VecPhysical{Y0, Y1, Y2, Y3}
	peak, temp, scale, minusZero, order := Y4, Y5, Y6, Y7, Y8
	zero := Load(Param("zero"), GP64())
	NEGQ(zero)
	VMOVQ(zero, minusZero.AsX())
	indices := GP64()
	MOVQ(U64(0x0703060205010400), indices) // undoes the order in which packing leaves quads
	VMOVQ(indices, order.AsX())
	VPMOVZXBD(order.AsX(), order)
	top := inMemory(dwords(math.Float32bits(127)))

	Label("block")
	Comment("Magnitudes are compared as integers, so that a NaN wins and reaches the result.")
	VMOVUPS(inMemory(dwords(math.Float32bits(shape.MinPeak))), peak)
	for i, v := range x {
		VMOVUPS(Mem{Base: src, Disp: 32 * i}, v)
		VANDPS(inMemory(dwords(math.MaxInt32)), v, temp)
		VPMAXSD(temp, peak, peak)
	}
	reduce(VPMAXSD, peak, temp)
	VDIVSS(top, peak.AsX(), scale.AsX())
	VMOVSS(scale.AsX(), Mem{Base: dst, Disp: shape.ScaleAt})
	VMOVSS(top, temp.AsX())
	VDIVSS(peak.AsX(), temp.AsX(), temp.AsX())
	VBROADCASTSS(temp.AsX(), temp)
	for _, v := range x {
		VMULPS(temp, v, v)
		VCVTPS2DQ(v, v)
	}
	for g := range layout.BlockCols / group {
		sum, parts := peak, x[g*group/8:][:group/8]
		VPADDD(parts[0], parts[1], sum)
		for _, v := range parts[2:] {
			VPADDD(v, sum, sum)
		}
		reduce(VPADDD, sum, temp)
		VPMULLD(minusZero.AsX(), sum.AsX(), temp.AsX())
		VMOVD(temp.AsX(), Mem{Base: dst, Disp: shape.SeedAt(g)})
		VCVTDQ2PS(sum.AsX(), sum.AsX())
		VMULSS(scale.AsX(), sum.AsX(), sum.AsX())
		VMOVSS(sum.AsX(), Mem{Base: dst, Disp: shape.SumAt(g)})
	}
	VPACKSSDW(x[1], x[0], x[0])
	VPACKSSDW(x[3], x[2], x[2])
	VPACKSSWB(x[2], x[0], x[0])
	VPERMD(x[0], order, x[0])
	VMOVUPS(x[0], Mem{Base: dst})
	ADDQ(stride, dst)
	ADDQ(U32(4*layout.BlockCols), src)
	DECQ(blocks)
	JNZ(LabelRef("block"))
	VZEROUPPER()
	RET()
}

// reduce combines the eight lanes of v into its first.
func reduce(combine func(...Op), v, temp VecPhysical) {
	VEXTRACTI128(U8(1), v, temp.AsX())
	combine(temp.AsX(), v.AsX(), v.AsX())
	for _, shuffle := range []U8{0x4e, 0xb1} {
		VPSHUFD(shuffle, v.AsX(), temp.AsX())
		combine(temp.AsX(), v.AsX(), v.AsX())
	}
}
