package quantize

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

// passage is what a node does with a fill in an operand.
type passage struct {
	// factor is the result's fill over the operand's, or 0 if the result has none.
	factor float32
	// offset is how far the node may move the fill towards the data.
	offset float32
	// level is how far out the node itself needs the fill.
	level float32
}

// selects reports whether each element of n's results is one of an operand.
func selects(n *ir.Node) bool {
	switch o := n.Op.(type) {
	case op.Resize:
		return o.Mode == op.InterpolateNearest
	case op.ScatterElements:
		return o.Combine == ""
	case op.ScatterND:
		return o.Combine == ""
	}
	return op.Has(n.Op, op.Copies)
}

func compares(n *ir.Node) bool { return n != nil && op.Has(n.Op, op.Compares|op.Quantizable) }

// prefers returns 1 if n picks the largest of some numbers, -1 if the smallest, and else 0.
func prefers(n *ir.Node) float32 {
	reduce, _ := n.Op.(op.Reduce)
	arg, isArg := n.Op.(op.ArgMax)
	top, isTop := n.Op.(op.TopK)
	switch {
	case isOp(n, "min") || reduce.Fn == op.ReduceMin || arg.Min || top.Smallest:
		return -1
	case isOp(n, "max", "max_pool") || reduce.Fn == op.ReduceMax || isArg || isTop:
		return 1
	}
	return 0
}

// far returns how far r reaches on one side of zero.
func far(r stats.Range, sign float32) float32 { return max(sign*r.Lo, sign*r.Hi, 0) }

// beyond returns a level that the data in n's operands does not reach on one side.
func (f fills) beyond(n *ir.Node, r stats.Range, sign float32) float32 {
	if f.plans[f.index][n].activation != 8 {
		r = scaled(r, headroom)
	}
	if r == (stats.Range{}) {
		return 1
	}
	return far(r, sign) + r.Hi/fillGap - r.Lo/fillGap
}

// passage says what n does with the fill on side s of its operand i.
func (f fills) passage(n *ir.Node, i int, s side) passage {
	const leastGap = 4 // a fill must stay this far from the data, to be told from it by its size
	own, others := f.data(s), f.beside(n, i)
	past := f.beyond(n, own.Union(others), s.sign)
	switch {
	case !slices.Contains(dataOperands(n), i):
	case isOp(n, "mul", "div"):
		return f.scaling(n, i, s)
	case others.Magnitude() > f.found[s].size/leastGap:
	case n.Op == op.Neg:
		return passage{factor: -1}
	case isOp(n, "sub") && i == 1:
		return passage{factor: -1, offset: headroom * others.Magnitude()}
	case isOp(n, "add", "sub"):
		return passage{factor: 1, offset: headroom * others.Magnitude()}
	case selects(n) || (prefers(n) == s.sign && isOp(n, "min", "max")):
		return passage{factor: 1}
	case prefers(n) == s.sign || (prefers(n) != 0 && f.shows(n.Out[0], s)):
		return passage{factor: 1, level: exact}
	case prefers(n) != 0 || (compares(n) && !f.holdsFill(n, 1-i)):
		return passage{level: past}
	case ir.Is[op.Softmax](n) && s.sign < 0:
		if n.Op.(op.Softmax).Log || f.users.guarded(n) {
			return passage{factor: 1, level: exact}
		}
		return passage{level: past + maskMargin}
	case ir.Is[op.Unary](n):
		if from := flatFrom(n.Op.(op.Unary), s.sign); from < f.found[s].size {
			return passage{level: max(from, far(own, s.sign))}
		}
		if s.sign > 0 && homogeneous(n) {
			return passage{factor: 1, level: exact}
		}
	}
	return passage{level: exact}
}

// scaling is the passage through a product with one number or with a switch.
func (f fills) scaling(n *ir.Node, i int, s side) passage {
	number, constant := n.In[1-i].Float()
	switch {
	case isOp(n, "mul") && f.isSwitch(n.In[1-i]):
		return passage{factor: 1}
	case !constant || number == 0 || s.value.IsConst() || (isOp(n, "div") && i == 1):
		return passage{level: exact}
	case isOp(n, "div"):
		return passage{factor: float32(1 / number)}
	}
	return passage{factor: float32(number)}
}

// shows reports whether calibration saw the fill of side s in v, as when a whole window is filled.
func (f fills) shows(v *ir.Value, s side) bool {
	o := f.seen[v.Name]
	return o.reached() && o.values.Reaches(s.sign*f.found[s].size/2)
}

func (f fills) holdsFill(n *ir.Node, i int) bool {
	return f.found[sideOf(n, i, -1)] != nil || f.found[sideOf(n, i, 1)] != nil
}

// flatFrom returns the magnitude from which a function no longer changes on one side, or exact.
func flatFrom(u op.Unary, sign float32) float32 {
	switch flat := far(responsive(u), sign); {
	case flat < everything.Hi:
		return flat
	case u.Fn == op.FnHardSigmoid && u.Alpha > 0:
		return (1 + max(u.Beta, -u.Beta)) / u.Alpha
	case sign < 0 && op.Has(u, op.Decays):
		return maskMargin
	}
	return exact
}

// guarded reports whether a node's result is tested for NaN, as that of a softmax is where a row
// may be masked throughout.
func (u usage) guarded(n *ir.Node) bool {
	return slices.ContainsFunc(u[n.Out[0]], func(user *ir.Node) bool { return isOp(user, "is_nan") })
}
