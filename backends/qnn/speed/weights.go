package speed

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// layer is a Conv or a Linear whose constants can be rearranged without rounding them again.
type layer struct {
	x, weight, bias, out *ir.Value
}

func layerOf(n *ir.Node) (l layer, ok bool) {
	if n == nil {
		return l, false
	}
	switch n.Op.(type) {
	case op.Conv, op.Linear:
		l = layer{n.In[0], n.In[1], n.Operand(2), n.Out[0]}
		return l, !l.x.IsConst() && byRows(l.weight) && (l.bias == nil || byRows(l.bias))
	}
	return l, false
}

// byRows holds for a constant in which any scale serves whole rows.
func byRows(v *ir.Value) bool {
	if q := v.Quant; q != nil {
		return v.IsConst() && q.Block == 0 && q.Steps == nil && (q.Axis == 0 || q.Scale.Type.Rank() == 0)
	}
	_, blocked := layout.FormatOf(v.Layout)
	return v.IsConst() && !blocked
}

// convolution is a layer that is a Conv.
type convolution struct {
	layer
	op.Conv
	window op.Geometry
}

// convolutionOf returns n if it is a Conv over that many axes.
func convolutionOf(n *ir.Node, axes int) (c convolution, ok bool) {
	if c.layer, ok = layerOf(n); ok {
		c.Conv, ok = n.Op.(op.Conv)
	}
	if !ok || c.x.Rank() != 2+axes {
		return c, false
	}
	var err error
	c.window, err = c.Geometry(sizes(c.x), sizes(c.weight))
	c.Groups = max(c.Groups, 1)
	return c, err == nil
}

func same(i int) int { return i }

// rearranged returns a constant of another shape, or nil for nil. Its row r has the numbers and the
// scale of v's row(r): at position j the one at column(r, j), or a zero where that is negative.
func rearranged(v *ir.Value, shape []int, row func(r int) int, column func(r, j int) int) *ir.Value {
	if v == nil {
		return nil
	}
	source, t := v.Const.RowMajorIntegers(), ir.TypeOf(v.DType, shape...)
	var zeros *ir.Constant
	if v.Quant != nil {
		zeros, t.Quant = v.Quant.Zero, &ir.Quant{Scale: ofRows(v.Quant.Scale, shape[0], row), Zero: ofRows(v.Quant.Zero, shape[0], row)}
	}
	return ir.ConstValue(v.Name, ir.Derive(t, func(in []*ir.Tensor) (_ *ir.Tensor, err error) {
		from, out := in[0], ir.NewTensor(t.DType, shape...)
		if from.Layout != "" {
			if from, err = from.Plain(); err != nil {
				return nil, err
			}
		}
		size, width, fromWidth := t.DType.Size(), ir.Count(shape[1:]), ir.Count(from.Shape[1:])
		zero := ir.NewTensor(t.DType, 1)
		if in[1] != nil {
			zero = ir.FromFloats(t.DType, in[1].Floats(), in[1].Len())
		}
		for r := range shape[0] {
			old, fill := from.Data[row(r)*fromWidth*size:], zero.Data[row(r)%zero.Len()*size:]
			for j := range width {
				if to, at := out.Data[(r*width+j)*size:][:size], column(r, j); at >= 0 {
					copy(to, old[at*size:])
				} else {
					copy(to, fill)
				}
			}
		}
		return out, nil
	}, source, zeros))
}

// ofRows returns the scales or zero points of count rows. One for the whole tensor stays.
func ofRows(c *ir.Constant, count int, row func(int) int) *ir.Constant {
	if c == nil || c.Type.Rank() == 0 {
		return c
	}
	return withRows(ir.ConstValue("", c), count, row).Const
}

// withRows returns count of v's rows, or nil for nil.
func withRows(v *ir.Value, count int, row func(int) int) *ir.Value {
	if v == nil {
		return nil
	}
	return rearranged(v, append([]int{count}, sizes(v)[1:]...), row, func(_, j int) int { return j })
}

// scaled returns v times a positive factor, or nil for nil. Integers stay, under new scales.
func scaled(v *ir.Value, factor float32) *ir.Value {
	if v == nil {
		return nil
	}
	if v.Quant != nil {
		codes, q := v.Const.RowMajorIntegers(), *v.Quant
		t := codes.Type
		q.Scale, t.Quant = scaled(ir.ConstValue("", q.Scale), factor).Const, &q
		return ir.ConstValue(v.Name, codes).Retyped(t)
	}
	return ir.ConstValue(v.Name, ir.Derive(v.Plain(), func(in []*ir.Tensor) (*ir.Tensor, error) {
		plain, err := in[0].Plain()
		if err != nil {
			return nil, err
		}
		values := plain.Floats()
		for i := range values {
			values[i] *= float64(factor)
		}
		return ir.FromFloats(plain.DType, values, plain.Shape...), nil
	}, v.Const))
}

// where returns a constant for an operand beside like, which holds x where is says so and else 0.
func where(like *ir.Value, x float64, is func(i int) bool, shape ...int) *ir.Value {
	return decompose.Computed(like, func(i int) float64 {
		if is(i) {
			return x
		}
		return 0
	}, shape...)
}

// bytesOf is where for a quantized weight. Its code is a power of two, so that a product by ones has an exact gain.
func bytesOf(x float32, is func(i int) bool, shape ...int) *ir.Value {
	const code = 64
	codes := where(&ir.Value{Type: ir.TypeOf(ir.I8)}, code, is, shape...)
	t := codes.Type
	t.Quant = ir.PerTensor(x/code, 0)
	return codes.Retyped(t)
}
