package legalize

import (
	"cmp"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// fewerAxesOfNorm brings a norm to the one shape that the HTP is sure to get right: a matrix, or
// for the norms over channels an image.
func fewerAxesOfNorm(b *decompose.Builder, n *ir.Node) []*ir.Value {
	x, operands := n.In[0], slices.Clone(n.In)
	var last ir.Op
	var axis int
	switch o := n.Op.(type) {
	case op.GroupNorm, op.BatchNorm:
		if x.Rank() == safeRank || x.Rank() < 2 {
			return nil
		}
		width := ir.Count(sizes(x)[max(x.Rank()-1, 2):])
		operands[0] = b.Reshape(x, x.Dim(0).Size, x.Dim(1).Size, -1, width)
		return b.EmitN(1, o, operands...)
	case op.LayerNorm:
		last, axis = op.LayerNorm{Axis: -1, Eps: o.Eps}, axisIn(o.Axis, x)
	case op.RMSNorm:
		last, axis = op.RMSNorm{Axis: -1, Eps: o.Eps}, axisIn(o.Axis, x)
	default:
		return nil
	}
	width, fits := ir.Count(sizes(x)[axis:]), true
	operands[0] = b.Reshape(x, x.Elements()/width, width)
	for i, v := range n.In[1:] {
		if v != nil {
			fits = fits && v.Elements() == width && ir.Count(padded(sizes(v), x.Rank())[axis:]) == width
			operands[1+i] = b.Reshape(v, v.Elements())
		}
	}
	switch {
	case !fits:
		y := b.Reshape(b.Emit(last, operands[0]), sizes(x)...)
		return []*ir.Value{b.Add(b.Mul(y, n.In[1]), n.Operand(2))}
	case slices.Equal(operands, n.In):
		return nil
	}
	return b.EmitN(1, last, operands...)
}

// decomposeNorm applies a norm's gain and bias in nodes of their own, which may take them at run time.
func decomposeNorm(b *decompose.Builder, n *ir.Node) *ir.Value {
	x := n.In[0]
	perChannel := func(v *ir.Value) *ir.Value {
		if v == nil {
			return nil
		}
		return b.Reshape(v, append([]int{-1}, padded(nil, max(x.Rank()-2, 0))...)...)
	}
	switch o := n.Op.(type) {
	case op.BatchNorm:
		factor := b.Div(n.In[1], b.Emit(op.Sqrt, b.Plus(n.In[4], float64(o.Eps))))
		return b.Add(b.Mul(x, perChannel(factor)), perChannel(b.Sub(n.In[2], b.Mul(n.In[3], factor))))
	case op.GroupNorm:
		groups := cmp.Or(o.Groups, x.Dim(1).Size)
		y := b.Emit(op.LayerNorm{Axis: -1, Eps: o.Eps}, b.Reshape(x, x.Dim(0).Size*groups, -1))
		return b.Add(b.Mul(b.Reshape(y, sizes(x)...), perChannel(n.Operand(1))), perChannel(n.Operand(2)))
	}
	return nil
}
