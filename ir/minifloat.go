package ir

import "math"

// minifloat describes a signed floating-point format narrower than float32.
type minifloat struct {
	exponentBits, mantissaBits, bias int
	specials                         specials
}

// specials says which codes of a format are not ordinary numbers.
type specials uint8

const (
	ieeeSpecials    specials = iota // the top exponent holds the infinities and NaNs
	topCodeNaN                      // no infinity; the code of all ones is NaN
	negativeZeroNaN                 // no infinity and no -0, whose code is NaN
	noSpecials
)

var minifloats = [...]minifloat{
	F16:        {5, 10, 15, ieeeSpecials},
	BF16:       {8, 7, 127, ieeeSpecials},
	F8E4M3FN:   {4, 3, 7, topCodeNaN},
	F8E4M3FNUZ: {4, 3, 8, negativeZeroNaN},
	F8E5M2:     {5, 2, 15, ieeeSpecials},
	F8E5M2FNUZ: {5, 2, 16, negativeZeroNaN},
	F4E2M1:     {2, 1, 1, noSpecials},
}

func (f minifloat) signBit() uint16 { return 1 << (f.exponentBits + f.mantissaBits) }

func (f minifloat) largestCode() uint16 {
	switch f.specials {
	case ieeeSpecials:
		return f.signBit() - 1<<f.mantissaBits - 1
	case topCodeNaN:
		return f.signBit() - 2
	}
	return f.signBit() - 1
}

func (f minifloat) largest() float64 { return f.decode(f.largestCode()) }

func (f minifloat) decode(code uint16) float64 {
	magnitude := code & (f.signBit() - 1)
	exponent, mantissa := int(magnitude>>f.mantissaBits), magnitude&(1<<f.mantissaBits-1)
	var x float64
	switch {
	case f.specials == negativeZeroNaN && code == f.signBit():
		return math.NaN()
	case f.specials == ieeeSpecials && magnitude == f.largestCode()+1:
		x = math.Inf(1)
	case magnitude > f.largestCode():
		return math.NaN()
	case exponent == 0:
		x = float64(mantissa) * powerOfTwo(1-f.bias-f.mantissaBits)
	default:
		x = float64(mantissa|1<<f.mantissaBits) * powerOfTwo(exponent-f.bias-f.mantissaBits)
	}
	if code&f.signBit() != 0 {
		return -x
	}
	return x
}

// encode rounds to nearest, ties to even. Overflow gives infinity where the format has
// it, else NaN, else the largest value.
func (f minifloat) encode(x float64) uint16 {
	var sign uint16
	if math.Signbit(x) {
		sign = f.signBit()
	}
	if math.IsNaN(x) {
		return f.nanCode(sign)
	}
	// The clamp keeps the arithmetic below finite, and still overflows every format.
	magnitude := min(math.Abs(x), 0x1p200)
	exponent := max(int(math.Float64bits(magnitude)>>52)-1023, 1-f.bias)
	steps := math.RoundToEven(magnitude * powerOfTwo(f.mantissaBits-exponent))
	code := (exponent+f.bias-1)<<f.mantissaBits + int(steps)
	switch {
	case code == 0 && f.specials == negativeZeroNaN:
		return 0
	case code <= int(f.largestCode()):
		return sign | uint16(code)
	case f.specials == ieeeSpecials:
		return sign | (f.largestCode() + 1)
	case f.specials == noSpecials:
		return sign | f.largestCode()
	}
	return f.nanCode(sign)
}

func (f minifloat) nanCode(sign uint16) uint16 {
	switch f.specials {
	case ieeeSpecials:
		return sign | (f.largestCode() + 1) | 1<<(f.mantissaBits-1)
	case topCodeNaN:
		return sign | (f.signBit() - 1)
	}
	return f.signBit()
}

func powerOfTwo(n int) float64 { return math.Float64frombits(uint64(n+1023) << 52) }

// F8E8M0 is a bare exponent: no sign, no zero, and one NaN.
const exponentOnlyNaN = 0xff

func decodeExponentOnly(code uint8) float64 {
	if code == exponentOnlyNaN {
		return math.NaN()
	}
	return powerOfTwo(int(code) - 127)
}

// encodeExponentOnly rounds the magnitude up to a power of two, and saturates.
func encodeExponentOnly(x float64) uint8 {
	if math.IsNaN(x) {
		return exponentOnlyNaN
	}
	return uint8(min(max(math.Ceil(math.Log2(math.Abs(x)))+127, 0), exponentOnlyNaN-1))
}
