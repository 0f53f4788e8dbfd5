// Package layout defines how a weight matrix of rows (outputs) and columns (inputs) is stored.
//
// A layout is the same on every instruction set, so kernels read it in place from a mapped
// artifact. All but the row-major ones interleave PanelRows rows into a panel: one vector lane
// then belongs to one row, and no kernel needs a horizontal sum. The last panel is padded with
// zeros. Numbers are little-endian.
package layout

import (
	"fmt"
	"math"
)

// PanelRows is the number of rows in a panel.
const PanelRows = 32

// Name identifies a layout in types and artifacts.
type Name string

// Layouts of floating-point elements. A panel is [cols][PanelRows].
const (
	F16     Name = "f16"  // row-major
	BF16    Name = "bf16" // row-major
	F32x32  Name = "f32x32"
	F16x32  Name = "f16x32"
	BF16x32 Name = "bf16x32"
)

type floatLayout struct {
	number    Number
	panelRows int
}

var floatLayouts = map[Name]floatLayout{
	F16:     {Float16, 1},
	BF16:    {BFloat16, 1},
	F32x32:  {Float32, PanelRows},
	F16x32:  {Float16, PanelRows},
	BF16x32: {BFloat16, PanelRows},
}

// Known reports whether n names a layout.
func Known(n Name) bool {
	_, isFloat := floatLayouts[n]
	_, isBlock := FormatOf(n)
	return isFloat || isBlock
}

// Size returns the bytes that a matrix takes in layout n.
func Size(n Name, rows, cols int) (int, error) {
	if !Known(n) {
		return 0, fmt.Errorf("unknown weight layout %q", n)
	}
	const maxElements = math.MaxInt / 8
	if rows < 0 || cols < 0 || (float64(rows)+PanelRows)*(float64(cols)+SuperCols) > maxElements {
		return 0, fmt.Errorf("a matrix cannot have %d rows and %d columns", rows, cols)
	}
	if f, ok := FormatOf(n); ok {
		return ceilDiv(rows, PanelRows) * f.PanelBytes(cols), nil
	}
	f := floatLayouts[n]
	return ceilDiv(rows, f.panelRows) * f.panelRows * cols * f.number.Bytes(), nil
}

// UnpackRow writes one row's values to dst[:cols]. data must have the length that Size gives.
func UnpackRow(n Name, data []byte, rows, cols, row int, dst []float32) {
	if row < 0 || row >= rows {
		panic(fmt.Sprintf("layout: row %d of %d", row, rows))
	}
	if f, ok := FormatOf(n); ok {
		f.unpackRow(data, row, dst[:cols])
		return
	}
	f := floatLayouts[n]
	first, stride := f.locate(cols, row)
	for c := range dst[:cols] {
		dst[c] = f.number.Load(data[first+c*stride:])
	}
}

// Pack stores the matrix whose rows the callback writes, in order, rounding each value to the
// nearest that the layout holds. It takes every layout but those with a Table or SubScales, which
// only carry weights that were quantized elsewhere: see PackCodes.
func Pack(n Name, rows, cols int, row func(r int, dst []float32)) ([]byte, error) {
	size, err := Size(n, rows, cols)
	if err != nil {
		return nil, err
	}
	if f, ok := FormatOf(n); ok {
		return f.quantize(rows, cols, row)
	}
	f := floatLayouts[n]
	data, values := make([]byte, size), make([]float32, cols)
	for r := range rows {
		row(r, values)
		first, stride := f.locate(cols, r)
		for c, v := range values {
			f.number.store(data[first+c*stride:], v)
		}
	}
	return data, nil
}

// locate returns the offset of a row's first element and the distance to its next.
func (f floatLayout) locate(cols, row int) (first, stride int) {
	width := f.number.Bytes()
	stride = f.panelRows * width
	return row/f.panelRows*cols*stride + row%f.panelRows*width, stride
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
