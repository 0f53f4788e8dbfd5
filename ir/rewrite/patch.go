package rewrite

import (
	"slices"

	"github.com/seam/seam/ir"
)

// Patch gives the nodes that take the place of each of some others. They write the results of the node
// that they replace, and may include it; an empty list removes it. A patch suits a rewrite that must
// keep nodes and values as they are, or that reads a node's users. It checks no type, which is left
// to the verifier after the pass.
type Patch map[*ir.Node][]*ir.Node

// Apply makes the patch in g, but not in its subgraphs. It logs each node under rule, unless that is empty.
func (p Patch) Apply(g *ir.Graph, rule string) {
	nodes := make([]*ir.Node, 0, len(g.Nodes))
	for _, n := range g.Nodes {
		parts, patched := p[n]
		if !patched {
			nodes = append(nodes, n)
			continue
		}
		for _, part := range parts {
			for _, v := range part.Out {
				v.Def = part
			}
		}
		if nodes = append(nodes, parts...); rule != "" {
			Log(g, ir.Rewrite{Rule: rule}, n)
		}
	}
	g.Nodes = nodes
}

// Node returns a node with one result of type t, which stands for the same source nodes as like.
func Node(like *ir.Node, o ir.Op, t ir.Type, in ...*ir.Value) *ir.Node {
	n := &ir.Node{Op: o, In: in}
	if like != nil {
		n.Sources = slices.Clone(like.Sources)
	}
	n.Out = []*ir.Value{{Type: t, Def: n}}
	return n
}

// After returns n and then the nodes of build, of which the last makes n's result in its place.
// build gets the value that n makes from now on.
func After(n *ir.Node, build func(*ir.Value) []*ir.Node) []*ir.Node {
	result := n.Out[0]
	n.Out[0] = &ir.Value{Type: result.Type, Def: n}
	nodes := append([]*ir.Node{n}, build(n.Out[0])...)
	result.Def = nodes[len(nodes)-1]
	result.Def.Out[0] = result
	return nodes
}
