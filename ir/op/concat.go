package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkMove, Copies|Moves|Quantizable|PiecewiseLinear, Concat{})
	register(WorkMove, Rearranges, Split{})
}

// Concat joins its operands along Axis.
type Concat struct{ Axis int }

// Name implements ir.Op.
func (Concat) Name() string { return "concat" }

func (Concat) sources(n *ir.Node) []*ir.Value { return n.In }

// Infer implements ir.Op.
func (o Concat) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := uniformOperands(in, max(len(in), 1), len(in)); err != nil {
		return nil, err
	}
	ranked := slices.IndexFunc(in, func(v *ir.Value) bool { return !v.Unranked })
	if ranked < 0 {
		return one(in[0].Type), nil
	}
	shape := slices.Clone(in[ranked].Shape)
	axis, err := ir.Axis(o.Axis, len(shape))
	if err != nil {
		return nil, err
	}
	shape[axis] = ir.Unknown
	total := ir.Fixed(0)
	for _, v := range in {
		if err := hasShape("an operand", v, shape...); err != nil {
			return nil, err
		}
		for i, d := range v.Shape {
			if i != axis && (d.Known() || shape[i] == ir.Unknown) {
				shape[i] = d
			}
		}
		if total.Known() && v.Dim(axis).Known() {
			total.Size += v.Dim(axis).Size
		} else {
			total = ir.Unknown
		}
	}
	shape[axis] = total
	return one(in[0].WithShape(shape)), nil
}

// Eval implements ir.Op.
func (o Concat) Eval(out, in []*ir.Tensor) error {
	eachPiece(out[0], in, o.Axis, func(whole, piece []byte) { copy(whole, piece) })
	return nil
}

// eachPiece pairs each contiguous run of the parts with its place in their concatenation.
func eachPiece(joined *ir.Tensor, parts []*ir.Tensor, axis int, visit func(whole, piece []byte)) {
	outer, _, _ := ir.Around(joined.Shape, axis)
	rest := joined.Data
	for i := range min(outer, len(rest)) {
		for _, part := range parts {
			run := len(part.Data) / outer
			visit(rest[:run], part.Data[i*run:][:run])
			rest = rest[run:]
		}
	}
}

// Split cuts its operand along Axis into one result for each of Sizes.
type Split struct {
	Axis  int
	Sizes []int
}

// Name implements ir.Op.
func (Split) Name() string { return "split" }

// Infer implements ir.Op.
func (o Split) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	x := in[0].Type
	if err := errors.Join(hasAxis(x, o.Axis), notNegative(o.Sizes)); err != nil {
		return nil, err
	}
	types, total := make([]ir.Type, len(o.Sizes)), 0
	for i, size := range o.Sizes {
		types[i], total = withDim(x, o.Axis, ir.Fixed(size)), total+min(size, ir.MaxTensorBytes)
	}
	if len(types) == 0 || x.Dim(o.Axis).Conflicts(ir.Fixed(total)) {
		return nil, fmt.Errorf("sizes %v do not add up to axis %d of %v", o.Sizes, o.Axis, x.Shape)
	}
	return types, nil
}

// Eval implements ir.Op.
func (o Split) Eval(out, in []*ir.Tensor) error {
	eachPiece(in[0], out, o.Axis, func(whole, piece []byte) { copy(piece, whole) })
	return nil
}
