package vec

import (
	"math"

	"github.com/x448/float16"
)

// Kind is a way to store a number in fewer than 32 bits.
type Kind uint8

// The kinds.
const (
	F16 Kind = iota
	BF16
	U16
	I16
	U8
	I8
	kindCount
)

// Bytes returns the size of one element.
func (k Kind) Bytes() int {
	if k >= U8 {
		return 1
	}
	return 2
}

// Lowest returns the least value of an integer kind.
func (k Kind) Lowest() int32 { return [kindCount]int32{I16: math.MinInt16, I8: math.MinInt8}[k] }

// Encoding says what stored elements stand for: an integer q for (q - Zero) * Scale, a float for itself.
type Encoding struct {
	Kind  Kind
	Scale float32
	Zero  int32
}

// Steps returns the range of an integer encoding, in steps from its zero point, within which the
// results of an activation lie. It heeds only Clip.
func (e Encoding) Steps(a Activation) (low, high float32) {
	low = float32(e.Kind.Lowest() - e.Zero)
	high = low + float32(int32(1)<<(8*e.Kind.Bytes())-1)
	if a.Function == Clip {
		from, to := min(a.Alpha, a.Beta)/e.Scale, a.Beta/e.Scale
		return min(max(min(from, to), low), high), min(max(from, to, low), high)
	}
	return low, high
}

// AddCodes writes the sum of two slices of integers of one kind, rounded as by Requantize.
func (k *Kernels) AddCodes(to, ofA, ofB Encoding, dst, a, b []byte) {
	low, high := to.Steps(Activation{})
	k.addCodes[to.Kind](dst, a[:len(dst):len(a)], b[:len(dst):len(b)], len(dst)/to.Kind.Bytes(),
		ofA.Scale/to.Scale, ofB.Scale/to.Scale, float32(ofA.Zero), float32(ofB.Zero), float32(to.Zero), low, high)
}

// Widen decodes a block of x.
func (k *Kernels) Widen(e Encoding, dst []float32, x []byte, b Block) {
	b.check(len(dst), len(x)/e.Kind.Bytes())
	k.widen[e.Kind](dst, x, b.N, b.Rows, b.DstStride, b.XStride, e.Scale, float32(e.Zero))
}

// Narrow encodes a block of x, rounding ties to even. Integers saturate, and NaN is their zero point.
func (k *Kernels) Narrow(e Encoding, dst []byte, x []float32, b Block) {
	b.check(len(dst)/e.Kind.Bytes(), len(x))
	k.narrow[e.Kind](dst, x, b.N, b.Rows, b.DstStride, b.XStride, e.Scale, float32(e.Zero))
}

// Requantize is Narrow to integers, for numbers that carry rounding errors already. It multiplies where
// Narrow divides, which is faster but may settle a near tie the other way. NaN gives any code.
func (k *Kernels) Requantize(e Encoding, dst []byte, x []float32, b Block) {
	b.check(len(dst)/e.Kind.Bytes(), len(x))
	k.requantize[e.Kind](dst, x, b.N, b.Rows, b.DstStride, b.XStride, 1/e.Scale, float32(e.Zero))
}

// Recode stores a block of integers, less offset, in a kind that is no narrower and not U16.
// The results must fit.
func (k *Kernels) Recode(to, from Kind, dst, x []byte, b Block, offset int32) {
	b.check(len(dst)/to.Bytes(), len(x)/from.Bytes())
	k.recode[to][from](dst, x, b.N, b.Rows, b.DstStride, b.XStride, float32(offset))
}

func toBF16(x float32) uint16 {
	if math.IsNaN(float64(x)) {
		return 0x7fc0
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

func (k *Kernels) setPortableConversions() {
	k.setPortableHalf(F16, func(h uint16) float32 { return float16.Frombits(h).Float32() },
		func(x float32) uint16 { return float16.Fromfloat32(x).Bits() })
	k.setPortableHalf(BF16, func(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }, toBF16)
	setPortableInteger[uint16](k, U16)
	setPortableInteger[int16](k, I16)
	setPortableInteger[uint8](k, U8)
	setPortableInteger[int8](k, I8)
}

func (k *Kernels) setPortableHalf(kind Kind, decode func(uint16) float32, encode func(float32) uint16) {
	k.widen[kind] = func(dst []float32, x []byte, n, rows, dstStride, xStride int, _, _ float32) {
		mapBlock(dst, As[uint16](x), Block{n, rows, dstStride, xStride}, decode)
	}
	k.narrow[kind] = func(dst []byte, x []float32, n, rows, dstStride, xStride int, _, _ float32) {
		mapBlock(As[uint16](dst), x, Block{n, rows, dstStride, xStride}, encode)
	}
}

type integer interface {
	uint16 | int16 | uint8 | int8
}

func setPortableInteger[T integer](k *Kernels, kind Kind) {
	low := float64(kind.Lowest())
	high := low + math.Ldexp(1, 8*kind.Bytes()) - 1
	round := func(x, zero float32) T {
		if math.IsNaN(float64(x)) {
			return T(zero)
		}
		return T(min(max(math.RoundToEven(float64(x))+float64(zero), low), high))
	}
	k.widen[kind] = func(dst []float32, x []byte, n, rows, dstStride, xStride int, scale, zero float32) {
		mapBlock(dst, As[T](x), Block{n, rows, dstStride, xStride}, func(q T) float32 { return (float32(q) - zero) * scale })
	}
	k.narrow[kind] = func(dst []byte, x []float32, n, rows, dstStride, xStride int, scale, zero float32) {
		mapBlock(As[T](dst), x, Block{n, rows, dstStride, xStride}, func(v float32) T { return round(v/scale, zero) })
	}
	k.requantize[kind] = func(dst []byte, x []float32, n, rows, dstStride, xStride int, scale, zero float32) {
		mapBlock(As[T](dst), x, Block{n, rows, dstStride, xStride}, func(v float32) T { return round(v*scale, zero) })
	}
	k.addCodes[kind] = func(dst, a, b []byte, n int, aScale, bScale, aZero, bZero, zero, _, _ float32) {
		sums, x, y := As[T](dst), As[T](a), As[T](b)
		for i := range n {
			sums[i] = round((float32(x[i])-aZero)*aScale+(float32(y[i])-bZero)*bScale, zero)
		}
	}
	k.recode[I16][kind], k.recode[U8][kind], k.recode[I8][kind] = recodePortable[int16, T], recodePortable[uint8, T], recodePortable[int8, T]
}

func recodePortable[To, From integer](dst, x []byte, n, rows, dstStride, xStride int, offset float32) {
	mapBlock(As[To](dst), As[From](x), Block{n, rows, dstStride, xStride}, func(q From) To { return To(int32(q) - int32(offset)) })
}
