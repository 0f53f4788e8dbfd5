package onnx

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// This file is the vocabulary in which lowerings are written. Nothing in it needs a shape
// to be static: what is known folds, and the rest is computed in the run.

// toEnd is a slice's bound that is past any axis.
const toEnd = math.MaxInt64

// number returns a scalar with like's element type.
func number[T int | float32 | float64](like *ir.Value, x T) *ir.Value {
	if like.DType.IsInteger() && float64(x) != math.Trunc(float64(x)) {
		refuse("it needs the number %v, which elements of %v cannot hold", x, like.DType)
	}
	return ir.Const(ir.FromFloats(like.DType, []float64{float64(x)}))
}

// index returns an I64 scalar.
func index(i int) *ir.Value { return ir.Const(ir.Scalar(int64(i))) }

func (e *emitter) add(a, b *ir.Value) *ir.Value { return e.emit(op.Add, a, b) }
func (e *emitter) sub(a, b *ir.Value) *ir.Value { return e.emit(op.Sub, a, b) }
func (e *emitter) mul(a, b *ir.Value) *ir.Value { return e.emit(op.Mul, a, b) }
func (e *emitter) div(a, b *ir.Value) *ir.Value { return e.emit(op.Div, a, b) }

// plus adds two values, of which either may be nil.
func (e *emitter) plus(a, b *ir.Value) *ir.Value {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return e.add(a, b)
}

// scaled multiplies by a number, unless that is 1.
func (e *emitter) scaled(x *ir.Value, factor float32) *ir.Value {
	if factor == 1 {
		return x
	}
	return e.mul(x, number(x, factor))
}

func (e *emitter) where(condition, a, b *ir.Value) *ir.Value {
	return e.emit(op.Where{}, condition, a, b)
}

// cast passes nil through.
func (e *emitter) cast(x *ir.Value, to ir.DType) *ir.Value {
	if x == nil || x.DType == to {
		return x
	}
	return e.emit(op.Cast{To: to}, x)
}

// asReal casts integers to the floats in which NumPy would add a fraction to them. It passes nil through.
func (e *emitter) asReal(x *ir.Value) *ir.Value {
	switch {
	case x == nil || x.DType.IsFloat():
		return x
	case x.DType.Bits() <= 16:
		return e.cast(x, ir.F32)
	}
	return e.cast(x, ir.F64)
}

// widely applies f in floats that hold squares and long sums of x's elements, and casts back.
func (e *emitter) widely(x *ir.Value, f func(x *ir.Value) *ir.Value) *ir.Value {
	wide := ir.F64
	if x.DType.IsFloat() && x.DType != ir.F64 {
		wide = ir.F32
	}
	return e.cast(f(e.cast(x, wide)), x.DType)
}

// rankOf refuses a tensor whose rank depends on the run.
func rankOf(x *ir.Value) int {
	if x.Unranked {
		refuse("the rank of %q must be known before the run", x.Label())
	}
	return x.Rank()
}

// axisOf resolves an axis that may count from the end.
func axisOf(x *ir.Value, axis int) int { return must(ir.Axis(axis, rankOf(x))) }

// sizeOf refuses a dimension that depends on the run.
func sizeOf(x *ir.Value, axis int) int {
	d := x.Shape[axisOf(x, axis)]
	if !d.Known() {
		refuse("axis %d of %q must have a fixed length: bind it with ‹dim›", axis, x.Label())
	}
	return d.Size
}

// counting returns the integers from start to just short of end.
func counting(start, end int) []int {
	const most = 1 << 10 // it lists axes, or unrolled steps
	numbers := []int{}
	for i := start; i < end; i++ {
		if len(numbers) == most {
			fail("an axis or a count is out of range")
		}
		numbers = append(numbers, i)
	}
	return numbers
}

func (e *emitter) shape(x *ir.Value) *ir.Value { return e.emit(op.Shape{}, x) }

// lengths returns x's shape from one axis to just short of another.
func (e *emitter) lengths(x *ir.Value, start, end int) *ir.Value {
	return e.slice(e.shape(x), 0, start, end)
}

// length returns one of x's dimensions, as a scalar.
func (e *emitter) length(x *ir.Value, axis int) *ir.Value { return e.item(e.shape(x), 0, axis) }

// axesFrom lists the axes of x from start on.
func (e *emitter) axesFrom(x *ir.Value, start int) *ir.Value {
	if start < 0 {
		return op.Ints(counting(max(start, -ir.MaxRank), 0)...)
	}
	return e.emit(op.Range{}, index(start), e.length(e.shape(x), 0), index(1))
}

// join makes one I64 vector of scalars and vectors.
func (e *emitter) join(parts ...*ir.Value) *ir.Value {
	vectors := make([]*ir.Value, len(parts))
	for i, part := range parts {
		if vectors[i] = e.cast(part, ir.I64); part.Rank() != 1 {
			vectors[i] = e.reshape(vectors[i], -1)
		}
	}
	return e.concat(0, vectors...)
}

func (e *emitter) concat(axis int, parts ...*ir.Value) *ir.Value {
	if len(parts) == 1 {
		return parts[0]
	}
	return e.emit(op.Concat{Axis: axis}, parts...)
}

// stack joins tensors along a new axis.
func (e *emitter) stack(axis int, parts ...*ir.Value) *ir.Value {
	widened := make([]*ir.Value, len(parts))
	for i, part := range parts {
		widened[i] = e.unsqueeze(part, axis)
	}
	return e.concat(axis, widened...)
}

