package passes

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// gated returns x for n = c * x * gate, given how to find x and c from the gate's value.
// x may itself be a product, so it must be known before the factors can be compared.
func gated(n *ir.Node, argument func(gate *ir.Value) (x *ir.Value, c float64)) *ir.Value {
	if n.Op != op.Mul && n.Op != op.Div {
		return nil
	}
	for _, gate := range productOf(n, nil).factors {
		x, c := argument(gate)
		if x == nil || n.Out[0].Rank() != x.Rank() {
			continue
		}
		p := productOf(n, x)
		for _, pair := range eitherOrder(p.factors) {
			if pair == [2]*ir.Value{x, gate} && near(p.coefficient, c, x.DType) {
				return x
			}
		}
	}
	return nil
}

// onePlus returns u for v = 1 + f(u).
func onePlus(v *ir.Value, f op.Unary) *ir.Value {
	if x, c, ok := plus(v); ok && c == 1 {
		if in := operandsOf(x, f); in != nil {
			return in[0]
		}
	}
	return nil
}

// fuseGELU recognizes x/2 * (1 + erf(x/√2)), and its approximation by tanh.
func fuseGELU(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if x := gated(n, func(gate *ir.Value) (*ir.Value, float64) {
		return divided(onePlus(gate, op.Erf), 1/math.Sqrt2), 0.5
	}); x != nil {
		return b.Emit(op.Gelu, x)
	}
	if x := gated(n, func(gate *ir.Value) (*ir.Value, float64) {
		return geluPolynomial(onePlus(gate, op.Tanh)), 0.5
	}); x != nil {
		return b.Emit(op.GeluTanh, x)
	}
	return nil
}

// divided returns x for v = c * x, where one node does the multiplying. v may be nil.
func divided(v *ir.Value, c float64) *ir.Value {
	if v == nil || v.Def == nil {
		return nil
	}
	for _, x := range v.Def.In {
		if x == nil || x.IsConst() {
			continue
		}
		if factor, k := powerOf(v, x); k == 1 && near(factor, c, x.DType) {
			return x
		}
	}
	return nil
}

// geluPolynomial returns x for v = √(2/π) * (x + 0.044715 x³), which some models write as
// √(2/π) * x * (1 + 0.044715 x²). v may be nil.
func geluPolynomial(v *ir.Value) *ir.Value {
	const cubic = 0.044715
	outer := math.Sqrt(2 / math.Pi)
	for _, pair := range eitherOrder(operandsOf(divided(v, outer), op.Add)) {
		if c, k := powerOf(pair[1], pair[0]); k == 3 && near(c, cubic, v.DType) {
			return pair[0]
		}
	}
	if v == nil || v.Def == nil {
		return nil
	}
	return gated(v.Def, func(gate *ir.Value) (*ir.Value, float64) {
		square, one, ok := plus(gate)
		if !ok || one != 1 || square.Def == nil {
			return nil, 0
		}
		if p := productOf(square.Def, nil); len(p.factors) == 2 && p.factors[0] == p.factors[1] && near(p.coefficient, cubic, v.DType) {
			return p.factors[0], outer
		}
		return nil, 0
	})
}

// fuseGatedActivation recognizes SiLU, x * sigmoid(x), and HardSwish, x * hard_sigmoid(x).
func fuseGatedActivation(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul {
		return nil
	}
	for _, pair := range eitherOrder(n.In) {
		x, gate := pair[0], pair[1]
		f, ok := ir.DefinedBy[op.Unary](gate)
		switch {
		case !ok || !interior(b, gate) || gate.Def.In[0] != x:
		case f == op.Sigmoid:
			return b.Emit(op.SiLU, x)
		case f.Fn == op.FnHardSigmoid && near(float64(f.Alpha), 1.0/6, ir.F32) && f.Beta == 0.5:
			return b.Emit(op.HardSwish, x)
		}
	}
	return nil
}
