package op

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkMove, Rearranges|View, Reshape{}, Squeeze{}, Unsqueeze{})
	register(WorkOther, 0, Shape{})
}

// Ints returns a constant I64 vector, as shapes, axes and pads are given.
func Ints(values ...int) *ir.Value { return ir.Const(ir.FromInts(values...)) }

// axisList checks operands, where present, that list something for each of some axes.
func axisList(lists ...*ir.Value) error {
	for _, v := range lists {
		if v != nil && v.Elements() > 2*ir.MaxRank {
			return fmt.Errorf("%s has %d entries, more than a tensor has axes", v.Label(), v.Elements())
		}
	}
	return integers(lists...)
}

// listLength returns the number of entries in a list, or -1 if that is unknown.
func listLength(list *ir.Value) int {
	if !list.Static() {
		return -1
	}
	return list.Elements()
}

// tensorAndList checks the operands of an op that takes a tensor and an axisList, and
// returns the list's entries if they are known.
func tensorAndList(in []*ir.Value) (list []int, known bool, err error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, false, err
	}
	if err := axisList(in[1]); err != nil {
		return nil, false, err
	}
	list, known = in[1].Ints()
	return list, known, nil
}

func copyBytes(out, in []*ir.Tensor) error {
	copy(out[0].Data, in[0].Data)
	return nil
}

// Reshape (x, shape) keeps the elements and changes the shape. One entry may be -1, for
// whatever is left. An entry of 0 copies x's dimension, unless AllowZero is set.
type Reshape struct{ AllowZero bool }

// Name implements ir.Op.
func (Reshape) Name() string { return "reshape" }

// Infer implements ir.Op.
func (o Reshape) Infer(in []*ir.Value) ([]ir.Type, error) {
	sizes, known, err := tensorAndList(in)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	if !known {
		return one(ofRank(x, listLength(in[1]))), nil
	}
	misfit := fmt.Errorf("cannot reshape %v to %v", x.Shape, sizes)
	shape, rest := ir.ShapeOf(sizes...), slices.Index(sizes, -1)
	for i, size := range sizes {
		switch copied := size == 0 && !o.AllowZero; {
		case size < 0 && i != rest, copied && !x.Unranked && i >= x.Rank():
			return nil, misfit
		case copied:
			shape[i] = x.Dim(i)
		}
	}
	if x.Unranked {
		return one(x.WithShape(shape)), nil
	}
	if rest >= 0 {
		shape[rest] = quotient(x.Shape, slices.Delete(slices.Clone(shape), rest, rest+1))
	}
	if y := x.WithShape(shape); x.Static() && (!y.Static() || y.Elements() != x.Elements()) {
		return nil, misfit
	}
	return one(x.WithShape(shape)), nil
}

// quotient divides the product of whole by that of part, where names that both have cancel.
func quotient(whole, part ir.Shape) ir.Dim {
	whole = slices.Clone(whole)
	var divisors, factors []int
	for _, d := range part {
		if d.Known() {
			divisors = append(divisors, d.Size)
		} else if i := slices.Index(whole, d); i >= 0 && d.Name != "" {
			whole[i] = ir.Fixed(1)
		} else {
			return ir.Unknown
		}
	}
	var open []ir.Dim
	for _, d := range whole {
		if d.Known() {
			factors = append(factors, d.Size)
		} else {
			open = append(open, d)
		}
	}
	switch count, divisor := ir.Count(factors), ir.Count(divisors); {
	case len(open) == 0 && divisor > 0:
		return ir.Fixed(count / divisor)
	case len(open) == 1 && count == divisor:
		return open[0]
	}
	return ir.Unknown
}

// Eval implements ir.Op.
func (Reshape) Eval(out, in []*ir.Tensor) error { return copyBytes(out, in) }

// Squeeze (x, [axes]) removes axes of length 1: all of them if the operand is absent.
type Squeeze struct{}

// Name implements ir.Op.
func (Squeeze) Name() string { return "squeeze" }

// Infer implements ir.Op.
func (Squeeze) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 1, 2)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	axes, known := in[1].Ints()
	switch {
	case x.Unranked || (in[1] == nil && !x.Static()):
		return one(x.WithoutShape()), nil
	case in[1] == nil:
		return one(x.WithShape(slices.DeleteFunc(slices.Clone(x.Shape), func(d ir.Dim) bool { return d.Size == 1 }))), nil
	case !known && in[1].Static():
		return one(ofRank(x, x.Rank()-listLength(in[1]))), axisList(in[1])
	case !known:
		return one(x.WithoutShape()), axisList(in[1])
	}
	removed, err := axisSet(axes, x.Rank())
	var shape ir.Shape
	for axis, gone := range removed {
		if d := x.Shape[axis]; !gone {
			shape = append(shape, d)
		} else if d.Conflicts(ir.Fixed(1)) {
			return nil, fmt.Errorf("axis %d of %v does not have length 1", axis, x.Shape)
		}
	}
	return one(x.WithShape(shape)), err
}

// Eval implements ir.Op.
func (Squeeze) Eval(out, in []*ir.Tensor) error { return copyBytes(out, in) }

// Unsqueeze (x, axes) inserts axes of length 1, at the given positions in the result.
type Unsqueeze struct{}

// Name implements ir.Op.
func (Unsqueeze) Name() string { return "unsqueeze" }

// Infer implements ir.Op.
func (Unsqueeze) Infer(in []*ir.Value) ([]ir.Type, error) {
	axes, known, err := tensorAndList(in)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	switch {
	case x.Unranked || !in[1].Static():
		return one(x.WithoutShape()), nil
	case !known:
		return one(ofRank(x, x.Rank()+listLength(in[1]))), nil
	}
	inserted, err := axisSet(axes, x.Rank()+len(axes))
	shape, rest := make(ir.Shape, len(inserted)), x.Shape
	for axis, isNew := range inserted {
		switch {
		case isNew:
			shape[axis] = ir.Fixed(1)
		case len(rest) == 0:
			return nil, fmt.Errorf("axes %v repeat", axes)
		default:
			shape[axis], rest = rest[0], rest[1:]
		}
	}
	return one(x.WithShape(shape)), err
}

// Eval implements ir.Op.
func (Unsqueeze) Eval(out, in []*ir.Tensor) error { return copyBytes(out, in) }

// Shape gives its operand's dimensions as an I64 vector.
type Shape struct{}

// Name implements ir.Op.
func (Shape) Name() string { return "shape" }

// Infer implements ir.Op.
func (Shape) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	return one(ir.TypeOf(ir.I64, in[0].Rank())), nil
}

// FromType implements ir.ShapeReader.
func (Shape) FromType(t ir.Type) (*ir.Tensor, bool) {
	sizes, static := t.Sizes()
	return ir.FromInts(sizes...), static
}

// ReadsRows implements ir.RowReader: no element is read, so none need be dequantized.
func (Shape) ReadsRows(int) bool { return true }

// Eval implements ir.Op.
func (Shape) Eval(out, in []*ir.Tensor) error {
	copy(out[0].Data, ir.FromInts(in[0].Shape...).Data)
	return nil
}
