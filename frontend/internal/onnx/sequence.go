package onnx

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"SequenceEmpty":     func(n *node) *ir.Value { return n.emit(op.Sequence{DType: n.dtype("dtype", ir.F32)}) },
		"SequenceConstruct": func(n *node) *ir.Value { return n.forward(op.Sequence{DType: n.in(0).DType}) },
		"SequenceInsert":    func(n *node) *ir.Value { return n.editSequence(n.in(0), n.maybe(2), n.in(1)) },
		"SequenceErase":     func(n *node) *ir.Value { return n.editSequence(n.in(0), n.maybe(1), nil) },

		"SequenceAt": sequenceAt, "SequenceLength": sequenceLength,
		"ConcatFromSequence": concatFromSequence, "SplitToSequence": splitToSequence,

		"Optional": func(n *node) *ir.Value {
			n.passOver("type") // of what an empty one would hold
			return n.maybe(0)
		},
		"OptionalGetElement": func(n *node) *ir.Value { return n.in(0) },
		"OptionalHasElement": func(n *node) *ir.Value { return ir.Const(ir.Scalar(n.maybe(0) != nil)) },
	})
	defineMany(standard, map[string]lowering{"SequenceMap": sequenceMap})
}

// maxKnownItems keeps a long chain of edits from taking quadratic space.
const maxKnownItems = 1024

// itemsOf returns a sequence's items, if the graph lists them. Most sequences in exported
// models are such Python lists, and vanish on import with their items' shapes intact.
func itemsOf(sequence *ir.Value) (items []*ir.Value, known bool) {
	if _, ok := ir.DefinedBy[op.Sequence](sequence); !ok || len(sequence.Def.In) > maxKnownItems {
		return nil, false
	}
	return sequence.Def.In, true
}

func (e *emitter) editSequence(sequence, position, item *ir.Value) *ir.Value {
	items, known := itemsOf(sequence)
	if at, _ := position.Ints(); known && (position == nil || len(at) == 1) {
		return e.emit(op.Sequence{DType: sequence.DType}, must(op.EditList(items, at, item))...)
	}
	return e.emit(op.SequenceEdit{}, sequence, position, item)
}

func sequenceAt(n *node) *ir.Value {
	items, known := itemsOf(n.in(0))
	if at, _ := n.in(1).Ints(); known && len(at) == 1 && at[0] >= -len(items) && at[0] < len(items) {
		return items[(at[0]+len(items))%len(items)]
	}
	item := n.forward(op.SequenceAt{})
	if len(items) > 0 {
		t := items[0].Type
		for _, other := range items {
			t = common(t, other.Type)
		}
		item.Type = t
	}
	return item
}

func sequenceLength(n *node) *ir.Value {
	if items, known := itemsOf(n.in(0)); known {
		return index(len(items))
	}
	return n.emit(op.SequenceLength{}, n.in(0))
}

func concatFromSequence(n *node) *ir.Value {
	o := op.SequenceConcat{Axis: n.int("axis", 0), Stack: n.flag("new_axis")}
	switch items, known := itemsOf(n.in(0)); {
	case !known:
		return n.forward(o)
	case o.Stack:
		return n.stack(o.Axis, items...)
	default:
		return n.concat(o.Axis, items...)
	}
}

func splitToSequence(n *node) *ir.Value {
	x, given := n.in(0), n.maybe(1)
	if size, known := given.Float(); known && size == 1 && given.Rank() == 0 {
		given = nil // PyTorch spells unbind so, and relies on keepdims, which a size should override
	}
	o := op.SequenceSplit{Axis: n.int("axis", 0), KeepDims: n.int("keepdims", 1) != 0 || given != nil}
	sizes, known := given.Ints()
	if length := x.Dim(o.Axis); given == nil || (known && given.Rank() == 0) {
		if known = length.Known(); known {
			sizes = must(op.Chunks(length.Size, append(sizes, 1)[0]))
		}
	}
	if !known || len(sizes) == 0 || len(sizes) > maxKnownItems {
		return n.emit(o, x, given)
	}
	items := n.split(x, o.Axis, sizes...)
	for i := 0; !o.KeepDims && i < len(items); i++ {
		items[i] = n.squeeze(items[i], o.Axis)
	}
	return n.emit(op.Sequence{DType: x.DType}, items...)
}

func sequenceMap(n *node) []*ir.Value {
	body := n.subgraph("body")
	var empty []*ir.Value
	for _, output := range body.Outputs {
		empty = append(empty, n.emit(op.Sequence{DType: must(n.declaredType(output)).DType}))
	}
	return n.iterate(sequenceLength(n), nil, empty, func(trip, condition *ir.Value, lists []*ir.Value) []*ir.Value {
		in := n.from(0)
		for i, v := range in {
			if v.Sequence {
				in[i] = n.emit(op.SequenceAt{}, v, trip)
			}
		}
		grown := slices.Clone(lists)
		for i, item := range n.call(body, in...) {
			grown[i] = n.editSequence(lists[i], nil, item)
		}
		return append([]*ir.Value{condition}, grown...)
	})
}
