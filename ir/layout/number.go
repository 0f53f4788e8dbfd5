package layout

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Number is the encoding of a stored floating-point number.
type Number uint8

// The encodings of elements, scales and offsets.
const (
	Float16 Number = iota
	BFloat16
	Float32
)

// Bytes returns the size of one number.
func (n Number) Bytes() int {
	if n == Float32 {
		return 4
	}
	return 2
}

// round returns the nearest number to v that n holds.
func (n Number) round(v float32) float32 {
	var b [4]byte
	n.store(b[:], v)
	return n.Load(b[:])
}

// Load decodes the number at the start of b.
func (n Number) Load(b []byte) float32 {
	switch n {
	case Float16:
		return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32()
	case BFloat16:
		return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16)
	default:
		return math.Float32frombits(binary.LittleEndian.Uint32(b))
	}
}

// e4m3NaN is the magnitude of the codes of E4M3 that are not a number.
const e4m3NaN = 127

// E4M3 returns the value of an 8-bit float with 4 bits of exponent and no infinities.
func E4M3(code uint8) float32 {
	if code&127 == e4m3NaN {
		return float32(math.NaN())
	}
	return math.Float32frombits(math.Float32bits(e4m3Magnitude(code)) | uint32(code>>7)<<31)
}

func e4m3Magnitude(code uint8) float32 {
	// The first binade is subnormal: it starts at 0, with the steps of the second.
	v := math.Float32frombits(uint32(code&127)<<20 + (127-7)<<23)
	return min(v, 2*v-0x1p-6)
}

func (n Number) store(b []byte, v float32) {
	switch bits := math.Float32bits(v); {
	case n == Float16:
		binary.LittleEndian.PutUint16(b, float16.Fromfloat32(v).Bits())
	case n == Float32:
		binary.LittleEndian.PutUint32(b, bits)
	case math.IsNaN(float64(v)): // rounding could carry a NaN into infinity
		binary.LittleEndian.PutUint16(b, uint16(bits>>16)|0x40)
	default:
		binary.LittleEndian.PutUint16(b, uint16((bits+0x7fff+bits>>16&1)>>16))
	}
}
