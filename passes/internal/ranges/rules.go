package ranges

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// ofResult bounds result i of a node, as a real number, if there is a rule for it.
func (a *Analysis) ofResult(n *ir.Node, i int) (_ Range, known bool) {
	if n.Out[i].DType == ir.Bool {
		return Range{0, 1, true}, true
	}
	if moved := op.Sources(n); moved != nil {
		r := a.Of(moved[0])
		for _, v := range moved[1:] {
			r = r.union(a.Of(v))
		}
		if n.Op == (op.Pad{Mode: op.PadConstant}) && len(moved) == 1 {
			r = r.union(zero)
		}
		return r, true
	}
	switch o := n.Op.(type) {
	case op.Unary:
		return ofFunction(o, a.Of(n.In[0])), true
	case op.Binary:
		return a.ofBinary(o, n)
	case op.Cast, op.Convert:
		return a.Of(n.In[0]), true
	case op.Reduce:
		return a.ofReduction(o.Fn, n)
	case op.Cumulate:
		axis, fixed := n.In[1].Ints()
		if fixed && !o.Product {
			return a.Of(n.In[0]).summed(0, length(n.In[0].Dim(axis[0]))), true
		}
	case op.Softmax:
		if o.Log {
			return notNegative.negated(), true
		}
		return Range{High: 1}, true
	case op.AveragePool:
		return a.Of(n.In[0]).union(Range{}), true
	case op.MatMul:
		return a.Of(n.In[0]).times(a.Of(n.In[1])).summed(0, length(n.In[0].Dim(-1))), true
	case op.Linear, op.Conv:
		return a.ofProduct(n, op.ActivationOf(o)), true
	}
	return a.ofChoice(n, i)
}

// ofChoice bounds the elements that a node picks by their order, and their positions.
func (a *Analysis) ofChoice(n *ir.Node, i int) (_ Range, known bool) {
	var count float64
	switch o := n.Op.(type) {
	case op.ArgMax:
		count = length(n.In[0].Dim(o.Axis))
	case op.TopK:
		count = length(n.In[0].Dim(o.Axis))
	case op.MaxPool, op.NonZero:
		count = math.Inf(1)
		if n.In[0].Static() {
			count = float64(n.In[0].Elements())
		}
	default:
		return Range{}, false
	}
	if i == 0 && (n.Out[0].Plain().DType.IsFloat() || len(n.Out) == 2) {
		return a.Of(n.In[0]), true
	}
	return Range{0, max(count-1, 0), true}, true
}

func length(d ir.Dim) float64 {
	switch {
	case d.Known():
		return float64(d.Size)
	case d.Max > 0:
		return float64(d.Max)
	}
	return math.Inf(1)
}

func (a *Analysis) ofProduct(n *ir.Node, act op.Unary) Range {
	r := anything
	if x, w := a.Of(n.In[0]), n.In[1]; w.Static() && w.Elements() > 0 && (x.Low >= 0 || !math.IsInf(x.Peak(), 0)) {
		r = x.times(a.Of(w)).summed(0, float64(w.Elements()/w.Dim(0).Size))
		if bias := n.Operand(2); bias != nil {
			r = r.plus(a.Of(bias))
		}
	}
	return ofFunction(act, r)
}

func ofFunction(u op.Unary, x Range) Range {
	f := u.Function()
	switch u.Fn {
	case "":
		return x
	case op.Neg.Fn:
		return x.negated()
	case op.Abs.Fn:
		return x.magnitudes()
	case op.Reciprocal.Fn:
		return x.inverse()
	case op.Sin.Fn, op.Cos.Fn:
		return Range{Low: -1, High: 1}
	case op.Sqrt.Fn, op.Log.Fn:
		return spanning(max(x.Low, 0), max(x.High, 0)).through(f)
	case op.FnLeakyRelu, op.FnElu:
		return x.through(f).union(Range{})
	}
	switch {
	case op.Has(u, op.Monotonic|op.Rounds):
		return Range{f(x.Low), f(x.High), true}
	case op.Has(u, op.Clamps):
		low, high := f(x.Low), f(x.High)
		return Range{low, high, x.Whole && low == math.Trunc(low) && high == math.Trunc(high)}
	case op.Has(u, op.Monotonic):
		return x.through(f)
	case op.Has(u, op.Gated):
		return Range{Low: op.GatedFloor, High: max(x.High, 0)}
	}
	return anything
}

