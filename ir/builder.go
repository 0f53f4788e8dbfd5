package ir

import (
	"context"
	"fmt"
	"slices"
)

// foldedElements bounds the operands and results of what a builder folds: enough for
// arithmetic on shapes, too little for weights.
const foldedElements = 64

// Builder appends typed nodes to a graph. It keeps its first error and from then on
// returns placeholders, so that callers check once, at the end.
type Builder struct {
	// Sources is given to each node emitted.
	Sources []string
	// Fold makes small results of constants, and the shapes of static values, constants.
	Fold bool

	graph Graph
	err   error
}

// Input adds an input to the graph.
func (b *Builder) Input(name string, t Type) *Value {
	if err := t.Check(); err != nil {
		b.Fail(fmt.Errorf("input %q: %w", name, err))
	}
	v := &Value{Type: t, Name: name}
	b.graph.Inputs = append(b.graph.Inputs, v)
	return v
}

// Output adds an output to the graph.
func (b *Builder) Output(name string, v *Value) {
	b.graph.Outputs = append(b.graph.Outputs, Output{name, v})
}

// Emit adds a node and returns its first result.
func (b *Builder) Emit(op Op, in ...*Value) *Value { return b.EmitN(1, op, in...)[0] }

// EmitN adds a node and returns its first count results.
func (b *Builder) EmitN(count int, op Op, in ...*Value) []*Value {
	if b.err == nil {
		n := &Node{Op: op, In: slices.Clone(in), Sources: slices.Clone(b.Sources)}
		for len(n.In) > 0 && n.In[len(n.In)-1] == nil {
			n.In = n.In[:len(n.In)-1]
		}
		out, err := b.add(n)
		if err == nil && len(out) < count {
			err = fmt.Errorf("has %d results, but %d are used", len(out), count)
		}
		if err == nil {
			return out[:count:count]
		}
		b.Fail(n.Blame(err))
	}
	out := make([]*Value, count)
	for i := range out {
		out[i] = &Value{Type: Type{DType: F32, Unranked: true}}
	}
	return out
}

func (b *Builder) add(n *Node) ([]*Value, error) {
	types, err := Infer(n.Op, n.In)
	if err != nil {
		return nil, err
	}
	for _, t := range types {
		n.Out = append(n.Out, &Value{Type: t, Def: n})
	}
	if b.Fold {
		if folded := FoldSmall(n); folded != nil {
			return folded, nil
		}
	}
	b.graph.Nodes = append(b.graph.Nodes, n)
	return slices.Clone(n.Out), nil
}

// FoldSmall returns n's results as constants if they are few and follow from small
// constants or from a static shape; else nil. A node that fails is left to fail if it is
// ever run.
func FoldSmall(n *Node) []*Value {
	if reader, ok := n.Op.(ShapeReader); ok {
		if t, ok := reader.FromType(n.In[0].Type); ok {
			return []*Value{Const(t)}
		}
	}
	tooLarge := func(v *Value) bool { return v != nil && (!v.Static() || v.Elements() > foldedElements) }
	_, isControl := n.Op.(Control)
	if isControl || !Pure(n.Op) || slices.ContainsFunc(n.In, tooLarge) || slices.ContainsFunc(n.Out, tooLarge) {
		return nil
	}
	in := make([]*Tensor, len(n.In))
	for i, v := range n.In {
		var ok bool
		if in[i], ok = v.small(); v != nil && !ok {
			return nil
		}
	}
	results, err := Evaluate(context.Background(), n, in, nil)
	if err != nil {
		return nil
	}
	folded := make([]*Value, len(results))
	apply(folded, results, Const)
	return folded
}

// Fail records err unless an earlier error is held.
func (b *Builder) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Err returns the first error.
func (b *Builder) Err() error { return b.err }

// Graph returns what has been built, or the first error.
func (b *Builder) Graph() (*Graph, error) {
	if b.err != nil {
		return nil, b.err
	}
	g := b.graph
	return &g, nil
}
