package onnx

import (
	"errors"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// emitter adds core nodes to the graph that is being built, and resolves what it can on
// the way.
type emitter struct {
	builder ir.Builder
	nesting int // of the subgraph that builder is for
	steps   int
	terms   map[*ir.Value][]term
}

func newEmitter() *emitter { return &emitter{terms: map[*ir.Value][]term{}} }

// emit adds a node and returns its first result.
func (e *emitter) emit(o ir.Op, in ...*ir.Value) *ir.Value { return e.emitMany(1, o, in...)[0] }

func (e *emitter) emitMany(count int, o ir.Op, in ...*ir.Value) []*ir.Value {
	if e.steps++; e.steps > maxSteps {
		panic(failure{errTooLarge})
	}
	if reshape, ok := o.(op.Reshape); ok {
		o, in = e.simplifyReshape(reshape, in)
	}
	// A dequantized weight must reach the pass that keeps it quantized.
	_, dequantizes := o.(op.DequantizeLinear)
	e.builder.Fold = !dequantizes
	out := e.builder.EmitN(count, o, in...)
	if err := e.builder.Err(); err != nil {
		panic(failure{errors.Unwrap(err)}) // the source node is named instead of the core one
	}
	if n := out[0].Def; n != nil && !dequantizes && rearrangesWeights(n) {
		return ir.FoldLazily(n)[:count]
	}
	out[0] = e.trace(out[0])
	return out
}

// rearrangesWeights reports whether n makes constants from constants that are no smaller.
// Lowerings need to know which operands are weights, and loops must not capture them.
func rearrangesWeights(n *ir.Node) bool {
	if _, control := n.Op.(ir.Control); control || !ir.Pure(n.Op) {
		return false
	}
	elements := 0
	for _, v := range n.In {
		if v != nil && (!v.IsConst() || v.Layout != "") {
			return false
		} else if v != nil {
			elements += v.Elements()
		}
	}
	return !slices.ContainsFunc(n.Out, func(v *ir.Value) bool { return !v.Static() || v.Elements() > elements })
}
