package ir

import "math"

type number interface {
	float32 | float64 | int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Floats returns a copy of the stored elements as float64. It does not dequantize.
func (t *Tensor) Floats() []float64 {
	out := make([]float64, t.Len())
	readNumbers(out, t)
	return out
}

// Ints returns a copy of the stored elements as int64. U64 keeps its bits.
func (t *Tensor) Ints() []int64 {
	out := make([]int64, t.Len())
	readNumbers(out, t)
	return out
}

// SetFloats stores values. Floats round to nearest even, integers truncate and then wrap,
// and Bool is true for all but zero.
func (t *Tensor) SetFloats(values []float64) {
	switch d := t.DType; {
	case d == F32:
		convert(View[float32](t), values)
	case d == F64:
		copy(View[float64](t), values)
	case d == F8E8M0:
		apply(t.Data, values, encodeExponentOnly)
	case d == F16 || d == BF16:
		apply(View[uint16](t), values, minifloats[d].encode)
	case d.IsFloat():
		apply(t.Data, values, func(x float64) uint8 { return uint8(minifloats[d].encode(x)) })
	case d == Bool:
		apply(View[bool](t), values, func(x float64) bool { return x != 0 })
	default:
		whole := make([]int64, len(values))
		apply(whole, values, func(x float64) int64 { return truncate(x, d) })
		t.SetInts(whole)
	}
}

// truncate gives the same answer on every CPU, which Go's conversion does not when x is
// out of range.
func truncate(x float64, d DType) int64 {
	switch {
	case math.IsNaN(x):
		return 0
	case d == U64 && x >= 0x1p63 && x < 0x1p64:
		return int64(uint64(x))
	case x >= 0x1p63:
		return math.MaxInt64
	}
	return int64(max(x, -0x1p63))
}

// SetInts stores values. Integers wrap, and Bool is true for all but zero.
func (t *Tensor) SetInts(values []int64) {
	spare := 64 - t.DType.Bits()
	switch t.DType {
	case I64, U64:
		copy(View[int64](t), values)
	case I32, U32:
		convert(View[int32](t), values)
	case I16, U16:
		convert(View[int16](t), values)
	case I8, I4, I2:
		apply(View[int8](t), values, func(x int64) int8 { return int8(x << spare >> spare) })
	case U8, U4, U2:
		apply(t.Data, values, func(x int64) uint8 { return uint8(uint64(x) << spare >> spare) })
	default:
		numbers := make([]float64, len(values))
		convert(numbers, values)
		t.SetFloats(numbers)
	}
}

func readNumbers[T number](dst []T, t *Tensor) {
	switch d := t.DType; d {
	case F32:
		convert(dst, View[float32](t))
	case F64:
		convert(dst, View[float64](t))
	case I64:
		convert(dst, View[int64](t))
	case I32:
		convert(dst, View[int32](t))
	case I16:
		convert(dst, View[int16](t))
	case I8, I4, I2:
		convert(dst, View[int8](t))
	case U64:
		convert(dst, View[uint64](t))
	case U32:
		convert(dst, View[uint32](t))
	case U16:
		convert(dst, View[uint16](t))
	case U8, U4, U2, Bool:
		convert(dst, t.Data)
	case F16, BF16:
		apply(dst, View[uint16](t), func(code uint16) T { return T(minifloats[d].decode(code)) })
	case F8E8M0:
		apply(dst, t.Data, func(code uint8) T { return T(decodeExponentOnly(code)) })
	default:
		apply(dst, t.Data, func(code uint8) T { return T(minifloats[d].decode(uint16(code))) })
	}
}

func convert[To, From number](dst []To, src []From) {
	for i, x := range src {
		dst[i] = To(x)
	}
}

func apply[To, From any](dst []To, src []From, f func(From) To) {
	for i, x := range src {
		dst[i] = f(x)
	}
}