func (a *Analysis) ofBinary(o op.Binary, n *ir.Node) (_ Range, known bool) {
	x, y := a.Of(n.In[0]), a.Of(n.In[1])
	switch o {
	case op.Add:
		return x.plus(y), true
	case op.Sub:
		r := x.plus(y.negated())
		if LessItsMaximum(n.Out[0]) {
			r.High = 0
		}
		return r, true
	case op.Mul:
		if n.In[0] == n.In[1] {
			x, y = x.magnitudes(), x.magnitudes()
		}
		return x.times(y), true
	case op.Div:
		if n.Out[0].Plain().DType.IsInteger() && y.Low <= 0 && y.High >= 0 {
			return x.union(x.negated()), true
		}
		return x.times(y.inverse()), true
	case op.Max:
		return Range{max(x.Low, y.Low), max(x.High, y.High), x.Whole && y.Whole}, true
	case op.Min:
		return Range{min(x.Low, y.Low), min(x.High, y.High), x.Whole && y.Whole}, true
	case op.Mod:
		return Range{min(y.Low, 0), max(y.High, 0), x.Whole && y.Whole}, true
	case op.FMod:
		return Range{max(min(x.Low, 0), -y.Peak()), min(max(x.High, 0), y.Peak()), x.Whole && y.Whole}, true
	case op.Pow:
		return power(x, y), true
	case op.ShiftLeft:
		return x.times(y.through(math.Exp2)), true
	case op.ShiftRight:
		return x.union(zero), true
	case op.BitAnd, op.BitOr, op.BitXor:
		bits := 2 * max(x.Peak(), y.Peak())
		if o == op.BitAnd && y.Low >= 0 {
			return y.union(zero), true
		}
		return Range{max(-bits, ofType(n.Out[0].DType).Low), bits, true}, true
	}
	return Range{}, false
}

func power(x, exponent Range) Range {
	if exponent.Low != exponent.High {
		if x.Low < 0 {
			return anything
		}
		return spanning(math.Pow(x.Low, exponent.Low), math.Pow(x.Low, exponent.High), math.Pow(x.High, exponent.Low), math.Pow(x.High, exponent.High), 1)
	}
	p := exponent.Low
	switch odd := math.Abs(math.Mod(p, 2)) == 1; {
	case odd && p < 0 && x.Low < 0:
		return anything
	case !odd:
		x = x.magnitudes()
	}
	r := x.through(func(base float64) float64 { return math.Pow(base, p) })
	r.Whole = x.Whole && exponent.Whole && p >= 0
	return r
}

func (a *Analysis) ofReduction(fn op.Reduction, n *ir.Node) (_ Range, known bool) {
	x, least, most := a.Of(n.In[0]), 0.0, math.Inf(1)
	if in, out := n.In[0], n.Out[0]; in.Static() && out.Static() && out.Elements() > 0 {
		least = float64(in.Elements() / out.Elements())
		most = least
	}
	switch fn {
	case op.ReduceMax, op.ReduceMin:
		return x, true
	case op.ReduceMean:
		return x.real(), true
	case op.ReduceSum:
		r := x.summed(least, most)
		if in := n.In[0]; op.Is(in, op.Exp) && LessItsMaximum(in.Def.In[0]) && sameAxes(n, in.Def.In[0].Def.In[1].Def) {
			r.Low = 1
		}
		return r, true
	}
	bound := math.Pow(max(x.Peak(), 1), most)
	if n.Out[0].Plain().DType.IsInteger() {
		bound = min(bound, math.MaxFloat64)
	}
	return Range{-bound, bound, x.Whole}, true
}

// LessItsMaximum reports whether v is x - max(x), with the maximum taken along some axes.
func LessItsMaximum(v *ir.Value) bool {
	return op.Is(v, op.Sub) && op.Is(v.Def.In[1], op.Reduce{Fn: op.ReduceMax, KeepDims: true}) && v.Def.In[1].Def.In[0] == v.Def.In[0]
}

func sameAxes(a, b *ir.Node) bool {
	first, known := op.ReducedAxes(a)
	second, _ := op.ReducedAxes(b)
	return known && slices.Equal(first, second)
}