// reshape takes 0 to copy a dimension, and -1 for the rest.
func (e *emitter) reshape(x *ir.Value, sizes ...int) *ir.Value {
	return e.emit(op.Reshape{}, x, op.Ints(sizes...))
}

// reshapeTo takes the parts of the target as join does, and 0 means 0.
func (e *emitter) reshapeTo(x *ir.Value, parts ...*ir.Value) *ir.Value {
	target := e.join(parts...)
	sizes, known := target.Ints()
	return e.emit(op.Reshape{AllowZero: !known || slices.Contains(sizes, 0)}, x, target)
}

// scalar returns a tensor of one element with rank 0.
func (e *emitter) scalar(x *ir.Value) *ir.Value {
	if x.Rank() == 0 {
		return x
	}
	return e.reshape(x)
}

// alongAxis shapes a vector so that it broadcasts along one axis of a tensor of the given rank.
func (e *emitter) alongAxis(vector *ir.Value, axis, rank int) *ir.Value {
	return e.unsqueeze(vector, counting(1, rank-axis)...)
}

func (e *emitter) unsqueeze(x *ir.Value, axes ...int) *ir.Value {
	if len(axes) == 0 {
		return x
	}
	return e.emit(op.Unsqueeze{}, x, op.Ints(axes...))
}

func (e *emitter) squeeze(x *ir.Value, axes ...int) *ir.Value {
	return e.emit(op.Squeeze{}, x, op.Ints(axes...))
}

func (e *emitter) transpose(x *ir.Value, perm ...int) *ir.Value {
	if slices.Equal(perm, counting(0, x.Rank())) && !x.Unranked {
		return x
	}
	return e.emit(op.Transpose{Perm: perm}, x)
}

// moveAxis takes one axis out and puts it back at another position.
func (e *emitter) moveAxis(x *ir.Value, from, to int) *ir.Value {
	if from == to {
		return x
	}
	from, to = axisOf(x, from), axisOf(x, to)
	return e.transpose(x, slices.Insert(slices.Delete(counting(0, x.Rank()), from, from+1), to, from)...)
}

func (e *emitter) slice(x *ir.Value, axis, start, end int) *ir.Value {
	return e.emit(op.Slice{}, x, op.Ints(start), op.Ints(end), op.Ints(axis))
}

func (e *emitter) reverse(x *ir.Value, axis int) *ir.Value {
	return e.emit(op.Slice{}, x, op.Ints(-1), op.Ints(-toEnd), op.Ints(axis), op.Ints(-1))
}

func (e *emitter) split(x *ir.Value, axis int, sizes ...int) []*ir.Value {
	return e.emitMany(len(sizes), op.Split{Axis: axis, Sizes: sizes}, x)
}

func (e *emitter) gather(x *ir.Value, axis int, indices *ir.Value) *ir.Value {
	return e.emit(op.Gather{Axis: axis}, x, indices)
}

// item takes one entry of an axis, and drops the axis. It passes nil through.
func (e *emitter) item(x *ir.Value, axis, i int) *ir.Value {
	if x == nil {
		return nil
	}
	return e.gather(x, axis, index(i))
}

// fill broadcasts a value to the shape that the parts make, as in join.
func (e *emitter) fill(value *ir.Value, parts ...*ir.Value) *ir.Value {
	return e.emit(op.Expand{}, value, e.join(parts...))
}

// upTo returns the I64 vector 0, 1, ... of the given length.
func (e *emitter) upTo(length *ir.Value) *ir.Value {
	return e.emit(op.Range{}, index(0), e.scalar(e.cast(length, ir.I64)), index(1))
}

// positions numbers one axis of x, in a shape that broadcasts against x.
func (e *emitter) positions(x *ir.Value, axis int) *ir.Value {
	if axis >= 0 {
		axis = axisOf(x, axis) - x.Rank()
	}
	return e.alongAxis(e.upTo(e.length(x, axis)), axis, 0)
}

// reduce drops the given axes, or all if none is given.
func (e *emitter) reduce(fn op.Reduction, x *ir.Value, axes ...int) *ir.Value {
	if len(axes) == 0 {
		return e.emit(op.Reduce{Fn: fn}, x)
	}
	return e.emit(op.Reduce{Fn: fn}, x, op.Ints(axes...))
}

// mean keeps the reduced axes.
func (e *emitter) mean(x, axes *ir.Value) *ir.Value {
	return e.emit(op.Reduce{Fn: op.ReduceMean, KeepDims: true}, x, axes)
}

// linear multiplies x by the transpose of weight[N, K], and adds a bias that may be nil.
func (e *emitter) linear(x, weight, bias *ir.Value) *ir.Value {
	stored := weight
	if _, ok := ir.DefinedBy[op.DequantizeLinear](weight); ok {
		stored = weight.Def.In[0]
	}
	switch {
	case !stored.IsConst() || !x.DType.IsFloat() || x.DType == ir.F64:
		return e.plus(e.emit(op.MatMul{}, x, e.transpose(weight, 1, 0)), bias)
	case bias != nil && bias.Rank() == 1 && bias.Dim(0) == weight.Dim(0):
		return e.emit(op.Linear{}, x, weight, bias)
	}
	return e.plus(e.emit(op.Linear{}, x, weight), bias)
}
