package numerics

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
	"github.com/seam/seam/passes/internal/ranges"
)

var stableForms = []func(*rewrite.Builder, *ir.Node) *ir.Value{
	logOfSum, logOfProbability, logSumExp, logistic, softmax, rootOfSquares, quotientByNorm,
}

// expPlus returns u and c for v = exp(u) + c, with c positive.
func expPlus(v *ir.Value) (u *ir.Value, c float64) {
	if x, c := withScalar(v, op.Add); c > 0 {
		return argument(x, op.Exp), c
	}
	return nil, 0
}

// logOfSum makes a Softplus of log(c + exp(u)), and of log(exp(u) + exp(v)).
func logOfSum(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Log {
		return nil
	}
	switch u, c := expPlus(n.In[0]); {
	case u != nil && c == 1:
		return b.Emit(op.Softplus, u)
	case u != nil:
		return with(b, op.Add, b.Emit(op.Softplus, with(b, op.Sub, u, math.Log(c))), math.Log(c))
	}
	in := operands(n.In[0], op.Add)
	if in == nil || argument(in[0], op.Exp) == nil || argument(in[1], op.Exp) == nil {
		return nil
	}
	u, v := in[0].Def.In[0], in[1].Def.In[0]
	larger := b.Emit(op.Max, u, v)
	return b.Emit(op.Add, larger, b.Emit(op.Softplus, b.Emit(op.Sub, b.Emit(op.Min, u, v), finite(b, larger))))
}

// finite is x wherever an exponential of it could be taken. Subtracting it from an infinity gives no NaN.
func finite(b *rewrite.Builder, x *ir.Value) *ir.Value {
	return b.Emit(op.Clip(-ir.MaxHalf, ir.MaxHalf), x)
}

// logOfProbability takes the logarithm of a Softmax or a Sigmoid from its argument, since a small probability
// underflows.
func logOfProbability(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Log {
		return nil
	}
	p, complement := n.In[0], false
	if o, ok := ir.DefinedBy[op.Softmax](p); ok && !o.Log && inFloat(p.Def) {
		return b.Emit(op.Softmax{Axis: o.Axis, Log: true}, p.Def.In[0])
	}
	if in := operands(p, op.Sub); in != nil && in[0].Rank() <= in[1].Rank() {
		if one, _ := in[0].Float(); one == 1 {
			p, complement = in[1], true
		}
	}
	if p.Def == nil || !inFloat(p.Def) {
		return nil
	}
	act, layer := activationOf(p.Def)
	if act != op.Sigmoid {
		return nil
	}
	x := p.Def.In[0]
	if layer != nil {
		x = b.Emit(layer, p.Def.In...)
	}
	if !complement {
		x = b.Emit(op.Neg, x)
	}
	return b.Emit(op.Neg, b.Emit(op.Softplus, x))
}

// logSumExp takes the greatest term out of log(sum(exp(x))).
func logSumExp(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Log {
		return nil
	}
	x := argument(summed(n.In[0]), op.Exp)
	if x == nil || isShifted(x) {
		return nil
	}
	sum, axes := n.In[0].Def.Op.(op.Reduce), n.In[0].Def.Operand(1)
	peak := finite(b, b.Emit(op.Reduce{Fn: op.ReduceMax, KeepDims: true}, x, axes))
	rest := b.Emit(op.Log, b.Emit(sum, b.Emit(op.Exp, b.Emit(op.Sub, x, peak)), axes))
	return b.Emit(op.Add, rest, b.Emit(op.Reduce{Fn: op.ReduceMax, KeepDims: sum.KeepDims}, peak, axes))
}

// isShifted reports whether v is x - max(x), perhaps with a guard against an infinite maximum.
func isShifted(v *ir.Value) bool {
	if in := operands(v, op.Sub); in != nil && op.Is(in[1], op.Where{}) {
		return slices.ContainsFunc(in[1].Def.In, func(peak *ir.Value) bool {
			return op.Is(peak, op.Reduce{Fn: op.ReduceMax, KeepDims: true}) && peak.Def.In[0] == in[0]
		})
	}
	return ranges.LessItsMaximum(v)
}

// logistic makes a Sigmoid or a Tanh of a quotient by 1 + exp(u).
func logistic(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Div && n.Op != op.Reciprocal {
		return nil
	}
	u, c := expPlus(n.In[len(n.In)-1])
	if u == nil || c != 1 {
		return nil
	}
	if one, _ := n.In[0].Float(); n.Op == op.Reciprocal || (one == 1 && n.In[0].Rank() <= u.Rank()) {
		return b.Emit(op.Sigmoid, negated(b, u))
	}
	if argument(n.In[0], op.Exp) == u {
		return b.Emit(op.Sigmoid, u)
	}
	if x, one := withScalar(n.In[0], op.Sub); one == 1 && argument(x, op.Exp) == u {
		return b.Emit(op.Tanh, with(b, op.Mul, u, 0.5))
	}
	return b.Emit(op.Mul, n.In[0], b.Emit(op.Sigmoid, negated(b, u)))
}

