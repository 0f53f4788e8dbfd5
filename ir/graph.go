// Package ir is the vocabulary that every stage of Seam shares: graphs of ops over typed
// SSA values, tensors, lazy constants, a builder, a verifier and a plain evaluation.
// The ops themselves are in package op. Its names may change in any release, except those in
// testdata/api.txt.
package ir

import (
	"fmt"
	"slices"
)

// Graph is a list of nodes in an order in which they can run. Nodes that touch the KV
// cache take effect in that order.
type Graph struct {
	Inputs  []*Value
	Nodes   []*Node
	Outputs []Output
	// Log lists the rewrites of the pass that is running. It is not stored.
	Log []Rewrite
}

// Rewrite is one firing of a rule.
type Rewrite struct {
	Rule string
	// Text, if set, tells the user of it, and Bound is its error if it approximates.
	Text, Bound string
	Sources     []string // of the node, if there is a Text
}

// Output is a result of a graph. Its name outlives rewrites of its value.
type Output struct {
	Name  string
	Value *Value
}

// Node is one application of an op.
type Node struct {
	Op      Op
	In      []*Value // nil for an optional operand that is absent
	Out     []*Value
	Sources []string // the nodes of the user's model that this one came from
}

// Value is a graph's input, a constant, or a node's result. Constants belong to no graph,
// and may be used in several.
type Value struct {
	Type
	Name  string    // the tensor's name in the user's model, if it has one
	Def   *Node     // nil for inputs and constants
	Const *Constant // nil for all but constants
}

// Const returns a value that holds t.
func Const(t *Tensor) *Value { return ConstValue("", NewConstant(t)) }

// ConstValue returns a named value for c.
func ConstValue(name string, c *Constant) *Value { return &Value{Type: c.Type, Name: name, Const: c} }

// IsConst reports whether v is present and constant.
func (v *Value) IsConst() bool { return v != nil && v.Const != nil }

// small returns the contents of a plain constant that is no weight: one small enough to
// read while planning.
func (v *Value) small() (*Tensor, bool) {
	if !v.IsConst() || v.Sequence || v.Quant != nil || v.Layout != "" || v.Bytes() > keptBytes {
		return nil, false
	}
	t, err := v.Const.Load()
	return t, err == nil
}

// Ints returns the elements of a small integer or Bool constant. v may be nil.
func (v *Value) Ints() ([]int, bool) {
	if v == nil || v.DType.IsFloat() {
		return nil, false
	}
	t, ok := v.small()
	if !ok {
		return nil, false
	}
	out := make([]int, t.Len())
	readNumbers(out, t)
	return out, true
}

// Floats returns the elements of a small plain constant. v may be nil.
func (v *Value) Floats() ([]float64, bool) {
	t, ok := v.small()
	if !ok {
		return nil, false
	}
	return t.Floats(), true
}

// Float returns the number in a plain constant of one element. v may be nil.
func (v *Value) Float() (float64, bool) {
	if v == nil || v.Elements() != 1 {
		return 0, false
	}
	numbers, ok := v.Floats()
	if !ok {
		return 0, false
	}
	return numbers[0], true
}

// Label names v for a message: by its own name, or else by the node that makes it.
func (v *Value) Label() string {
	switch {
	case v.Name != "":
		return v.Name
	case v.Def != nil:
		return v.Def.Label()
	}
	return v.String()
}

// Operand returns input i, or nil if it is absent.
func (n *Node) Operand(i int) *Value {
	if i >= len(n.In) {
		return nil
	}
	return n.In[i]
}

// Label names n for a message: by its first source node, or else by its op.
func (n *Node) Label() string {
	if len(n.Sources) > 0 {
		return n.Sources[0]
	}
	return n.Op.Name()
}

// Blame returns err with the node's name in front.
func (n *Node) Blame(err error) error {
	if len(n.Sources) == 0 {
		return fmt.Errorf("%s: %w", n.Op.Name(), err)
	}
	return fmt.Errorf("node %q (%s): %w", n.Label(), n.Op.Name(), err)
}

// Is reports whether n's op is a T. n may be nil.
func Is[T any](n *Node) bool {
	if n == nil {
		return false
	}
	_, ok := n.Op.(T)
	return ok
}

// DefinedBy returns the op that makes v, if it is a T. v may be nil.
func DefinedBy[T Op](v *Value) (op T, ok bool) {
	if v != nil && v.Def != nil {
		op, ok = v.Def.Op.(T)
	}
	return op, ok
}

// Users returns, for each value, the nodes that read it, once for each operand. A use as
// an output of the graph is a nil entry.
func (g *Graph) Users() map[*Value][]*Node {
	users := make(map[*Value][]*Node, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, v := range n.In {
			if v != nil {
				users[v] = append(users[v], n)
			}
		}
	}
	for _, o := range g.Outputs {
		users[o.Value] = append(users[o.Value], nil)
	}
	return users
}

// Clone returns a copy of g that shares only ops and constants with it.
func (g *Graph) Clone() *Graph {
	copies := make(map[*Value]*Value, len(g.Nodes))
	define := func(values []*Value, def *Node) []*Value {
		out := make([]*Value, len(values))
		for i, v := range values {
			out[i] = &Value{Type: v.Type, Name: v.Name, Def: def}
			copies[v] = out[i]
		}
		return out
	}
	use := func(v *Value) *Value {
		if c, ok := copies[v]; ok {
			return c
		}
		return v
	}
	c := &Graph{Inputs: define(g.Inputs, nil), Nodes: make([]*Node, len(g.Nodes)), Log: slices.Clip(g.Log)}
	for i, n := range g.Nodes {
		m := &Node{Op: n.Op, In: make([]*Value, len(n.In)), Sources: slices.Clone(n.Sources)}
		apply(m.In, n.In, use)
		if control, ok := n.Op.(Control); ok {
			bodies := slices.Clone(control.Subgraphs())
			apply(bodies, bodies, (*Graph).Clone)
			m.Op = control.WithSubgraphs(bodies)
		}
		m.Out = define(n.Out, m)
		c.Nodes[i] = m
	}
	for _, o := range g.Outputs {
		c.Outputs = append(c.Outputs, Output{o.Name, use(o.Value)})
	}
	return c
}

// Walk calls visit for g and then for every graph nested in it.
func (g *Graph) Walk(visit func(*Graph)) {
	visit(g)
	for _, n := range g.Nodes {
		if control, ok := n.Op.(Control); ok {
			for _, body := range control.Subgraphs() {
				body.Walk(visit)
			}
		}
	}
}

// SourcesOf lists the source nodes that the nodes came from, each once, in order.
func SourcesOf(nodes []*Node) []string {
	names, listed := []string{}, map[string]bool{}
	for _, n := range nodes {
		for _, name := range n.Sources {
			if !listed[name] {
				names, listed[name] = append(names, name), true
			}
		}
	}
	return names
}
