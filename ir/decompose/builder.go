package decompose

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Sizes returns v's lengths, -1 for those not known.
func Sizes(v *ir.Value) []int {
	sizes, _ := v.Sizes()
	return sizes
}

// Number returns a scalar constant that can be an operand beside like.
func Number(like *ir.Value, x float64) *ir.Value { return Table(like, []float64{x}) }

// Exact returns a positive scalar constant, quantized to the width of like without loss.
func Exact(like *ir.Value, x float64) *ir.Value {
	_, highest := like.DType.Range()
	code := ir.FromFloats(like.DType, []float64{highest})
	code.Quant = ir.PerTensor(float32(x/highest), 0)
	return ir.Const(code)
}

// Unsigned stands for the storage that holds v's numbers as unsigned codes. It is nil unless v has
// signed codes of 8 or 16 bits, under one scale.
func Unsigned(v *ir.Value) *ir.Value {
	scale, zero, perTensor := v.Quant.Scalar()
	d, signed := map[ir.DType]ir.DType{ir.I8: ir.U8, ir.I16: ir.U16}[v.DType]
	if !perTensor || !signed {
		return nil
	}
	lowest, _ := v.DType.Range()
	return &ir.Value{Type: ir.Type{DType: d, Shape: v.Shape, Quant: ir.PerTensor(scale, zero-int32(lowest))}}
}

// Table returns a constant of the given shape that can be an operand beside like.
func Table(like *ir.Value, values []float64, shape ...int) *ir.Value {
	return ir.Const(ir.FromFloats(like.Plain().DType, values, shape...))
}

// Computed is Table for a constant that may be large: at gives each element, when it is loaded.
func Computed(like *ir.Value, at func(i int) float64, shape ...int) *ir.Value {
	d := like.Plain().DType
	return ir.ConstValue("", ir.LazyConstant(ir.TypeOf(d, shape...), func() ([]byte, error) {
		values := make([]float64, ir.Count(shape))
		for i := range values {
			values[i] = at(i)
		}
		return ir.FromFloats(d, values, shape...).Data, nil
	}))
}

// Filled returns a constant that holds x throughout.
func Filled(like *ir.Value, x float64, shape ...int) *ir.Value {
	return Computed(like, func(int) float64 { return x }, shape...)
}

// Positions returns a constant I32 vector, as Gather takes.
func Positions(count int, at func(i int) int) *ir.Value {
	return Computed(&ir.Value{Type: ir.TypeOf(ir.I32)}, func(i int) float64 { return float64(at(i)) }, count)
}

// Reshape gives x another shape, in one node even if x was just reshaped. A size of 0 keeps x's.
func (b *Builder) Reshape(x *ir.Value, sizes ...int) *ir.Value {
	if !slices.Contains(sizes, 0) {
		if x.Def != nil && op.KeepsBytes(x.Def.Op) && slices.Contains(b.nodes, x.Def) && x.Quant.Equal(x.Def.In[0].Quant) {
			x = x.Def.In[0]
		}
		if x.Static() && slices.Equal(Sizes(x), sizes) {
			return x
		}
	}
	return b.Emit(op.Reshape{}, x, op.Ints(sizes...))
}

// Transpose makes axis perm[i] of x axis i.
func (b *Builder) Transpose(x *ir.Value, perm ...int) *ir.Value {
	if slices.IsSorted(perm) {
		return x
	}
	return b.Emit(op.Transpose{Perm: perm}, x)
}

// Slice takes the entries of one axis from start up to end.
func (b *Builder) Slice(x *ir.Value, axis, start, end int) *ir.Value {
	if start == 0 && end == x.Dim(axis).Size {
		return x
	}
	return b.Emit(op.Slice{}, x, op.Ints(start), op.Ints(end), op.Ints(axis))
}

// Pick takes count entries of one axis, entry i being at(i).
func (b *Builder) Pick(x *ir.Value, axis, count int, at func(i int) int) *ir.Value {
	return b.Emit(op.Gather{Axis: axis}, x, Positions(count, at))
}

// Concat joins values along an axis.
func (b *Builder) Concat(axis int, parts ...*ir.Value) *ir.Value {
	if len(parts) == 1 {
		return parts[0]
	}
	return b.Emit(op.Concat{Axis: axis}, parts...)
}

// Cast changes x's element type.
func (b *Builder) Cast(x *ir.Value, to ir.DType) *ir.Value {
	if x.Plain().DType == to {
		return x
	}
	return b.Emit(op.Cast{To: to}, x)
}

// Reduce combines x along the given axes, and keeps them.
func (b *Builder) Reduce(fn op.Reduction, x *ir.Value, axes ...int) *ir.Value {
	return b.Emit(op.Reduce{Fn: fn, KeepDims: true}, x, op.Ints(axes...))
}

// With applies a binary function to x and a number.
func (b *Builder) With(fn op.Binary, x *ir.Value, number float64) *ir.Value {
	return b.Emit(fn, x, Number(x, number))
}

// Times is x times a number.
func (b *Builder) Times(x *ir.Value, number float64) *ir.Value {
	if number == 1 {
		return x
	}
	return b.With(op.Mul, x, number)
}

// Plus is x plus a number.
func (b *Builder) Plus(x *ir.Value, number float64) *ir.Value { return b.With(op.Add, x, number) }

// Add is x + y, or x if y is absent.
func (b *Builder) Add(x, y *ir.Value) *ir.Value {
	if y == nil {
		return x
	}
	return b.Emit(op.Add, x, y)
}

// Mul is x * y, or x if y is absent.
func (b *Builder) Mul(x, y *ir.Value) *ir.Value {
	if y == nil {
		return x
	}
	return b.Emit(op.Mul, x, y)
}

// Sub is x - y.
func (b *Builder) Sub(x, y *ir.Value) *ir.Value { return b.Emit(op.Sub, x, y) }

// Div is x / y.
func (b *Builder) Div(x, y *ir.Value) *ir.Value { return b.Emit(op.Div, x, y) }

// activate applies an op's fused activation, if it has one.
func (b *Builder) activate(act op.Unary, x *ir.Value) *ir.Value {
	if act == (op.Unary{}) {
		return x
	}
	return b.Emit(act, x)
}

// Stored returns x in the storage of another value.
func (b *Builder) Stored(x, like *ir.Value) *ir.Value {
	if x.DType == like.DType && x.Quant.Equal(like.Quant) {
		return x
	}
	return b.Encode(b.Emit(op.Convert{}, x), like)
}
