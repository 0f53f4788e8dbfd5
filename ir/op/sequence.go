package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkOther, 0, Sequence{}, SequenceLength{}, SequenceAt{}, SequenceEdit{}, SequenceConcat{}, SequenceSplit{})
}

func sequenceType(d ir.DType) ir.Type { return ir.Type{DType: d, Unranked: true, Sequence: true} }

// setItems makes out a sequence of copies: an engine may reuse its operands' memory.
func setItems(out *ir.Tensor, items []*ir.Tensor) {
	*out = ir.Tensor{DType: out.DType, Items: make([]*ir.Tensor, len(items))}
	for i, item := range items {
		out.Items[i] = item.Clone()
	}
}

// sequenceOperands is operands for an op that takes a sequence first. It returns the others.
func sequenceOperands(in []*ir.Value, required, most int) ([]*ir.Value, error) {
	if len(in) == 0 || in[0] == nil || !in[0].Sequence {
		return nil, errors.New("the first operand is not a sequence")
	}
	return operands(in[1:], required-1, most-1)
}

// Sequence (items...) makes a sequence of tensors of DType.
type Sequence struct{ DType ir.DType }

// Name implements ir.Op.
func (Sequence) Name() string { return "sequence" }

// Infer implements ir.Op.
func (o Sequence) Infer(in []*ir.Value) ([]ir.Type, error) {
	_, err := uniformOperands(append([]*ir.Value{{Type: ir.TypeOf(o.DType)}}, in...), len(in)+1, len(in)+1)
	return one(sequenceType(o.DType)), err
}

// Eval implements ir.Op.
func (Sequence) Eval(out, in []*ir.Tensor) error {
	setItems(out[0], in)
	return nil
}

// SequenceLength counts the items of a sequence, as an I64 scalar.
type SequenceLength struct{}

// Name implements ir.Op.
func (SequenceLength) Name() string { return "sequence_length" }

// Infer implements ir.Op.
func (SequenceLength) Infer(in []*ir.Value) ([]ir.Type, error) {
	_, err := sequenceOperands(in, 1, 1)
	return one(ir.TypeOf(ir.I64)), err
}

// Eval implements ir.Op.
func (SequenceLength) Eval(out, in []*ir.Tensor) error {
	setIndices(out[0], []int{len(in[0].Items)})
	return nil
}

// SequenceAt (sequence, position) gives one item. The position may count from the end.
type SequenceAt struct{}

// Name implements ir.Op.
func (SequenceAt) Name() string { return "sequence_at" }

// Infer implements ir.Op.
func (SequenceAt) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := sequenceOperands(in, 2, 2); err != nil {
		return nil, err
	}
	return one(in[0].WithoutShape()), errors.Join(integers(in[1]), scalars(in[1]))
}

// Eval implements ir.Op.
func (SequenceAt) Eval(out, in []*ir.Tensor) error {
	at, err := position(ir.IntsOf(in[1])[0], len(in[0].Items))
	if err == nil {
		*out[0] = *in[0].Items[at].Clone()
	}
	return err
}

// SequenceEdit (sequence, [position], [item]) inserts the item before the position or, if
// there is no item, erases the one there. Without a position it works at the end.
type SequenceEdit struct{}

// Name implements ir.Op.
func (SequenceEdit) Name() string { return "sequence_edit" }

// Infer implements ir.Op.
func (SequenceEdit) Infer(in []*ir.Value) ([]ir.Type, error) {
	rest, err := sequenceOperands(in, 1, 3)
	if err != nil {
		return nil, err
	}
	return one(in[0].Type), errors.Join(integers(rest[0]), scalars(rest[0]), sameDType(in[0], rest[1]))
}

// Eval implements ir.Op.
func (SequenceEdit) Eval(out, in []*ir.Tensor) error {
	item := ir.Optional(in, 2)
	if item != nil {
		item = item.Clone()
	}
	// Items never change, so a loop that appends need not copy them all on each trip.
	items, err := EditList(in[0].Items, ir.IntsOf(ir.Optional(in, 1)), item)
	*out[0] = ir.Tensor{DType: in[0].DType, Items: items}
	return err
}

