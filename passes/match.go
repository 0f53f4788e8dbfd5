package passes

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// onFloats keeps a fusion to nodes that compute floats of at most 32 bits, which is all
// that the fused ops' attributes can describe.
func onFloats(rule rewrite.Rule) rewrite.Rule {
	return func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		if len(n.Out) != 1 || !isSingleOrHalf(n.Out[0].Plain().DType) {
			return nil
		}
		return rule(b, n)
	}
}

func isSingleOrHalf(d ir.DType) bool { return d == ir.F32 || d == ir.F16 || d == ir.BF16 }

// interior reports whether v may vanish inside a fused node: one node reads it, and no
// quantization rounds it.
func interior(b *rewrite.Builder, v *ir.Value) bool {
	return v != nil && v.Def != nil && v.Quant == nil && b.Uses(v) == 1
}

// operandsOf returns the operands of the node that makes v, if that is o and v is not
// quantized; else nil.
func operandsOf[T interface {
	comparable
	ir.Op
}](v *ir.Value, o T) []*ir.Value {
	if !op.Is(v, o) || v.Quant != nil {
		return nil
	}
	return v.Def.In
}

// eitherOrder returns a binary node's operands both ways round.
func eitherOrder(in []*ir.Value) [][2]*ir.Value {
	if len(in) != 2 {
		return nil
	}
	return [][2]*ir.Value{{in[0], in[1]}, {in[1], in[0]}}
}

// scalar returns the number in a constant of one element that cannot raise the rank of like.
func scalar(v, like *ir.Value) (float64, bool) {
	if v.Rank() > max(like.Rank(), 0) {
		return 0, false
	}
	return v.Float()
}

// near allows for a constant having been rounded to type d, or typed with few digits.
func near(got, want float64, d ir.DType) bool {
	tolerance := map[ir.DType]float64{ir.F16: 1e-3, ir.BF16: 8e-3}[d]
	return math.Abs(got-want) <= max(tolerance, 1e-5)*math.Abs(want)
}

// plus returns x and c for v = x + c, with c a scalar constant.
func plus(v *ir.Value) (x *ir.Value, c float64, ok bool) {
	x, c = op.WithScalar(v, op.Add)
	return x, c, x != nil && v.Quant == nil
}

// scaledBy returns x and c for v = c * x, through any products and quotients with scalar
// constants. c is 1 if there are none.
func scaledBy(v *ir.Value) (x *ir.Value, c float64) {
	if dividend, divisor := op.WithScalar(v, op.Div); dividend != nil && v.Quant == nil {
		x, c = scaledBy(dividend)
		return x, c / divisor
	}
	if other, factor := op.WithScalar(v, op.Mul); other != nil && v.Quant == nil {
		x, c = scaledBy(other)
		return x, c * factor
	}
	return v, 1
}

// maxFactors is more than any pattern has.
const maxFactors = 6

// product is a tree of multiplications taken apart, so that patterns need not care how an
// exporter bracketed it.
type product struct {
	coefficient float64
	factors     []*ir.Value
}

// productOf takes n's result apart, down to leaf and to values that are no products. Small
// whole powers count as repeated factors. It has no factors if it has too many.
func productOf(n *ir.Node, leaf *ir.Value) product {
	p, budget := product{coefficient: 1}, 4*maxFactors
	var add func(v *ir.Value, root bool)
	add = func(v *ir.Value, root bool) {
		if budget--; budget < 0 {
			return
		}
		if c, ok := scalar(v, n.Out[0]); ok {
			p.coefficient *= c
			return
		}
		if v == leaf || v.Def == nil || (v.Quant != nil && !root) {
			p.factors = append(p.factors, v)
			return
		}
		switch c, constant := v.Def.Operand(1).Float(); {
		case v.Def.Op == op.Mul:
			add(v.Def.In[0], false)
			add(v.Def.In[1], false)
		case v.Def.Op == op.Div && constant:
			p.coefficient /= c
			add(v.Def.In[0], false)
		case v.Def.Op == op.Pow && constant && (c == 2 || c == 3):
			for range int(c) {
				add(v.Def.In[0], false)
			}
		default:
			p.factors = append(p.factors, v)
		}
	}
	if add(n.Out[0], true); budget < 0 || len(p.factors) > maxFactors {
		return product{}
	}
	return p
}

// powerOf returns c and k for v = c * x^k, or k = 0 if v is no such thing.
func powerOf(v, x *ir.Value) (c float64, k int) {
	if v == x {
		return 1, 1
	}
	if v.Def == nil || v.Quant != nil {
		return 0, 0
	}
	p := productOf(v.Def, x)
	if slices.ContainsFunc(p.factors, func(f *ir.Value) bool { return f != x }) {
		return 0, 0
	}
	return p.coefficient, len(p.factors)
}

// sameShape reports whether a and b are sure to have one shape.
func sameShape(a, b *ir.Value) bool {
	return !a.Unranked && !b.Unranked && slices.Equal(a.Shape, b.Shape) && !slices.Contains(a.Shape, ir.Unknown)
}

// alongAxis reports whether c is a plain constant that, broadcast against x, varies along
// the given axis alone and leaves x's shape as it is.
func alongAxis(c, x *ir.Value, axis int) bool {
	if !c.IsConst() || c.Quant != nil || c.Layout != "" || x.Unranked || c.Rank() > x.Rank() || !x.Dim(axis).Known() {
		return false
	}
	for i, d := range c.Shape {
		if at := x.Rank() - c.Rank() + i; d.Size != 1 && (at != axis || d != x.Shape[axis]) {
			return false
		}
	}
	return true
}

// vector returns a constant that alongAxis has accepted as a vector of the given length.
func vector(b *rewrite.Builder, c *ir.Value, length int) *ir.Value {
	return b.Emit(op.Expand{}, b.Emit(op.Reshape{}, c, op.Ints(-1)), op.Ints(length))
}