func negated(b *rewrite.Builder, v *ir.Value) *ir.Value {
	if x := argument(v, op.Neg); x != nil {
		return x
	}
	return b.Emit(op.Neg, v)
}

// softmax takes the greatest term out of exp(x) / sum(exp(x)).
func softmax(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Div || !op.Is(n.In[1], op.Reduce{Fn: op.ReduceSum, KeepDims: true}) || summed(n.In[1]) != n.In[0] {
		return nil
	}
	x, axes := argument(n.In[0], op.Exp), n.In[1].Def.Operand(1)
	if x == nil || isShifted(x) {
		return nil
	}
	if list, _ := axes.Ints(); len(list) == 1 {
		return b.Emit(op.Softmax{Axis: list[0]}, x)
	}
	e := b.Emit(op.Exp, b.Emit(op.Sub, x, b.Emit(op.Reduce{Fn: op.ReduceMax, KeepDims: true}, x, axes)))
	return b.Emit(op.Div, e, b.Emit(n.In[1].Def.Op, e, axes))
}

// rootOfSquares says the root of a sum of squares with a Sqrt right after the sum or its epsilon, which is
// the form that legalization keeps from overflowing.
func rootOfSquares(b *rewrite.Builder, n *ir.Node) *ir.Value {
	v, exponent := withScalar(n.Out[0], op.Pow)
	if n.Op == op.Sqrt {
		v, exponent = n.In[0], 0.5
	}
	if math.Abs(exponent) != 0.5 {
		return nil
	}
	sum, floor := floored(v)
	shifted, _ := withScalar(v, op.Add)
	var root *ir.Value
	switch {
	case floor > 0 && squared(summed(sum)) != nil:
		root = with(b, op.Max, b.Emit(op.Sqrt, sum), math.Sqrt(floor))
	case n.Op != op.Sqrt && (squared(summed(v)) != nil || squared(summed(shifted)) != nil):
		root = b.Emit(op.Sqrt, v)
	default:
		return nil
	}
	if exponent < 0 {
		return b.Emit(op.Reciprocal, root)
	}
	return root
}

// floored returns x and c for v = max(x, c).
func floored(v *ir.Value) (x *ir.Value, c float64) {
	if clip, ok := ir.DefinedBy[op.Unary](v); ok && clip.Fn == op.FnClip && clip.Beta >= math.MaxFloat32 && inFloat(v.Def) {
		return v.Def.In[0], float64(clip.Alpha)
	}
	return withScalar(v, op.Max)
}

// quotientByNorm divides by a norm in place of multiplying by its reciprocal, which is huge for a row of zeros.
func quotientByNorm(b *rewrite.Builder, n *ir.Node) *ir.Value {
	for i := 0; n.Op == op.Mul && i < 2; i++ {
		divisor := argument(n.In[i], op.Reciprocal)
		if in := operands(n.In[i], op.Div); in != nil && in[0].Rank() <= in[1].Rank() {
			if one, _ := in[0].Float(); one == 1 {
				divisor = in[1]
			}
		}
		if divisor != nil && slices.Contains(normed(divisor), n.In[1-i]) {
			return b.Emit(op.Div, n.In[1-i], divisor)
		}
	}
	return nil
}

// normed returns the values of which v is a norm, or a product of norms, perhaps with floors and epsilons.
func normed(v *ir.Value) []*ir.Value {
	if v == nil || v.Def == nil || !inFloat(v.Def) {
		return nil
	}
	if terms := summed(v); terms != nil {
		return slices.DeleteFunc([]*ir.Value{squared(terms), argument(terms, op.Abs)}, func(x *ir.Value) bool { return x == nil })
	}
	if x, floor := floored(v); floor > 0 {
		return normed(x)
	}
	if x, eps := withScalar(v, op.Add); eps > 0 {
		return normed(x)
	}
	switch v.Def.Op.(type) {
	case op.Expand, op.Reshape, op.Unsqueeze:
		return normed(v.Def.In[0])
	}
	if in := operands(v, op.Mul); in != nil && in[0] != in[1] {
		if first := normed(in[0]); len(first) == 1 {
			if second := normed(in[1]); len(second) == 1 {
				return append(first, second...)
			}
		}
	}
	return normed(argument(v, op.Sqrt))
}
