package cpu

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// chain is element-wise ops on F32 whose intermediate results nothing else reads. Its terms are its
// operands, and then the result of each link. Only Optimize makes it.
type chain struct{ links []link }

// link applies a Unary, a RoundHalf or a Binary to earlier terms.
type link struct {
	op    ir.Op
	terms []int
}

// mostLinks keeps the pieces that a chain works on in the first-level cache.
const mostLinks = 16

func (*chain) Name() string { return "elementwise" }

// follow returns the last term, given the operands and how to make a link's term from others.
func follow[T any](c *chain, operands []T, apply func(ir.Op, []T) (T, error)) (last T, err error) {
	terms := slices.Clone(operands)
	for _, l := range c.links {
		if last, err = apply(l.op, permuted(terms, l.terms)); err != nil {
			break
		}
		terms = append(terms, last)
	}
	return last, err
}

func (c *chain) Infer(in []*ir.Value) ([]ir.Type, error) {
	last, err := follow(c, in, func(o ir.Op, in []*ir.Value) (*ir.Value, error) {
		types, err := o.Infer(in)
		if err != nil {
			return nil, err
		}
		return &ir.Value{Type: types[0]}, nil
	})
	if err != nil {
		return nil, err
	}
	return []ir.Type{last.Type}, nil
}

func (c *chain) Eval(out, in []*ir.Tensor) error {
	last, err := follow(c, in, func(o ir.Op, in []*ir.Tensor) (*ir.Tensor, error) { return evaluate(o, in...) })
	if err == nil {
		copy(out[0].Data, last.Data)
	}
	return err
}

// chainable reports whether n can be a part of a chain.
func chainable(n *ir.Node) bool {
	switch o := n.Op.(type) {
	case op.Binary:
		if _, ok := vectorOperators[o]; !ok {
			return false
		}
	case op.Unary, RoundHalf, activated:
	default:
		return false
	}
	return plainFloats(n.In, n.Out)
}

// fuseChains gives each element-wise node, from the last to the first, those before it that only serve it.
func fuseChains(g *ir.Graph) {
	users, absorbed, position := g.Users(), rewrite.Patch{}, map[*ir.Node]int{}
	for i, n := range g.Nodes {
		position[n] = i
	}
	for _, last := range slices.Backward(g.Nodes) {
		if _, gone := absorbed[last]; gone || !chainable(last) {
			continue
		}
		if members := chainMembers(last, users); len(members) > 1 {
			slices.SortFunc(members, func(a, b *ir.Node) int { return position[a] - position[b] })
			for _, n := range members[:len(members)-1] {
				absorbed[n] = nil
			}
			becomeChain(last, members)
		}
	}
	absorbed.Apply(g, "cpu.fuseChains")
}

// chainMembers leaves out a node whose result may be smaller than the last's, since a chain computes every
// link for every element. The numbers would be the same.
func chainMembers(last *ir.Node, users map[*ir.Value][]*ir.Node) []*ir.Node {
	members := []*ir.Node{last}
	outside := func(n *ir.Node) bool { return !slices.Contains(members, n) }
	for i := 0; i < len(members); i++ {
		for _, v := range members[i].In {
			if len(members) < mostLinks && v.Def != nil && outside(v.Def) && chainable(v.Def) &&
				likelySameSizes(v.Type, last.Out[0].Type) && !slices.ContainsFunc(users[v], outside) {
				members = append(members, v.Def)
			}
		}
	}
	return members
}

// becomeChain makes last compute all the members, which are in the order of their graph.
func becomeChain(last *ir.Node, members []*ir.Node) {
	var operands []*ir.Value
	var sources []string
	term := map[*ir.Value]int{}
	for _, n := range members {
		sources = append(sources, n.Sources...)
		for _, v := range n.In {
			if _, seen := term[v]; !seen && !slices.Contains(members, v.Def) {
				term[v], operands = len(operands), append(operands, v)
			}
		}
	}
	c := &chain{}
	for _, n := range members {
		l := link{op: n.Op}
		for _, v := range n.In {
			l.terms = append(l.terms, term[v])
		}
		if a, ok := n.Op.(activated); ok {
			c.links = append(c.links, link{a.Binary, l.terms})
			l = link{a.act, []int{len(operands) + len(c.links) - 1}}
		}
		term[n.Out[0]], c.links = len(operands)+len(c.links), append(c.links, l)
	}
	last.Op, last.In, last.Sources = c, operands, sources
}
