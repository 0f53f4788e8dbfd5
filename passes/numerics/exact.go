package numerics

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/internal/ranges"
)

// mostAngle is the largest angle that fp16 holds to within a sixtieth of a radian.
const mostAngle = 64

func keepExact(g *ir.Graph, a *ranges.Analysis, kept Kept) {
	keepWideIntegers(g, a, kept)
	keepCounts(g, a, kept)
	keepFollowers(g, kept)
}

// keepFollowers keeps the arithmetic on a single integer that a kept node makes, such as a length. It would otherwise
// become a region of its own.
func keepFollowers(g *ir.Graph, kept Kept) {
	for _, n := range g.Nodes {
		values := slices.DeleteFunc(slices.Concat(n.In, n.Out), func(v *ir.Value) bool { return v == nil || v.IsConst() })
		if len(values) != 2 || values[0].Def == nil || values[0].Def == n || len(values[0].Def.Sources) == 0 ||
			slices.ContainsFunc(values, func(v *ir.Value) bool {
				return !v.DType.IsInteger() || v.Quant != nil || !v.Static() || v.Elements() != 1
			}) {
			continue
		}
		if v, ok := kept[values[0].Def.Sources[0]]; ok {
			kept.Add(v.Rule, v.Reason, v.Remedy, n)
		}
	}
}

// keepWideIntegers keeps the nodes whose integers may pass 32 bits, to which the HTP cuts them.
func keepWideIntegers(g *ir.Graph, a *ranges.Analysis, kept Kept) {
	wide := func(v *ir.Value) bool {
		return v != nil && v.DType.IsInteger() && v.DType.Size() >= 4 && v.Quant == nil && !a.Of(v).Within(math.MinInt32, math.MaxInt32)
	}
	for _, n := range g.Nodes {
		// A valid position is small, whatever its bounds say.
		values := slices.DeleteFunc(slices.Clone(n.Out), a.OnlyIndexes)
		for i, v := range n.In {
			if (v.IsConst() && computesWith(n, i)) || (v != nil && !v.IsConst() && !a.OnlyIndexes(v)) {
				values = append(values, v)
			}
		}
		if at := slices.IndexFunc(values, wide); at >= 0 {
			kept.Add("precision.int64", fmt.Sprintf("%q may reach %.3g, and the HTP cuts integers to 32 bits", values[at].Label(), a.Of(values[at]).Peak()),
				"cast it to int32 in the model, if its numbers fit", n)
		}
	}
}

// count describes a float that follows from integers by arithmetic alone: an index, an offset or a position.
type count struct {
	largest float64 // the greatest magnitude on the way to it
	rounded bool    // something on the way is no whole number
	seed    bool    // it is a real number made whole, and so exact as it stands
	fill    bool    // it is large only by a constant that zeros and ones switch on, as in a mask
}

type counts struct {
	*ranges.Analysis
	of   map[*ir.Value]count
	kept Kept
	seen map[*ir.Node]bool
}

// keepCounts keeps the float arithmetic on whole numbers, wherever fp16's rounding would change what it is for.
func keepCounts(g *ir.Graph, a *ranges.Analysis, kept Kept) {
	c := counts{a, map[*ir.Value]count{}, kept, map[*ir.Node]bool{}}
	for _, n := range g.Nodes {
		if !inFloat(n) {
			continue
		}
		for _, v := range n.In {
			if from, counted := c.of[v]; counted && c.needsExact(n, v, from) {
				c.keep(v, n)
			}
		}
		c.keepSamples(n)
		c.follow(n)
	}
	for _, o := range g.Outputs {
		if from, counted := c.of[o.Value]; counted && from.largest > mostWhole && a.Of(o.Value).Whole && !from.seed && !from.fill {
			c.keep(o.Value, o.Value.Def)
		}
	}
}

func makesWhole(n *ir.Node) bool {
	cast, casts := n.Op.(op.Cast)
	return (op.Has(n.Op, op.Rounds) && n.Op != op.Sign) || (casts && cast.To.IsInteger())
}

