package onnx

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// term is what is known of one entry in a short list of integers. Exporters build each
// Reshape's target from Shape, Gather and Concat; following the entries through those keeps
// the fixed dimensions of a tensor whose other dimensions are open.
type term struct {
	known  bool
	number int
	// An entry that is not known may still be a dimension of a tensor.
	of   *ir.Value
	axis int
}

func (t term) dim() ir.Dim {
	switch {
	case t.known && t.number >= 0:
		return ir.Fixed(t.number)
	case t.of != nil:
		return t.of.Shape[t.axis]
	}
	return ir.Unknown
}

// termsOf returns nil unless v is a short list of integers.
func (e *emitter) termsOf(v *ir.Value) []term {
	if v == nil || !v.Static() || v.Elements() > ir.MaxRank || (v.DType != ir.I64 && v.DType != ir.I32) {
		return nil
	}
	if terms := e.terms[v]; terms != nil {
		return terms
	}
	terms := make([]term, v.Elements())
	numbers, _ := v.Ints()
	for i, number := range numbers {
		terms[i] = term{known: true, number: number}
	}
	return terms
}

// trace notes what is known of a new value, and returns it or the constant that it must be.
func (e *emitter) trace(v *ir.Value) *ir.Value {
	n := v.Def
	if n == nil {
		return v
	}
	e.learnShape(n)
	terms := e.termsOf(v)
	if len(terms) == 0 {
		return v
	}
	switch n.Op.(type) {
	case op.Shape:
		for axis, d := range n.In[0].Shape {
			terms[axis] = term{known: d.Known(), number: d.Size, of: n.In[0], axis: axis}
		}
	case op.Cast, op.Reshape, op.Squeeze, op.Unsqueeze:
		copy(terms, e.termsOf(n.In[0]))
	case op.Gather, op.Slice:
		e.pick(terms, n, 1)
	case op.Concat:
		e.pick(terms, n, len(n.In))
	default:
		return v
	}
	e.terms[v] = terms
	numbers := make([]int64, len(terms))
	for i, t := range terms {
		if numbers[i] = int64(t.number); !t.known {
			return v
		}
	}
	sizes, _ := v.Sizes()
	constant := ir.NewTensor(v.DType, sizes...)
	constant.SetInts(numbers)
	return ir.Const(constant)
}

// pick finds where a node moves the entries of its first few operands, by folding it on
// their serial numbers.
func (e *emitter) pick(result []term, n *ir.Node, lists int) {
	var all []term
	in := slices.Clone(n.In)
	for i, v := range in[:lists] {
		terms := e.termsOf(v)
		if terms == nil {
			return
		}
		sizes, _ := v.Sizes()
		serial := ir.NewTensor(ir.I64, sizes...)
		for j := range terms {
			ir.View[int64](serial)[j] = int64(len(all) + j)
		}
		in[i], all = ir.Const(serial), append(all, terms...)
	}
	scratch := ir.Builder{Fold: true}
	picked, _ := scratch.Emit(n.Op, in...).Ints()
	for i, serial := range picked {
		result[i] = all[serial]
	}
}

// learnShape gives the result of a Reshape or an Expand what is known of its target.
func (e *emitter) learnShape(n *ir.Node) {
	reshape, reshapes := n.Op.(op.Reshape)
	terms := e.terms[n.Operand(1)]
	if terms == nil || (!ir.Is[op.Expand](n) && !reshapes) {
		return
	}
	shape := make(ir.Shape, len(terms))
	for i, t := range terms {
		if shape[i] = t.dim(); reshapes && !reshape.AllowZero && shape[i].Size == 0 {
			shape[i] = n.In[0].Dim(i)
		}
	}
	if reshapes {
		learn(n.Out[0], shape)
	} else if wide, err := ir.Broadcast(n.In[0].Shape, shape); err == nil && !n.In[0].Unranked {
		learn(n.Out[0], wide)
	}
}

// simplifyReshape makes a computed target constant where it can: a dimension that stays in
// its place is copied, and a lone open one among fixed ones is what is left.
func (e *emitter) simplifyReshape(o op.Reshape, in []*ir.Value) (op.Reshape, []*ir.Value) {
	terms := e.terms[in[1]]
	if terms == nil {
		return o, in
	}
	sizes, open, fixed := make([]int, len(terms)), 0, 0
	for i, t := range terms {
		switch {
		case t.known && t.number == 0 && o.AllowZero:
			return o, in
		case t.known:
			sizes[i], fixed = t.number, fixed+min(max(t.number, 0), 1)
		case t.of != in[0] || t.axis != i: // equal names would not do: files reuse them carelessly
			sizes[i], open = -1, open+1
		}
	}
	if open > 0 && fixed != len(terms)-1 {
		return o, in
	}
	return op.Reshape{}, []*ir.Value{in[0], op.Ints(sizes...)}
}
