package kernels

import (
	"fmt"
	"math"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

func (g *generator) weight(v *ir.Value, form string, d ir.DType, count int, convert func(*ir.Tensor) ([]byte, error)) *Buffer {
	key := WeightKey{v.Const, form}
	if g.weights[key] == nil {
		g.weights[key] = &Buffer{DType: d, Count: count, Weight: &Weight{Key: key, Load: func() ([]byte, error) {
			t, err := v.Const.Load()
			if err != nil {
				return nil, err
			}
			return convert(t)
		}}}
	}
	return g.weights[key]
}

// asStored gives the device a constant's own bytes.
func (g *generator) asStored(v *ir.Value, d ir.DType) *Buffer {
	return g.weight(v, "stored", d, v.Bytes()/d.Size(), func(t *ir.Tensor) ([]byte, error) { return t.Data, nil })
}

func (g *generator) asSingles(v *ir.Value) *Buffer {
	return g.weight(v, "f32", ir.F32, v.Elements(), func(t *ir.Tensor) ([]byte, error) {
		t, err := t.Plain()
		if err != nil {
			return nil, err
		}
		if t.DType == ir.F32 {
			return t.Data, nil
		}
		singles := ir.NewTensor(ir.F32, t.Len())
		if !ToSingles(ir.View[float32](singles), t) {
			return nil, fmt.Errorf("a constant holds an integer beyond %d", MaxInteger)
		}
		return singles.Data, nil
	})
}

// ToSingles converts a plain tensor to what kernels read, and reports whether its integers all fit.
func ToSingles(dst []float32, t *ir.Tensor) (fits bool) {
	fits = true
	set := func(i int, x float64) {
		dst[i], fits = float32(x), fits && (math.Abs(x) < MaxInteger || t.DType.IsFloat())
	}
	if t.DType == ir.I32 { // a step's inputs, which must not allocate
		for i, x := range ir.View[int32](t) {
			set(i, float64(x))
		}
		return fits
	}
	for i, x := range t.Floats() {
		set(i, x)
	}
	return fits
}

// table returns a buffer of numbers that the generator has worked out.
func (g *generator) table(numbers []float32) *Buffer {
	return g.asSingles(ir.Const(ir.FromSlice(numbers)))
}

// matrix is a weight in panels, as package layout defines them. Neighbouring work items then read
// neighbouring rows, so the CPU's layouts serve the GPU as they are.
type matrix struct {
	buffer *Buffer
	cols   int
	format *layout.Format // nil for fp16
}

// matrixOf returns a constant of two or more axes as a matrix. A filter's columns are in the order of ByTap.
func (g *generator) matrixOf(v *ir.Value) matrix {
	shape := shapeOf(v)
	rows, cols, taps := shape[0], ir.Count(shape[1:]), ir.Count(shape[2:])
	if f, blocks := layout.FormatOf(v.Layout); blocks && !f.Sparse && v.Quant == nil && len(shape) == 2 && cols%layout.BlockCols == 0 {
		return matrix{g.asStored(v, ir.U8), cols, &f}
	}
	if v.Layout == layout.ByTap(layout.F16x32, taps) && v.Quant == nil {
		return matrix{buffer: g.asStored(v, ir.F16), cols: cols}
	}
	return g.inPanels(v, "panels", rows, cols, taps, (*ir.Tensor).Rows)
}

func (g *generator) inPanels(v *ir.Value, form string, rows, cols, taps int, rowsOf func(*ir.Tensor) (func(int, []float32), error)) matrix {
	count := arith.CeilDiv(rows, layout.PanelRows) * layout.PanelRows * cols
	return matrix{cols: cols, buffer: g.weight(v, form, ir.F16, count, func(t *ir.Tensor) ([]byte, error) {
		read, err := rowsOf(t)
		if err != nil {
			return nil, err
		}
		var largest float32
		data, err := layout.Pack(layout.ByTap(layout.F16x32, taps), rows, cols, func(r int, dst []float32) {
			read(r, dst)
			for _, x := range dst {
				largest = max(largest, x, -x)
			}
		})
		if largest > ir.MaxHalf {
			return nil, fmt.Errorf("a weight of %g is beyond fp16", largest)
		}
		return data, err
	})}
}

// element reads one column of some rows, which lie in one panel.
func (m matrix) element(b *body, row, col index) number {
	if m.format != nil {
		at := b.coordinates(col, m.cols/layout.BlockCols, layout.BlockCols/4, 4)
		k := m.block(b, row, at[0])
		scale, offset := k.factors(b.coordinates(at[1], layout.BlockCols/m.format.Group, m.format.Group/4)[0])
		return k.weight(k.quad(at[1]), at[2], scale, offset)
	}
	panel, lane, _ := b.divide(row, layout.PanelRows)
	return b.load(m.buffer, panel.times(m.cols).plus(col).times(layout.PanelRows).plus(lane))
}