// EditList returns a copy of list that is edited as by SequenceEdit. The position is a list
// of one or, like the item, nil.
func EditList[T ir.Tensor | ir.Value](list []*T, at []int, item *T) ([]*T, error) {
	edited := append([]*T{}, list...)
	if item != nil && (at == nil || at[0] == len(list)) {
		return append(edited, item), nil
	}
	if at == nil {
		at = []int{-1}
	}
	i, err := position(at[0], len(list))
	if err != nil {
		return nil, err
	}
	if item != nil {
		return slices.Insert(edited, i, item), nil
	}
	return slices.Delete(edited, i, i+1), nil
}

// SequenceConcat joins the items of a sequence along Axis, which is a new one if Stack is set.
type SequenceConcat struct {
	Axis  int
	Stack bool
}

// Name implements ir.Op.
func (SequenceConcat) Name() string { return "sequence_concat" }

// Infer implements ir.Op.
func (SequenceConcat) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := sequenceOperands(in, 1, 1); err != nil {
		return nil, err
	}
	return one(in[0].WithoutShape()), nil
}

// Eval implements ir.Op.
func (o SequenceConcat) Eval(out, in []*ir.Tensor) error {
	items := slices.Clone(in[0].Items)
	for i := 0; o.Stack && i < len(items); i++ {
		stackable, err := apply(Unsqueeze{}, items[i], ir.FromInts(o.Axis))
		if err != nil {
			return err
		}
		items[i] = stackable[0]
	}
	joined, err := apply(Concat{Axis: o.Axis}, items...)
	if err == nil {
		*out[0] = *joined[0]
	}
	return err
}

// apply evaluates an op whose results' shapes follow from its operands, as part of another.
func apply(op ir.Op, in ...*ir.Tensor) ([]*ir.Tensor, error) {
	types, err := ir.InferFrom(op, in)
	if err != nil {
		return nil, err
	}
	out := make([]*ir.Tensor, len(types))
	for i, t := range types {
		sizes, _ := t.Sizes()
		out[i] = ir.NewTensor(t.DType, sizes...)
	}
	return out, op.Eval(out, in)
}

// SequenceSplit (x, [sizes]) cuts x along Axis into a sequence: by a list of sizes, or into
// parts of one size and a smaller rest. Without sizes the parts have length 1, and lose the
// axis unless KeepDims is set.
type SequenceSplit struct {
	Axis     int
	KeepDims bool
}

// Name implements ir.Op.
func (SequenceSplit) Name() string { return "sequence_split" }

// Infer implements ir.Op.
func (o SequenceSplit) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 1, 2)
	if err != nil {
		return nil, err
	}
	return one(sequenceType(in[0].DType)), errors.Join(hasAxis(in[0].Type, o.Axis), integers(in[1]))
}

// maxParts bounds the number of tensors that one is cut into.
const maxParts = 1 << 20

// Chunks returns the sizes of the parts of an axis that is cut every size elements.
func Chunks(length, size int) ([]int, error) {
	if size < 1 || length/size > maxParts {
		return nil, fmt.Errorf("cannot cut %d elements into parts of %d", length, size)
	}
	sizes := slices.Repeat([]int{size}, length/size)
	if length%size != 0 {
		sizes = append(sizes, length%size)
	}
	return sizes, nil
}

// Eval implements ir.Op.
func (o SequenceSplit) Eval(out, in []*ir.Tensor) (err error) {
	_, length, _ := ir.Around(in[0].Shape, o.Axis)
	given := ir.Optional(in, 1)
	sizes, parts := ir.IntsOf(given), []*ir.Tensor{}
	if given == nil {
		sizes, err = Chunks(length, 1)
	} else if len(given.Shape) == 0 {
		sizes, err = Chunks(length, sizes[0])
	}
	if err == nil && len(sizes) > 0 {
		parts, err = apply(Split{Axis: o.Axis, Sizes: sizes}, in[0])
	}
	for i := 0; given == nil && !o.KeepDims && i < len(parts); i++ {
		axis := (o.Axis + len(in[0].Shape)) % len(in[0].Shape)
		parts[i].Shape = slices.Delete(parts[i].Shape, axis, axis+1)
	}
	*out[0] = ir.Tensor{DType: in[0].DType, Items: parts}
	return err
}
