package ir

import (
	"fmt"
	"math"

	"github.com/seam/seam/ir/kv"
)

// DType is the type of a tensor's elements. Files store it by name, never by number.
type DType uint8

// The element types. Those narrower than a byte still take one byte an element, signed
// ones sign-extended; only a layout packs them.
const (
	Invalid DType = iota
	F32
	F64
	F16
	BF16
	F8E4M3FN
	F8E4M3FNUZ
	F8E5M2
	F8E5M2FNUZ
	F8E8M0
	F4E2M1
	I64
	I32
	I16
	I8
	I4
	I2
	U64
	U32
	U16
	U8
	U4
	U2
	Bool
)

var dtypes = [...]struct {
	name string
	bits int
}{
	Invalid: {"invalid", 8},
	F32:     {"f32", 32}, F64: {"f64", 64}, F16: {"f16", 16}, BF16: {"bf16", 16},
	F8E4M3FN: {"f8e4m3fn", 8}, F8E4M3FNUZ: {"f8e4m3fnuz", 8},
	F8E5M2: {"f8e5m2", 8}, F8E5M2FNUZ: {"f8e5m2fnuz", 8},
	F8E8M0: {"f8e8m0", 8}, F4E2M1: {"f4e2m1", 4},
	I64: {"i64", 64}, I32: {"i32", 32}, I16: {"i16", 16}, I8: {"i8", 8}, I4: {"i4", 4}, I2: {"i2", 2},
	U64: {"u64", 64}, U32: {"u32", 32}, U16: {"u16", 16}, U8: {"u8", 8}, U4: {"u4", 4}, U2: {"u2", 2},
	Bool: {"bool", 8},
}

func (d DType) String() string { return dtypes[d].name }

// MarshalText returns the type's name.
func (d DType) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (d *DType) UnmarshalText(name []byte) error {
	for i, known := range dtypes {
		if known.name == string(name) {
			*d = DType(i)
			return nil
		}
	}
	return fmt.Errorf("unknown element type %q", name)
}

// Bits is the width of the number format.
func (d DType) Bits() int { return dtypes[d].bits }

// Size is the number of bytes that one element takes in a tensor without a layout.
func (d DType) Size() int { return (d.Bits() + 7) / 8 }

// IsFloat reports whether d is a floating-point format of any width.
func (d DType) IsFloat() bool { return d >= F32 && d <= F4E2M1 }

// IsInteger reports whether d is a signed or unsigned integer. Bool is not one.
func (d DType) IsInteger() bool { return d >= I64 && d <= U2 }

// IsUnsigned reports whether d is an unsigned integer.
func (d DType) IsUnsigned() bool { return d >= U64 && d <= U2 }

// Range returns the least and the greatest finite value of d.
func (d DType) Range() (lo, hi float64) {
	switch {
	case d == F64:
		return -math.MaxFloat64, math.MaxFloat64
	case d == F32:
		return -math.MaxFloat32, math.MaxFloat32
	case d == F8E8M0:
		return 0x1p-127, 0x1p127
	case d.IsFloat():
		largest := minifloats[d].largest()
		return -largest, largest
	case d.IsUnsigned():
		return 0, math.Ldexp(1, d.Bits()) - 1
	case d.IsInteger():
		half := math.Ldexp(1, d.Bits()-1)
		return -half, half - 1
	}
	return 0, 1
}

// The largest number of fp16, and the least that has all its digits.
const (
	MaxHalf         = kv.MaxHalf
	LeastNormalHalf = 0x1p-14
)
