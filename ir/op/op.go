// Package op defines the core ops. Each has its attributes, its traits, its type rule, its work count
// and a plain evaluation in one place. It may change in any release.
//
// An axis attribute counts from the end if negative. Operands in brackets are optional.
package op

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/seam/seam/ir"
)

var prototypes = map[string]ir.Op{}

// register makes ops known by name, with their work and their traits. Their exported fields are their
// attributes, and may be booleans, numbers, strings, element types, slices or structs of those, or subgraphs.
// A field tagged `json:"-"` is fixed by the name, or is a subgraph.
func register(work Work, traits Trait, ops ...ir.Op) {
	for _, op := range ops {
		descriptions[reflect.TypeOf(op)] = description{work, traits}
		addPrototype(op)
	}
}

func addPrototype(op ir.Op) {
	if _, taken := prototypes[op.Name()]; taken {
		panic("two ops are named " + op.Name())
	}
	prototypes[op.Name()] = op
}

// ByName returns the named op with its attributes at their zero values.
func ByName(name string) (ir.Op, bool) {
	op, ok := prototypes[name]
	return op, ok
}

// Names lists every op's name, sorted.
func Names() []string { return slices.Sorted(maps.Keys(prototypes)) }

// operands checks that the first required operands are present, that there are at most
// most, and that all are tensors. It returns them padded with nil to most.
func operands(in []*ir.Value, required, most int) ([]*ir.Value, error) {
	if len(in) < required || len(in) > most {
		return nil, fmt.Errorf("has %d operands, want %d to %d", len(in), required, most)
	}
	for i, v := range in {
		switch {
		case v == nil && i < required:
			return nil, fmt.Errorf("operand %d is missing", i)
		case v != nil && v.Sequence:
			return nil, fmt.Errorf("operand %d is a sequence, want a tensor", i)
		}
	}
	return append(slices.Clip(in), make([]*ir.Value, most-len(in))...), nil
}

// uniformOperands is operands for an op whose operands all have one element type.
func uniformOperands(in []*ir.Value, required, most int) ([]*ir.Value, error) {
	in, err := operands(in, required, most)
	if err != nil {
		return nil, err
	}
	return in, sameDType(in...)
}

// floatsOr returns the elements of an optional operand, or count copies of otherwise.
func floatsOr(t *ir.Tensor, count int, otherwise float64) []float64 {
	if t == nil {
		return slices.Repeat([]float64{otherwise}, count)
	}
	return t.Floats()
}

func one(t ir.Type) []ir.Type { return []ir.Type{t} }

// sameDType checks that the values that are present have one element type.
func sameDType(values ...*ir.Value) error {
	for _, v := range values[1:] {
		if v != nil && v.DType != values[0].DType {
			return fmt.Errorf("operands are %v and %v, want one type", values[0].DType, v.DType)
		}
	}
	return nil
}

// integers checks that the values that are present hold integers.
func integers(values ...*ir.Value) error {
	for _, v := range values {
		if v != nil && !v.DType.IsInteger() {
			return fmt.Errorf("%s holds %v, want integers", v.Label(), v.DType)
		}
	}
	return nil
}

// hasShape checks an operand, if present, against what is known of its shape.
func hasShape(what string, v *ir.Value, want ...ir.Dim) error {
	if v != nil && !v.Agrees(v.WithShape(want)) {
		return fmt.Errorf("%s has shape %v, want %v", what, v.Shape, ir.Shape(want))
	}
	return nil
}

// broadcastsTo checks that an operand, if present, can be stretched to shape.
func broadcastsTo(what string, v *ir.Value, shape ir.Shape) error {
	if v == nil || v.Unranked {
		return nil
	}
	wide, err := ir.Broadcast(v.Shape, shape)
	if err != nil || !v.WithShape(wide).Agrees(v.WithShape(shape)) {
		return fmt.Errorf("%s has shape %v, which does not broadcast to %v", what, v.Shape, shape)
	}
	return nil
}

// unknownShape returns rank dimensions, all unknown.
func unknownShape(rank int) ir.Shape { return slices.Repeat(ir.Shape{ir.Unknown}, rank) }

// ofRank returns x's elements in a shape of which at most the rank is known.
func ofRank(x ir.Type, rank int) ir.Type {
	if rank < 0 || rank > ir.MaxRank {
		return x.WithoutShape()
	}
	return x.WithShape(unknownShape(rank))
}

// axisSet marks the given axes of a tensor of the given rank.
func axisSet(axes []int, rank int) ([]bool, error) {
	set := make([]bool, rank)
	for _, a := range axes {
		axis, err := ir.Axis(a, rank)
		if err != nil {
			return nil, err
		}
		set[axis] = true
	}
	return set, nil
}
