package numerics

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/internal/ranges"
)

const (
	ruleConstant = "precision.constant"
	// An input that is centred on more than mostOffset, or on more than mostDeviations times its spread, loses
	// too much when it is rounded first.
	mostOffset     = 1024
	mostDeviations = 32
)

// keepConstants keeps in fp32 the nodes whose constants fp16 cannot hold, and the scaling of inputs that it cannot.
// The constant arithmetic next to them goes with them, since the numbers between are as extreme.
func keepConstants(g *ir.Graph, a *ranges.Analysis, kept Kept) {
	saturable, spread := envelope.MaySaturate(g), map[*ir.Node]bool{}
	for _, n := range g.Nodes {
		if !inFloat(n) || spread[n] {
			continue
		}
		if c := unrepresentable(n, a, saturable); c != 0 {
			kept.Add(ruleConstant, fmt.Sprintf("fp16 cannot hold the constant %.3g of %q", c, n.Label()),
				"fold that constant into a layer's weights, or apply it outside the model", affineRun(n, a, spread)...)
		}
	}
	for _, n := range g.Nodes {
		if n.Op == op.Pow && inFloat(n) && vanishingPower(n, a) {
			kept.Add(ruleConstant, fmt.Sprintf("the power %q can come out under 1e-35, where the HTP's is rubbish", n.Label()),
				"clip its operand in the model", n)
		}
	}
	for _, v := range g.Inputs {
		if n, offset := farCentre(v, a); n != nil && !spread[n] {
			kept.Add("precision.offset", fmt.Sprintf("input %q is centred on %.3g, where fp16 is too coarse for it", v.Name, offset),
				"centre and scale that input outside the model", affineRun(n, a, spread)...)
		}
	}
}

// unrepresentable returns a constant of n that matters and that fp16 cannot hold, or 0.
func unrepresentable(n *ir.Node, a *ranges.Analysis, saturable map[*ir.Value]bool) float64 {
	if act := op.ActivationOf(n.Op); act.Fn == op.FnClip && (act.Alpha > ir.MaxHalf || act.Beta < -ir.MaxHalf) {
		return float64(min(act.Alpha, act.Beta))
	}
	if act := op.ActivationOf(n.Op); act.Fn == op.FnClip && max(act.Alpha, -act.Alpha, act.Beta, -act.Beta) < ir.LeastNormalHalf {
		return float64(cmp.Or(act.Beta, act.Alpha))
	}
	for i, c := range n.In {
		if !c.IsConst() || c.DType != ir.F32 || !computesWith(n, i) || a.IsWeight(n, i) {
			continue
		}
		least, most, ok := magnitudes(c)
		r := a.Of(c)
		switch {
		case !ok:
		case most > ir.MaxHalf && !mayExceed(n, i, r, a, saturable):
			return math.Copysign(most, r.Low+r.High)
		case n.Op == op.Div && i == 1 && least < leastDivisor:
			return least
		case most < ir.LeastNormalHalf && scalesOrCompares(n, i):
			return most
		}
	}
	return 0
}

// vanishingPower reports whether a Pow with one constant operand can have a logarithm under -80.
func vanishingPower(n *ir.Node, a *ranges.Analysis) bool {
	base, exponent := a.Of(n.In[0]), a.Of(n.In[1])
	logs := []float64{math.Log(max(base.Low, -base.High, 0x1p-24)), math.Log(min(base.Peak(), ir.MaxHalf))}
	return (n.In[0].IsConst() || n.In[1].IsConst()) &&
		slices.ContainsFunc(logs, func(log float64) bool { return log*exponent.Low < -80 || log*exponent.High < -80 })
}

// computesWith reports whether an operand is among n's numbers, and does not merely steer it.
func computesWith(n *ir.Node, i int) bool {
	return ir.Is[op.Binary](n) || op.WorkOf(n.Op) == op.WorkNorm || ir.Is[ir.Product](n) || slices.Contains(op.Sources(n), n.In[i])
}

func scalesOrCompares(n *ir.Node, i int) bool {
	if op.WorkOf(n.Op) == op.WorkNorm {
		return i == 1
	}
	return n.Op == op.Mul || n.Op == op.Div || n.Op == op.Mod || n.Op == op.FMod || op.Has(n.Op, op.Compares)
}

