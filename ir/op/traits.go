package op

import (
	"reflect"

	"github.com/seam/seam/ir"
)

// Work is the kind of work that an op does, by which devices price it.
type Work uint8

// The kinds of work. Every registered op has one.
const (
	WorkMove       Work = iota + 1 // copies elements
	WorkArithmetic                 // a few instructions for each element
	WorkFunction                   // a polynomial or a table for each element
	WorkReduction                  // combines the elements of a window or an axis
	WorkNorm                       // takes statistics of a row or an image, and then rescales it
	WorkSoftmax
	WorkProduct // multiply-adds, counted by ir.Product
	WorkSearch  // chooses elements by their order, so that the least change can give other results
	WorkOther   // irregular work, which no device has a unit for
)

// Trait is a set of facts about an op. Passes and back ends ask for these in place of listing ops.
// Leaving one out is always safe: it costs an optimization, and never a right result.
type Trait uint32

// Traits of any op.
const (
	// Elementwise: each element of the result follows from one element of each operand, broadcast.
	Elementwise Trait = 1 << iota
	// Copies: each element of the results is one of an operand. Sources lists those operands.
	Copies
	// Moves: it copies from places that its attributes and indices fix, and adds no element of its own.
	Moves
	// View: the result is the first operand's bytes under another shape.
	View
	// Indexes: the second operand holds positions in the first.
	Indexes
	// StepInput: the host computes it for each step of a language model, and a device takes it as an input.
	StepInput
	// Converts: its meaning depends on its operand's element type.
	Converts
	// Quantizable: it can compute on quantized operands, and its results then get encodings of their own.
	Quantizable
	// KeepsEncoding: it can compute on a quantized first operand, whose encoding its results then keep.
	KeepsEncoding
	// PiecewiseLinear: a small change of an operand makes a small change of the results.
	PiecewiseLinear
	// Homogeneous: a positive factor on the first operand comes out as that factor on the result.
	Homogeneous
	// NeverGrows: no result is larger in magnitude than both 1 and the largest operand.
	NeverGrows
	// Compares: it is a comparison of two operands.
	Compares
	// Commutative: its two operands may be swapped.
	Commutative

	// The traits of Unary functions alone.

	// Monotonic: it is defined on all numbers, and either never falls or never rises.
	Monotonic
	// Rounds: its results are whole numbers.
	Rounds
	// Clamps: it only holds its operand within the bounds that Unary.Varies gives.
	Clamps
	// Gated: it is x times a factor from 0 to 1, and never below GatedFloor.
	Gated
	// Decays: it nears a constant as fast as exp(x) does, as x falls.
	Decays
	// Fusable: a Conv or a Linear may take it as its activation. It needs a vector kernel on the CPU.
	Fusable

	// Rearranges: it moves the elements of its first operand alone.
	Rearranges = Copies | Moves | KeepsEncoding | PiecewiseLinear | Homogeneous
)

// GatedFloor is the least value of any Gated function.
const GatedFloor = -0.375

type description struct {
	work   Work
	traits Trait
}

// descriptions go by type, so that an op which embeds or wraps another inherits nothing by accident.
var descriptions = map[reflect.Type]description{}

// varying is an op whose attributes add to the traits that it is registered with.
type varying interface{ moreTraits() Trait }

func describe(o ir.Op) description {
	switch o := o.(type) {
	case Unary:
		return description{functions[o.Fn].work, functions[o.Fn].traits}
	case Binary:
		return description{operators[o].work, operators[o].traits | Elementwise}
	}
	d, registered := descriptions[reflect.TypeOf(o)]
	if v, ok := o.(varying); ok && registered {
		d.traits |= v.moreTraits()
	}
	return d
}

// when returns t if a condition holds, and else no trait.
func when(holds bool, t Trait) Trait {
	if holds {
		return t
	}
	return 0
}

// Has reports whether o has all of the given traits. An op that is private to a back end has none.
func Has(o ir.Op, t Trait) bool { return describe(o).traits&t == t }

// WorkOf returns the kind of work that o does, or 0 for an op that is private to a back end.
func WorkOf(o ir.Op) Work { return describe(o).work }

// KeepsBytes reports whether o is a View.
func KeepsBytes(o ir.Op) bool { return Has(o, View) }

// Sources returns the operands whose elements n copies, or nil if its op does not have Copies.
func Sources(n *ir.Node) []*ir.Value {
	if !Has(n.Op, Copies) {
		return nil
	}
	if o, ok := n.Op.(interface{ sources(*ir.Node) []*ir.Value }); ok {
		return o.sources(n)
	}
	return n.In[:1]
}

// Along returns the axes, from first up to end, along which o works on a result of the given rank. On every
// other axis its operands broadcast, and each index is computed apart. ok is false if o is not of that kind.
func Along(o ir.Op, rank int) (first, end int, ok bool) {
	r, rowwise := o.(interface {
		along() (axis int, onward bool)
	})
	if !rowwise {
		return 0, 0, Has(o, Elementwise)
	}
	axis, onward := r.along()
	first, err := ir.Axis(axis, rank)
	if onward {
		return first, rank, err == nil
	}
	return first, first + 1, err == nil
}

// ActivationOf returns the function that o applies last: itself, or the activation of a Linear or a Conv.
func ActivationOf(o ir.Op) Unary {
	switch o := o.(type) {
	case Unary:
		return o
	case Linear:
		return o.Act
	case Conv:
		return o.Act
	}
	return Unary{}
}
