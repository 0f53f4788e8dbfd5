// Package layout defines how a weight matrix of rows (outputs) and columns (inputs) is stored. It may change
// in any release.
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

// known reports whether n names a layout.
func known(n Name) bool {
	n, _ = n.Taps()
	_, isFloat := floatLayouts[n]
	_, isBlock := FormatOf(n)
	_, isTwin := FormatOfRows(n)
	return isFloat || isBlock || isTwin || n.IntegerBits() > 0
}

// Size returns the bytes that a matrix takes in layout n.
func Size(n Name, rows, cols int) (int, error) {
	if !known(n) {
		return 0, fmt.Errorf("unknown weight layout %q", n)
	}
	const maxElements = math.MaxInt / 8
	if rows < 0 || cols < 0 || (float64(rows)+PanelRows)*(float64(cols)+SuperCols) > maxElements {
		return 0, fmt.Errorf("a matrix cannot have %d rows and %d columns", rows, cols)
	}
	n, taps := n.Taps()
	if cols%taps != 0 {
		return 0, fmt.Errorf("%d columns are not a whole number of windows of %d taps", cols, taps)
	}
	if f, ok := FormatOf(n); ok {
		return ceilDiv(rows, PanelRows) * f.PanelBytes(cols), nil
	}
	if f, ok := FormatOfRows(n); ok {
		return ggufBlocks[f.Name].size(rows, cols)
	}
	if l, ok := integerLayouts[n]; ok {
		return ceilDiv(rows, PanelRows) * l.panelBytes(cols), nil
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
	n, taps := n.Taps()
	if f, ok := FormatOfRows(n); ok {
		f.unpackBlocks(data, row, dst[:cols])
		return
	}
	if l, ok := integerLayouts[n]; ok {
		read(l, dst[:cols], data, row, taps)
		return
	}
	f := floatLayouts[n]
	at, stride := f.locate(cols, row)
	for tap := range taps {
		for c := tap; c < cols; c += taps {
			dst[c] = f.number.Load(data[at:])
			at += stride
		}
	}
}

// Pack stores the matrix whose rows the callback writes, in order, rounding each value to the
// nearest that the layout holds. It takes every layout but those that only carry weights that were
// quantized elsewhere: see PackCodes for those with a Table, SubScales or Float8, and Interleave for integers.
func Pack(n Name, rows, cols int, row func(r int, dst []float32)) ([]byte, error) {
	size, err := Size(n, rows, cols)
	if err != nil {
		return nil, err
	}
	if f, ok := FormatOf(n); ok {
		return f.quantize(rows, cols, row)
	}
	if _, isTwin := FormatOfRows(n); isTwin || n.IntegerBits() > 0 {
		return nil, fmt.Errorf("layout %s holds only weights that are already quantized", n)
	}
	n, taps := n.Taps()
	f := floatLayouts[n]
	data, values := make([]byte, size), make([]float32, cols)
	for r := range rows {
		row(r, values)
		at, stride := f.locate(cols, r)
		for tap := range taps {
			for c := tap; c < cols; c += taps {
				f.number.store(data[at:], values[c])
				at += stride
			}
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