// mayExceed reports whether operand i does its job though it saturates: as a bound that is never met, or as a fill
// that only has to be low.
func mayExceed(n *ir.Node, i int, r ranges.Range, a *ranges.Analysis, saturable map[*ir.Value]bool) bool {
	low, high := r.Low < -ir.MaxHalf, r.High > ir.MaxHalf
	_, attention := n.Op.(op.Attention)
	switch {
	case op.Has(n.Op, op.Compares):
		return true
	case n.Op == op.Min && !low:
		return true
	case n.Op == op.Sub && i == 1:
		return !low && saturable[n.Out[0]]
	case high:
		return false
	case n.Op == op.Max || (attention && i == 3):
		return true
	case n.Op == op.Mul:
		return a.Of(n.In[1-i]).Within(0, 1) && saturable[n.Out[0]]
	}
	return !ir.Is[ir.Product](n) && n.Op != op.Div && saturable[n.Out[0]]
}

// affineRun returns n, and if it is constant arithmetic or a move, all such nodes that are joined to it.
func affineRun(n *ir.Node, a *ranges.Analysis, seen map[*ir.Node]bool) []*ir.Node {
	run := []*ir.Node{n}
	seen[n] = true
	for i := 0; i < len(run) && affineOperand(n) != nil; i++ {
		next := []*ir.Node{affineOperand(run[i]).Def}
		for _, v := range run[i].Out {
			next = append(next, a.Users(v)...)
		}
		for _, m := range next {
			if m != nil && !seen[m] && inFloat(m) && affineOperand(m) != nil {
				run, seen[m] = append(run, m), true
			}
		}
	}
	return run
}

// farCentre returns the node that takes a large offset from an input, and the offset.
func farCentre(input *ir.Value, a *ranges.Analysis) (*ir.Node, float64) {
	for reached := []*ir.Value{input}; len(reached) > 0; reached = reached[1:] {
		for _, n := range a.Users(reached[0]) {
			if n == nil || affineOperand(n) != reached[0] {
				continue
			}
			// Small whole numbers are exact, and so is the complement of a mask.
			r := a.Of(reached[0])
			exact := (r.Whole && r.Peak() <= mostWhole) || switchInput(n.Out[0]) != nil
			if offset, deviations := centre(n, a); inFloat(n) && !exact && (offset > mostOffset || deviations > mostDeviations) {
				return n, offset
			}
			reached = append(reached, n.Out...)
		}
	}
	return nil, 0
}

// centre returns the offset that n removes, and how large that is after the scaling that follows.
func centre(n *ir.Node, a *ranges.Analysis) (offset, deviations float64) {
	if norm, ok := n.Op.(op.BatchNorm); ok {
		means, _ := n.In[3].Floats()
		variances, _ := n.In[4].Floats()
		for i := range min(len(means), len(variances)) {
			offset, deviations = max(offset, math.Abs(means[i])), max(deviations, math.Abs(means[i])/math.Sqrt(variances[i]+float64(norm.Eps)))
		}
		return offset, deviations
	}
	_, c := withConstant(n)
	offsets, _ := c.Floats()
	if (n.Op != op.Add && n.Op != op.Sub) || slices.ContainsFunc(offsets, func(x float64) bool { return math.Abs(x) > ir.MaxHalf }) {
		return 0, 0
	}
	var factors []float64
	if users := a.Users(n.Out[0]); len(users) == 1 && users[0] != nil && affineOperand(users[0]) != nil && (users[0].Op == op.Mul || users[0].Op == op.Div) {
		_, c = withConstant(users[0])
		factors, _ = c.Floats()
		for i := 0; users[0].Op == op.Div && i < len(factors); i++ {
			factors[i] = 1 / factors[i]
		}
	}
	for i, x := range offsets {
		if offset = max(offset, math.Abs(x)); len(factors) == 1 || len(factors) == len(offsets) {
			deviations = max(deviations, math.Abs(x*factors[i%len(factors)]))
		}
	}
	return offset, deviations
}
