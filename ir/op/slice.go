package op

import (
	"errors"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkMove, Rearranges, Slice{})
	register(WorkMove, Rearranges|Indexes, Gather{})
}

// Slice (x, starts, ends, [axes], [steps]) is ONNX's op of that name: bounds may count from
// the end, and are clamped.
type Slice struct{}

// Span is the part of one axis that a Slice takes. Count is -1 if the axis is sliced and its
// length is unknown.
type Span struct{ Start, Step, Count int }

// Name implements ir.Op.
func (Slice) Name() string { return "slice" }

// Spans resolves the operands for a shape that has -1 for unknown lengths. Absent operands
// are nil.
func (Slice) Spans(shape, starts, ends, axes, steps []int) ([]Span, error) {
	if len(ends) != len(starts) || (axes != nil && len(axes) != len(starts)) || (steps != nil && len(steps) != len(starts)) {
		return nil, errors.New("starts, ends, axes and steps differ in length")
	}
	spans := make([]Span, len(shape))
	for axis, length := range shape {
		spans[axis] = Span{0, 1, length}
	}
	for i := range starts {
		axis, step := i, 1
		if axes != nil {
			axis = axes[i]
		}
		if steps != nil {
			step = steps[i]
		}
		axis, err := ir.Axis(axis, len(shape))
		if err != nil {
			return nil, err
		}
		if step == 0 {
			return nil, errors.New("a step is 0")
		}
		spans[axis] = span(shape[axis], starts[i], ends[i], step)
	}
	return spans, nil
}

func span(length, start, end, step int) Span {
	if length < 0 {
		if start == 0 && step == 1 && end >= math.MaxInt32 {
			return Span{0, 1, -1}
		}
		return Span{-1, step, -1}
	}
	clamp := func(i, lo, hi int) int {
		if i < 0 {
			i += length
		}
		return min(max(i, lo), hi)
	}
	step = min(max(step, -length-1), length+1)
	if step > 0 {
		start, end = clamp(start, 0, length), clamp(end, 0, length)
		return Span{start, step, max(end-start+step-1, 0) / step}
	}
	start, end = clamp(start, 0, length-1), clamp(end, -1, length-1)
	return Span{start, step, max(start-end-step-1, 0) / -step}
}

// SliceSpans resolves a Slice node whose bounds are constants and whose operand is ranked.
func SliceSpans(n *ir.Node) ([]Span, bool) {
	spans, err := constantSpans(n.In)
	return spans, spans != nil && err == nil
}

// constantSpans returns nil if the spans are not known before the run.
func constantSpans(in []*ir.Value) ([]Span, error) {
	var lists [4][]int
	for i, v := range in[1:] {
		var known bool
		if lists[i], known = v.Ints(); v != nil && !known {
			return nil, nil
		}
	}
	if in[0].Unranked {
		return nil, nil
	}
	sizes, _ := in[0].Sizes()
	return Slice{}.Spans(sizes, lists[0], lists[1], lists[2], lists[3])
}

// Infer implements ir.Op.
func (Slice) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 3, 5)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	if err := axisList(in[1:]...); err != nil || x.Unranked {
		return one(x), err
	}
	spans, err := constantSpans(in)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(x.Shape)
	if spans == nil {
		axes, _ := in[3].Ints()
		sliced, err := reducedAxes(axes, x.Rank())
		for axis := range sliced {
			if sliced[axis] {
				shape[axis] = ir.Unknown
			}
		}
		return one(x.WithShape(shape)), err
	}
	for axis, s := range spans {
		if s != (Span{0, 1, -1}) {
			shape[axis] = ir.Dim{Size: s.Count}
		}
	}
	return one(x.WithShape(shape)), nil
}

// Eval implements ir.Op.
func (o Slice) Eval(out, in []*ir.Tensor) error {
	spans, err := o.Spans(in[0].Shape, ir.IntsOf(in[1]), ir.IntsOf(in[2]), ir.IntsOf(ir.Optional(in, 3)), ir.IntsOf(ir.Optional(in, 4)))
	if err != nil {
		return err
	}
	start, strides := 0, ir.Strides(in[0].Shape)
	for axis, s := range spans {
		start += s.Start * strides[axis]
		strides[axis] *= s.Step
	}
	copyStrided(out[0], in[0], start, strides)
	return nil
}

// Gather (x, indices) takes the given entries of Axis, whose place the indices' axes take.
// An index may count from the end.
type Gather struct{ Axis int }

// Name implements ir.Op.
func (Gather) Name() string { return "gather" }

// Infer implements ir.Op.
func (o Gather) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	x, indices := in[0].Type, in[1]
	if err := integers(indices); err != nil || x.Unranked || indices.Unranked {
		return one(x.WithoutShape()), err
	}
	axis, err := ir.Axis(o.Axis, x.Rank())
	if err != nil {
		return nil, err
	}
	return one(x.WithShape(slices.Concat(x.Shape[:axis], indices.Shape, x.Shape[axis+1:]))), nil
}

// ReadsRows implements ir.RowReader, for look-ups in a packed table.
func (o Gather) ReadsRows(operand int) bool { return operand == 0 && o.Axis == 0 }

// Eval implements ir.Op.
func (o Gather) Eval(out, in []*ir.Tensor) error {
	x, indices := in[0], ir.IntsOf(in[1])
	outer, length, inner := ir.Around(x.Shape, o.Axis)
	for i, index := range indices {
		var err error
		if indices[i], err = position(index, length); err != nil {
			return err
		}
	}
	if x.Quant != nil || x.Layout != "" {
		read, err := x.Rows()
		for i := 0; err == nil && i < len(indices); i++ {
			read(indices[i], ir.View[float32](out[0])[i*inner:][:inner])
		}
		return err
	}
	run := inner * x.DType.Size()
	for block := range outer {
		for i, index := range indices {
			copy(out[0].Data[(block*len(indices)+i)*run:][:run], x.Data[(block*length+index)*run:])
		}
	}
	return nil
}
