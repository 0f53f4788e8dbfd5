package numerics

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
	"github.com/seam/seam/passes/internal/ranges"
)

// The least guards that work on the HTP. Below the first, fp16 has fewer than 7 bits; below the second, the
// HTP's division goes wrong.
const (
	leastGuard   = 0x1p-17
	leastDivisor = 0x1p-15
)

// mostUnderflowNodes bounds the search for what makes a guarded value.
const mostUnderflowNodes = 32

// guard is a floor or an epsilon that keeps a value from zero on its way to a logarithm or a division.
type guard struct {
	nodes   []*ir.Node // from the reader back to the one that holds the constant
	guarded *ir.Value
	amount  float64
	// lost says that fp16 cannot hold the amount, and tooSmall that the reader cannot take what comes of it.
	lost, tooSmall bool
}

// sensitiveOperand returns the operand of n whose nearness to zero decides n's result, or nil.
func sensitiveOperand(n *ir.Node) *ir.Value {
	if x, exponent := withScalar(n.Out[0], op.Pow); exponent < 0 {
		return x
	}
	switch n.Op {
	case op.Log, op.Reciprocal:
		return n.In[0]
	case op.Div:
		return n.In[1]
	}
	return nil
}

// guardOf returns the guard on n's sensitive operand, if there is one, and it can be reached.
func guardOf(n *ir.Node, a *ranges.Analysis) *guard {
	g, power := &guard{nodes: []*ir.Node{n}}, 1.0
	for v := sensitiveOperand(n); v != nil && v.Def != nil && inFloat(v.Def); {
		g.nodes = append(g.nodes, v.Def)
		if g.guarded, g.amount = guardIn(v.Def); g.amount > 0 {
			if !ir.Is[ir.Product](v.Def) && a.Of(g.guarded).Low > 64*max(g.amount, ir.LeastNormalHalf) {
				return nil
			}
			g.lost, g.tooSmall = g.amount < leastGuard, n.Op != op.Log && math.Pow(g.amount, power) < leastDivisor
			return g
		}
		x, exponent := withScalar(v, op.Pow)
		switch {
		case exponent > 0:
			v, power = x, power*exponent
		case v.Def.Op == op.Sqrt:
			v, power = v.Def.In[0], power/2
		case v.Def.Op == op.Add || v.Def.Op == op.Sub:
			return nil
		default:
			v = affineOperand(v.Def)
		}
	}
	return nil
}

// guardIn returns the positive amount by which n keeps x from zero. A layer may do so by its bias or its activation.
func guardIn(n *ir.Node) (x *ir.Value, amount float64) {
	var c *ir.Value
	switch act, layer := activationOf(n); {
	case act.Fn == op.FnClip:
		return n.In[0], float64(act.Alpha)
	case layer != nil && act == op.Unary{}:
		x, c = n.In[0], n.Operand(2)
	case n.Op == op.Add || n.Op == op.Max:
		x, c = withConstant(n)
	case n.Op == op.Where{} && n.In[1].IsConst():
		x, c = n.In[2], n.In[1]
	case n.Op == op.Where{}:
		x, c = n.In[1], n.In[2]
	}
	if numbers, _ := c.Floats(); len(numbers) > 0 {
		return x, slices.Min(numbers)
	}
	return nil, 0
}

// raiseFloor gives a quotient a divisor that fp16 holds, where the dividend vanishes with it: a vector over
// its norm, or a sum over a count.
func raiseFloor(b *rewrite.Builder, n *ir.Node, a *ranges.Analysis) *ir.Value {
	if n.Op != op.Div {
		return nil
	}
	if g := guardOf(n, a); g == nil || !g.tooSmall || !vanishes(n, g, a) {
		return nil
	}
	return b.Emit(op.Div, n.In[0], with(b, op.Max, n.In[1], ir.LeastNormalHalf))
}

func vanishes(n *ir.Node, g *guard, a *ranges.Analysis) bool {
	if n.Op != op.Div {
		return false
	}
	if count := a.Of(g.guarded); count.Whole && count.Low >= 0 && n.In[0].Def != nil {
		switch n.In[0].Def.Op.(type) {
		case op.Reduce, op.Cumulate, op.MatMul:
			return true
		}
	}
	vectors := normed(n.In[1])
	return len(vectors) > 0 && !slices.ContainsFunc(vectors, func(x *ir.Value) bool { return !isMultiple(n.In[0], x, 3) })
}

// isMultiple reports whether v is zero wherever x is, as far as a few products and sums show.
func isMultiple(v, x *ir.Value, depth int) bool {
	if v == x || v.Def == nil || depth == 0 {
		return v == x
	}
	if terms := summed(v); terms != nil {
		return isMultiple(terms, x, depth-1)
	}
	return slices.ContainsFunc(operands(v, op.Mul), func(factor *ir.Value) bool { return isMultiple(factor, x, depth-1) })
}

// keepGuards keeps in fp32 each guard that fp16 would lose, with its reader and with the nodes that make the small
// numbers which it is there for.
func keepGuards(graph *ir.Graph, a *ranges.Analysis, kept Kept) {
	for _, n := range graph.Nodes {
		if !inFloat(n) {
			continue
		}
		g := guardOf(n, a)
		if g == nil || (!g.tooSmall && (!g.lost || vanishes(n, g, a))) {
			continue
		}
		holder := g.nodes[len(g.nodes)-1]
		s := underflowSearch{seen: map[*ir.Node]bool{}}
		makers, squares := s.makers(g.guarded, !ir.Is[ir.Product](holder))
		if ir.Is[ir.Product](holder) && !squares {
			makers = nil
		}
		kept.Add("precision.guard", fmt.Sprintf("fp16 would lose the %.3g that keeps the operand of %q from zero", g.amount, n.Label()),
			"raise that floor or epsilon to 1e-4 in the model, if its results allow", append(g.nodes, makers...)...)
	}
}

type underflowSearch struct{ seen map[*ir.Node]bool }

// makers lists the nodes through which v's small numbers come, and reports whether they start at a square or an
// exponential, which is where ordinary numbers become too small for fp16. Only then is a layer on the way listed.
func (s underflowSearch) makers(v *ir.Value, throughLayer bool) (nodes []*ir.Node, starts bool) {
	n := v.Def
	if n == nil || !inFloat(n) || s.seen[n] || len(s.seen) == mostUnderflowNodes {
		return nil, false
	}
	s.seen[n] = true
	act := op.ActivationOf(n.Op)
	if _, softmax := n.Op.(op.Softmax); softmax || squared(v) != nil || act == op.Exp || act == op.Sigmoid || act == op.Softplus {
		return []*ir.Node{n}, true
	}
	from := op.Sources(n)
	switch _, reduces := n.Op.(op.Reduce); {
	case ir.Is[ir.Product](n) && throughLayer:
		from, throughLayer = n.In[:2], false
	case reduces || n.Op == op.Sqrt || n.Op == op.Abs || n.Op == op.Relu:
		from = n.In[:1]
	case n.Op == op.Add || n.Op == op.Sub || n.Op == op.Mul || n.Op == op.Div || n.Op == op.Max:
		from = n.In
	case from == nil:
		return nil, false
	}
	for _, x := range from {
		more, found := s.makers(x, throughLayer)
		nodes, starts = append(nodes, more...), starts || found
	}
	if ir.Is[ir.Product](n) && !starts {
		return nil, false
	}
	return append(nodes, n), starts
}
