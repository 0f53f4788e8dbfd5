package sim

import (
	"math"

	"github.com/seam/seam/internal/formats/nibbles"
	"github.com/seam/seam/ir"
)

// The HTP's fp16 has IEEE's fields, but no infinity and no NaN: the top exponent
// holds one more binade of numbers, and results saturate at its end.
const (
	halfSign     = 0x8000
	largestHalf  = 0x7fff
	smallestStep = 0x1p-24
	// rebias turns a float32's exponent field into an fp16's.
	rebias = (127 - 15) << 23
)

func toHalf(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, size := uint16(bits>>16)&halfSign, bits&math.MaxInt32
	if size < rebias+1<<23 {
		return sign | uint16(math.RoundToEven(math.Abs(float64(x))/smallestStep))
	}
	size -= rebias
	return sign | uint16(min((size+0xfff+size>>13&1)>>13, largestHalf))
}

func fromHalf(h uint16) float32 {
	size := uint32(h &^ halfSign)
	x := math.Float32frombits(size<<13 + rebias)
	if size < 1<<10 {
		x = float32(size) * smallestStep
	}
	if h&halfSign != 0 {
		return -x
	}
	return x
}

// toHalves returns the bits of t's numbers in fp16, as a U16 tensor.
func toHalves(t *ir.Tensor) *ir.Tensor {
	if t.DType != ir.F32 {
		t = ir.FromFloats(ir.F32, t.Floats(), t.Shape...)
	}
	out := ir.NewTensor(ir.U16, t.Shape...)
	halves := ir.View[uint16](out)
	for i, x := range ir.View[float32](t) {
		halves[i] = toHalf(x)
	}
	return out
}

func fromHalves(t *ir.Tensor, to ir.DType) *ir.Tensor {
	out := ir.NewTensor(ir.F32, t.Shape...)
	numbers := ir.View[float32](out)
	for i, h := range ir.View[uint16](t) {
		numbers[i] = fromHalf(h)
	}
	if to != ir.F32 {
		return ir.FromFloats(to, out.Floats(), t.Shape...)
	}
	return out
}

// narrow converts floats to fp16, and 64-bit integers to 32 bits.
func narrow(t *ir.Tensor) *ir.Tensor {
	if t.DType.IsFloat() {
		return toHalves(t)
	}
	return withIntegers(t, ir.I32)
}

// widen undoes narrow.
func widen(t *ir.Tensor, to ir.DType) *ir.Tensor {
	if to.IsFloat() {
		return fromHalves(t, to)
	}
	return withIntegers(t, to)
}

func withIntegers(t *ir.Tensor, to ir.DType) *ir.Tensor {
	out := ir.NewTensor(to, t.Shape...)
	out.SetInts(t.Ints())
	return out
}

// fromNibbles spreads elements that lie two to a byte.
func fromNibbles(t *ir.Tensor) *ir.Tensor {
	return &ir.Tensor{DType: t.DType, Shape: t.Shape, Data: nibbles.Unpack(t.Data, t.Len(), !t.DType.IsUnsigned())}
}
