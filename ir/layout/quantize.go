package layout

import (
	"fmt"
	"math"
	"slices"
)

// quantize rounds each group to the nearest codes of a grid that spans its values.
func (f *Format) quantize(rows, cols int, read func(r int, dst []float32)) ([]byte, error) {
	if f.Table != nil || f.SubScales != NoSubScales || f.Float8 || f.Name == Q2 {
		return nil, fmt.Errorf("layout %s only carries weights that are already quantized", f.Name)
	}
	values := make([]float32, ceilDiv(cols, BlockCols)*BlockCols)
	badRow := -1
	data, err := PackCodes(f.Name, rows, cols, func(r int, row *Row) {
		read(r, values[:cols])
		for g := range row.Scales {
			if !f.quantizeGroup(values[g*f.Group:][:f.Group], row, g) && badRow < 0 {
				badRow = r
			}
		}
	})
	if badRow >= 0 {
		return nil, fmt.Errorf("row %d holds a value that is not finite, or too large for layout %s", badRow, f.Name)
	}
	return data, err
}

// quantizeGroup reports whether the values fit the format.
func (f *Format) quantizeGroup(values []float32, row *Row, g int) bool {
	lowest, highest := slices.Min(values), slices.Max(values)
	top := float32(int(1)<<f.Bits - 1)
	zero := float32(f.Zero)
	var scale, offset float32
	switch {
	case f.Offsets:
		scale = f.Scale.round((highest - lowest) / top)
		offset = f.Scale.round(lowest + float32(zero*scale))
		row.Offsets[g] = offset
	case f.Bits == 8:
		scale = f.Scale.round(max(-lowest, highest) / (top - zero))
	case -lowest > highest: // with few bits, the largest value gets the one extra negative level
		scale = f.Scale.round(lowest / -zero)
	default:
		scale = f.Scale.round(highest / -zero)
	}
	row.Scales[g] = scale
	for i, v := range values {
		code := zero
		if scale != 0 {
			code += (v - offset) / scale
		}
		row.Codes[g*f.Group+i] = uint8(min(max(code+0.5, 0), top))
	}
	return math.Abs(float64(scale))+math.Abs(float64(offset)) <= math.MaxFloat32
}

// Affine is a matrix of unsigned codes whose values are (code - zero point) * scale, with one scale
// and zero point for each Group columns of a row: ONNX's MatMulNBits, GPTQ, per-channel weights.
type Affine struct {
	Rows, Cols int
	Bits       int // up to 8
	Group      int // a multiple of 16, or at least Cols
	// HalfScales promises that every scale is an fp16 number, which allows a smaller layout.
	HalfScales bool
	// Symmetric promises that every zero point is 1<<(Bits-1), which allows a smaller layout.
	Symmetric bool
}

// Layout returns the smallest layout that holds the matrix.
func (a Affine) Layout() (Name, error) {
	if a.Bits < 1 || a.Bits > 8 || a.Group < 1 || a.Group%16 != 0 && a.Group < a.Cols {
		return "", fmt.Errorf("no layout holds %d-bit weights in groups of %d: "+
			"use up to 8 bits and a multiple of 16", a.Bits, a.Group)
	}
	bits, group, scale := 8, 16, Float32
	if a.Bits <= 4 {
		bits = 4
	}
	if a.Group%32 == 0 || a.Group >= a.Cols {
		group = 32
	}
	if a.HalfScales && a.Symmetric && group == 32 {
		scale = Float16
	}
	i := slices.IndexFunc(formats, func(f Format) bool {
		return f == Format{Name: f.Name, Bits: bits, Zero: 1 << (bits - 1), Group: group, Scale: scale, Offsets: !a.Symmetric}
	})
	return formats[i].Name, nil
}

// Pack stores the matrix in its Layout. For each row in order, the callback writes Cols codes, and
// a scale and a zero point for each group. Zero points are ignored if the matrix is Symmetric.
func (a Affine) Pack(fill func(r int, codes []uint8, scales, zeroPoints []float32)) ([]byte, error) {
	name, err := a.Layout()
	if err != nil {
		return nil, err
	}
	f, _ := FormatOf(name)
	groups := ceilDiv(a.Cols, a.Group)
	scales, zeroPoints := make([]float32, groups), make([]float32, groups)
	shift := f.Zero - 1<<(a.Bits-1) // centres narrow codes in the layout's range
	return PackCodes(name, a.Rows, a.Cols, func(r int, row *Row) {
		fill(r, row.Codes[:a.Cols], scales, zeroPoints)
		for c := range row.Codes[:a.Cols] {
			row.Codes[c] += uint8(shift)
		}
		for g := range ceilDiv(a.Cols, f.Group) {
			source := g * f.Group / a.Group
			row.Scales[g] = scales[source]
			if f.Offsets {
				row.Offsets[g] = (float32(f.Zero-shift) - zeroPoints[source]) * scales[source]
			}
		}
	})
}
