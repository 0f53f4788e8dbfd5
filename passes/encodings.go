package passes

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// encodingOf returns what a constant scale and an optional zero point say of a tensor of
// type t, or nil if no type can hold that. Several scales run along the axis.
func encodingOf(t ir.Type, scale, zero *ir.Value, axis, block int) *ir.Quant {
	if !t.DType.IsInteger() || t.DType.Size() > 4 || !scale.IsConst() || (zero != nil && !zero.IsConst()) {
		return nil
	}
	if zeros, known := zero.Ints(); known && !slices.ContainsFunc(zeros, func(z int) bool { return z != 0 }) {
		zero = nil
	}
	if s, single := scale.Float(); single {
		z, single := zero.Float()
		if !(s > 0) || math.IsInf(s, 0) || (zero != nil && !single) {
			return nil
		}
		return ir.PerTensor(float32(s), int32(z))
	}
	axis, err := ir.Axis(axis, t.Rank())
	if err != nil || (zero != nil && zero.Elements() != scale.Elements()) {
		return nil
	}
	shape := scale.Shape
	if block <= 0 {
		shape = ir.ShapeOf(scale.Elements())
	}
	t.Quant = &ir.Quant{Scale: recast(scale, ir.F32, shape), Zero: recast(zero, ir.I32, shape), Axis: axis, Block: max(block, 0)}
	if t.Check() != nil {
		return nil
	}
	return t.Quant
}

// recast returns a constant's real numbers under another type. It passes nil through.
func recast(v *ir.Value, d ir.DType, shape ir.Shape) *ir.Constant {
	if v == nil {
		return nil
	}
	t := ir.Type{DType: d, Shape: shape}
	if v.Equal(t) {
		return v.Const
	}
	return v.Converted(t).Const
}

// encoded returns a constant of integers as the numbers that they stand for under q.
func encoded(codes *ir.Value, q *ir.Quant) *ir.Value {
	t := codes.Type
	t.Quant = q
	return codes.Retyped(t)
}

// activationType returns the quantized type that a QuantizeLinear gives or a
// DequantizeLinear takes, if it is one that ops can compute in.
func activationType(n *ir.Node) (t ir.Type, ok bool) {
	if n == nil {
		return t, false
	}
	var reals *ir.Value
	switch n.Op.(type) {
	case op.QuantizeLinear:
		t, reals = n.Out[0].Type, n.In[0]
	case op.DequantizeLinear:
		t, reals = n.In[0].Type, n.Out[0]
	default:
		return t, false
	}
	if reals.Plain().DType != ir.F32 || n.In[1].DType != ir.F32 || n.In[1].Elements() != 1 ||
		t.Quant != nil || t.DType.Size() > 2 || n.In[0].IsConst() {
		return t, false
	}
	t.Quant = encodingOf(t, n.In[1], n.Operand(2), 0, 0)
	return t, t.Quant != nil
}

// quantized emits the conversion of x to t's encoding.
func quantized(b *rewrite.Builder, x *ir.Value, t ir.Type) *ir.Value {
	codes := b.Emit(op.Convert{}, x)
	codes.DType, codes.Quant = t.DType, t.Quant
	return codes
}

// roundTrip emits the rounding of x to t's encoding, and back to floats.
func roundTrip(b *rewrite.Builder, x *ir.Value, t ir.Type) *ir.Value {
	return b.Emit(op.Convert{}, quantized(b, x, t))
}

// codesOf returns the quantized value that v is converted from, or nil.
func codesOf(v *ir.Value) *ir.Value {
	if in := operandsOf(v, op.Convert{}); in != nil && in[0].Quant != nil {
		return in[0]
	}
	return nil
}

func sameEncoding(a, b ir.Type) bool { return a.DType == b.DType && a.Quant.Equal(b.Quant) }
