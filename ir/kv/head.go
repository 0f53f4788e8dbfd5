package kv

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Head is one head's part of a page. It starts with the values, [PageSize][Dim], and has the keys
// as [Dim][PageSize], so that both of attention's products run along vector lanes.
//
// The integer formats hold signed codes times fp16 scales; I8 and I4, of vectors that went through Rotate. In
// I4 the two matrices share their bytes, values in the low halves, and keys are stored less a centre.
type Head struct {
	Format Format
	Dim    int
	Data   []byte
}

// Fields are the offsets of the parts of a Head. All but the keys are fp16.
type Fields struct {
	Keys        int
	Centre      int // [Dim]
	ValueScales int // [PageSize]
	KeyScales   int // [groups][PageSize]
	End         int
}

// MaxHalf is the largest fp16 number. Larger ones are stored as it.
const MaxHalf = 65504

// Fields returns the offsets within a head of the given size.
func (f Format) Fields(dim int) Fields {
	matrix := dim * PageSize * f.ElementBytes()
	at := Fields{Keys: matrix, Centre: 2 * matrix, ValueScales: 2 * matrix, End: 2 * matrix}
	if f == I4 {
		at = Fields{Centre: matrix, ValueScales: matrix + 2*dim}
	}
	if f.Quantized() {
		at.KeyScales = at.ValueScales + 2*PageSize
		at.End = at.KeyScales + 2*PageSize*((dim+f.KeyGroup(dim)-1)/f.KeyGroup(dim))
	}
	return at
}

// HeadBytes returns the size of a Head.
func (f Format) HeadBytes(dim int) int { return f.Fields(dim).End }

// Quantized reports whether f holds integers.
func (f Format) Quantized() bool { return f.Rotated() || f == Codes }

// Rotated reports whether f holds vectors that went through Rotate.
func (f Format) Rotated() bool { return f == I8 || f == I4 }

// ElementBytes returns the distance between neighbouring elements of the keys, or of the values.
func (f Format) ElementBytes() int { return [...]int{F16: 2, I8: 1, I4: 1, F32: 4, Codes: 1}[f] }

// KeyGroup returns the number of a key's elements that share a scale.
func (f Format) KeyGroup(dim int) int {
	if f == I4 {
		return 16
	}
	return max(dim, 1)
}

func (h Head) store(slot int, k, v []float32) {
	if h.Format.Quantized() {
		h.quantize(slot, k, v)
		return
	}
	for d := range h.Dim {
		h.putFloat(slot*h.Dim+d, v[d])
		h.putFloat((h.Dim+d)*PageSize+slot, k[d])
	}
}

func (h Head) putFloat(i int, v float32) {
	if h.Format == F32 {
		binary.LittleEndian.PutUint32(h.Data[4*i:], math.Float32bits(v))
	} else {
		h.putHalf(2*i, v)
	}
}

func (h Head) float(i int) float32 {
	if h.Format == F32 {
		return math.Float32frombits(binary.LittleEndian.Uint32(h.Data[4*i:]))
	}
	return h.half(2 * i)
}

func (h Head) putHalf(at int, v float32) {
	binary.LittleEndian.PutUint16(h.Data[at:], float16.Fromfloat32(min(max(v, -MaxHalf), MaxHalf)).Bits())
}

func (h Head) half(at int) float32 {
	return float16.Frombits(binary.LittleEndian.Uint16(h.Data[at:])).Float32()
}

// Key reads a slot's key as the head holds it: rotated, if the format is.
func (h Head) Key(slot int, k []float32) {
	if h.Format.Quantized() {
		h.dequantizeKey(slot, k)
		return
	}
	for d := range k {
		k[d] = h.float((h.Dim+d)*PageSize + slot)
	}
}

// Value is Key for a slot's value.
func (h Head) Value(slot int, v []float32) {
	if h.Format.Quantized() {
		h.dequantizeValue(slot, v)
		return
	}
	for d := range v {
		v[d] = h.float(slot*h.Dim + d)
	}
}

// Load reads a slot's key and value as they were given.
func (h Head) Load(slot int, k, v []float32) {
	h.Key(slot, k)
	h.Value(slot, v)
	h.turn(k)
	h.turn(v)
}

// turn applies the format's rotation, if it has one, or undoes it.
func (h Head) turn(x []float32) {
	if h.Format.Rotated() {
		Rotate(x)
	}
}

// Scale returns the scale at an offset that Fields gives.
func (h Head) Scale(at int) float32 { return h.half(at) }

// FitCodes stores at an offset the scale of Codes for a vector with those extremes, and returns it.
func (h Head) FitCodes(at int, lowest, highest float32) float32 {
	h.putHalf(at, max(highest/math.MaxInt8, lowest/math.MinInt8, 0))
	return h.half(at)
}
