package envelope

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// MaySaturate returns the values of g that may saturate at fp16's lowest number without harm: masks,
// masked scores and padding, whose readers all treat one very low number like another. What a product
// makes is never among them, since its low numbers differ for a reason.
func MaySaturate(g *ir.Graph) map[*ir.Value]bool {
	users, saturable := g.Users(), map[*ir.Value]bool{}
	decide := func(v *ir.Value) {
		// Attention's mask is also asked which keys it hides.
		masks := slices.ContainsFunc(users[v], func(n *ir.Node) bool { return n != nil && ir.Is[op.Attention](n) && n.Operand(3) == v })
		harmed := func(n *ir.Node) bool {
			return n == nil || (!tolerates(n, v, saturable) && (!masks || n.Op != op.Greater))
		}
		if len(users[v]) > 0 && !slices.ContainsFunc(users[v], harmed) {
			saturable[v] = true
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		if _, multiplies := n.Op.(ir.Product); !multiplies {
			for _, v := range n.Out {
				decide(v)
			}
		}
	}
	for _, v := range g.Inputs {
		decide(v)
	}
	return saturable
}

func tolerates(n *ir.Node, v *ir.Value, saturable map[*ir.Value]bool) bool {
	passes := !slices.ContainsFunc(n.Out, func(out *ir.Value) bool { return !saturable[out] })
	switch o := n.Op.(type) {
	case op.Softmax:
		return !o.Log
	case op.Attention:
		return !slices.Contains(n.In[:3], v)
	case op.Unary:
		low, _ := o.Varies()
		return op.Has(o, op.Monotonic) && (low >= -ir.MaxHalf || (passes && op.Has(o, op.Clamps)))
	case op.Reduce:
		return o.Fn == op.ReduceMax // its result is watched in its turn
	case op.MaxPool, op.ArgMax:
		return true
	case op.Binary:
		return o == op.Max || (passes && (o == op.Add || o == op.Min))
	case op.Cast:
		return passes
	}
	return passes && op.Has(n.Op, op.Copies)
}
