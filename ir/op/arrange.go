package op

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() { register(WorkMove, Rearranges, Transpose{}, Expand{}, Tile{}) }

// Transpose makes axis Perm[i] of its operand axis i. An empty Perm reverses the axes.
type Transpose struct{ Perm []int }

// Name implements ir.Op.
func (Transpose) Name() string { return "transpose" }

// Order returns Perm, made explicit for an operand of the given rank.
func (o Transpose) Order(rank int) []int {
	if len(o.Perm) > 0 {
		return o.Perm
	}
	perm := make([]int, rank)
	for i := range perm {
		perm[i] = rank - 1 - i
	}
	return perm
}

// Infer implements ir.Op.
func (o Transpose) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	x := in[0].Type
	if x.Unranked && len(o.Perm) == 0 {
		return one(x), nil
	}
	perm := o.Order(x.Rank())
	seen, err := axisSet(perm, len(perm))
	if err != nil || slices.Contains(seen, false) || (!x.Unranked && len(perm) != x.Rank()) ||
		slices.ContainsFunc(perm, func(axis int) bool { return axis < 0 }) {
		return nil, fmt.Errorf("%v is no permutation of the axes of %v", perm, x)
	}
	shape := make(ir.Shape, len(perm))
	for i, axis := range perm {
		shape[i] = x.Dim(axis)
	}
	return one(x.WithShape(shape)), nil
}

// Eval implements ir.Op.
func (o Transpose) Eval(out, in []*ir.Tensor) error {
	from := ir.Strides(in[0].Shape)
	strides := make([]int, len(from))
	for i, axis := range o.Order(len(from)) {
		strides[i] = from[axis]
	}
	copyStrided(out[0], in[0], 0, strides)
	return nil
}

// Expand (x, shape) broadcasts x together with the given shape.
type Expand struct{}

// Name implements ir.Op.
func (Expand) Name() string { return "expand" }

// Infer implements ir.Op.
func (Expand) Infer(in []*ir.Value) ([]ir.Type, error) {
	sizes, known, err := tensorAndList(in)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	if err := notNegative(sizes); err != nil || x.Unranked || !in[1].Static() {
		return one(x.WithoutShape()), err
	}
	wanted := ir.ShapeOf(sizes...)
	if !known {
		wanted = unknownShape(listLength(in[1]))
	}
	shape, err := ir.Broadcast(x.Shape, wanted)
	return one(x.WithShape(shape)), err
}

func notNegative(sizes []int) error {
	if len(sizes) > 0 && slices.Min(sizes) < 0 {
		return fmt.Errorf("%v has a negative length", sizes)
	}
	return nil
}

// Eval implements ir.Op.
func (Expand) Eval(out, in []*ir.Tensor) error {
	copyStrided(out[0], in[0], 0, broadcastStrides(in[0].Shape, out[0].Shape))
	return nil
}

// Tile (x, repeats) repeats x along each axis.
type Tile struct{}

// Name implements ir.Op.
func (Tile) Name() string { return "tile" }

// Infer implements ir.Op.
func (Tile) Infer(in []*ir.Value) ([]ir.Type, error) {
	repeats, known, err := tensorAndList(in)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	if !known || x.Unranked {
		return one(ofRank(x, max(x.Rank(), listLength(in[1])))), nil
	}
	if len(repeats) != x.Rank() {
		return nil, fmt.Errorf("repeats %v do not fit %v", repeats, x.Shape)
	}
	shape := slices.Clone(x.Shape)
	for axis, times := range repeats {
		if shape[axis].Known() {
			shape[axis].Size = ir.Count([]int{shape[axis].Size, times})
		} else if times != 1 {
			shape[axis] = ir.Unknown
		}
	}
	return one(x.WithShape(shape)), notNegative(repeats)
}

// Eval implements ir.Op.
func (Tile) Eval(out, in []*ir.Tensor) error {
	// Each axis of the result is two: the repeat, of stride 0, and x's own.
	pairs := ir.Tensor{DType: out[0].DType, Data: out[0].Data}
	var strides []int
	repeats := ir.IntsOf(in[1])
	for axis, stride := range ir.Strides(in[0].Shape) {
		pairs.Shape = append(pairs.Shape, repeats[axis], in[0].Shape[axis])
		strides = append(strides, 0, stride)
	}
	copyStrided(&pairs, in[0], 0, strides)
	return nil
}
