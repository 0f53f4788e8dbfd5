package numerics

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// operands returns those of the node that makes v, if that is o in float. v may be nil.
func operands[T interface {
	comparable
	ir.Op
}](v *ir.Value, o T) []*ir.Value {
	if !op.Is(v, o) || !inFloat(v.Def) {
		return nil
	}
	return v.Def.In
}

// argument returns x for v = f(x), or nil.
func argument(v *ir.Value, f op.Unary) *ir.Value {
	if in := operands(v, f); in != nil {
		return in[0]
	}
	return nil
}

// withScalar is op.WithScalar for a node in float.
func withScalar(v *ir.Value, o op.Binary) (x *ir.Value, c float64) {
	if operands(v, o) == nil {
		return nil, 0
	}
	return op.WithScalar(v, o)
}

// withConstant returns the variable and the constant of a binary node that has one of each.
func withConstant(n *ir.Node) (x, c *ir.Value) {
	if _, binary := n.Op.(op.Binary); !binary || n.In[0].IsConst() == n.In[1].IsConst() {
		return nil, nil
	}
	if n.In[0].IsConst() {
		return n.In[1], n.In[0]
	}
	return n.In[0], n.In[1]
}

// affineOperand returns x if n only moves x, or adds a constant to it, or scales it by one.
func affineOperand(n *ir.Node) *ir.Value {
	if (ir.Is[op.Cast](n) || ir.Is[op.BatchNorm](n) || op.Has(n.Op, op.Rearranges)) && !n.In[0].IsConst() {
		return n.In[0]
	}
	if x, _ := withConstant(n); n.Op == op.Add || n.Op == op.Sub || n.Op == op.Mul || (n.Op == op.Div && x == n.In[0]) {
		return x
	}
	return nil
}

// activationOf returns the function that n applies last, and the op without it if that is a layer.
func activationOf(n *ir.Node) (act op.Unary, bare ir.Op) {
	switch o := n.Op.(type) {
	case op.Unary:
		return o, nil
	case op.Linear:
		return o.Act, op.Linear{}
	case op.Conv:
		return o.Act, op.Conv{Window: o.Window, Groups: o.Groups}
	case op.ConvTranspose:
		return op.Unary{}, o
	}
	return op.Unary{}, nil
}

// squared is op.Squared for a node in float.
func squared(v *ir.Value) *ir.Value {
	if x := op.Squared(v); x != nil && inFloat(v.Def) {
		return x
	}
	return nil
}

// summed returns x if v is the sum or the mean of x along some axes, or nil.
func summed(v *ir.Value) *ir.Value {
	if o, ok := ir.DefinedBy[op.Reduce](v); ok && (o.Fn == op.ReduceSum || o.Fn == op.ReduceMean) && inFloat(v.Def) {
		return v.Def.In[0]
	}
	return nil
}

// magnitudes returns the least and the greatest magnitude in a small constant, zeros aside.
func magnitudes(c *ir.Value) (least, most float64, ok bool) {
	numbers, ok := c.Floats()
	numbers = slices.DeleteFunc(numbers, func(x float64) bool { return x == 0 || math.IsNaN(x) })
	least = math.Inf(1)
	for _, x := range numbers {
		least, most = min(least, math.Abs(x)), max(most, math.Abs(x))
	}
	return least, most, ok && len(numbers) > 0
}

// with emits o(x, c).
func with(b *rewrite.Builder, o op.Binary, x *ir.Value, c float64) *ir.Value {
	return b.Emit(o, x, decompose.Number(x, c))
}

// mapped returns a lazy constant with f of each element of a plain one.
func mapped(c *ir.Value, f func(float64) float64) *ir.Value {
	return ir.ConstValue(c.Name, c.Const.Map(f))
}