func (c counts) follow(n *ir.Node) {
	var result count
	from := op.Sources(n)
	switch o := n.Op.(type) {
	case op.Cast:
		if n.In[0].DType.IsFloat() {
			from = n.In
		}
	case op.Binary:
		// A ratio of two counts is a real number.
		if from = n.In; o == op.Pow || (o == op.Div && !n.In[1].IsConst() && !c.Of(n.In[1]).Whole) {
			return
		}
	case op.Reduce, op.Cumulate:
		from = n.In[:1]
	case op.MatMul, op.Linear:
		from = n.In[:2]
	case op.Unary:
		if from = n.In; !makesWhole(n) && !op.Has(o, op.PiecewiseLinear) {
			return
		}
	default:
		if from == nil {
			return
		}
	}
	for _, v := range from {
		operand, counted := c.of[v]
		switch {
		case counted:
			result.largest, result.rounded, result.fill = max(result.largest, operand.largest), result.rounded || operand.rounded, result.fill || operand.fill
		case makesWhole(n):
			result.seed = true
		case !v.IsConst():
			return
		}
	}
	// What a look-up finds in a table of real numbers is no count.
	if len(from) == 1 && from[0].IsConst() && !c.Of(from[0]).Whole {
		return
	}
	for _, v := range n.Out {
		if r := c.Of(v); v.DType == ir.F32 {
			switched := (n.Op == op.Mul || n.Op == op.Where{}) && result.largest <= 1 && r.Peak() >= mostWhole
			c.of[v] = count{max(result.largest, r.Peak()), result.rounded || !r.Whole, result.seed, result.fill || switched}
		}
	}
}

// needsExact reports whether n would give another result for v in fp16.
func (c counts) needsExact(n *ir.Node, v *ir.Value, from count) bool {
	large := from.largest > mostWhole && !from.seed
	switch {
	case from.fill:
		return false
	case makesWhole(n) || n.Op == op.Mod || n.Op == op.FMod || n.Op == op.Equal:
		return large || from.rounded
	case op.Has(n.Op, op.Compares):
		return large
	case n.Op == op.Sin || n.Op == op.Cos || n.Op == op.Tan:
		return c.Of(v).Peak() > mostAngle && !from.seed
	case n.Op == op.Add || n.Op == op.Sub:
		// An offset would drown the real number that it is added to.
		other := n.In[0]
		if other == v {
			other = n.In[1]
		}
		_, counted := c.of[other]
		r := c.Of(v)
		return large && r.Whole && r.Peak() > mostWhole && !math.IsInf(r.Peak(), 0) && !other.IsConst() && (!counted || n.Op == op.Sub)
	}
	return false
}

// keep keeps a node, and the arithmetic that leads to its count v.
func (c counts) keep(v *ir.Value, n *ir.Node) {
	nodes := []*ir.Node{n}
	for pending := []*ir.Value{v}; len(pending) > 0; pending = pending[1:] {
		if from, counted := c.of[pending[0]]; counted && !from.seed && !c.seen[pending[0].Def] {
			def := pending[0].Def
			c.seen[def], nodes, pending = true, append(nodes, def), append(pending, def.In...)
		}
	}
	c.kept.Add("precision.exact", fmt.Sprintf("%q counts in floats, and fp16 would round it before %q", v.Label(), n.Label()),
		"do that arithmetic on integers in the model", nodes...)
}

// keepSamples keeps the scaling of real numbers to whole ones that fp16 cannot tell apart, such as the samples of a
// sound, and that of an input to positions in a table.
func (c counts) keepSamples(n *ir.Node) {
	if _, counted := c.of[n.Operand(0)]; !makesWhole(n) || counted {
		return
	}
	nodes, v, scale := []*ir.Node{n}, n.In[0], 1.0
	for v.Def != nil && inFloat(v.Def) {
		x := affineOperand(v.Def)
		if act, layer := activationOf(v.Def); layer == nil && act.Fn == op.FnClip {
			x = v.Def.In[0]
		}
		if x == nil {
			break
		}
		if _, factor := withConstant(v.Def); v.Def.Op == op.Mul {
			scale *= c.Of(factor).Peak()
		} else if v.Def.Op == op.Div {
			scale /= c.Of(factor).Peak()
		}
		nodes, v = append(nodes, v.Def), x
	}
	if (scale > mostWhole && !math.IsInf(scale, 0)) || (v.Def == nil && c.reachesIndex(n.Out[0], 8)) {
		c.kept.Add("precision.exact", fmt.Sprintf("%q makes whole numbers that fp16 would round first", n.Label()),
			"make them outside the model", nodes...)
	}
}

// reachesIndex reports whether v becomes a position in a table within a few nodes.
func (c counts) reachesIndex(v *ir.Value, depth int) bool {
	return depth > 0 && slices.ContainsFunc(c.Users(v), func(n *ir.Node) bool {
		return n != nil && (ranges.IndexesWith(n, v) || (len(n.Out) == 1 && c.Of(n.Out[0]).Whole && c.reachesIndex(n.Out[0], depth-1)))
	})
}
