package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// canonicalReshape gives one spelling, a Reshape to a constant shape, to each chain of nodes
// that only changes a static shape.
func canonicalReshape(b *rewrite.Builder, n *ir.Node) *ir.Value {
	y := n.Out[0]
	sizes, static := y.Sizes()
	if !static || y.Elements() == 0 || !onlyReshapes(n) {
		return nil
	}
	if unwrapped := withoutFlattening(b, n); unwrapped != nil {
		return unwrapped
	}
	x := n.In[0]
	if x.Def != nil && op.KeepsBytes(x.Def.Op) && x.Quant.Equal(x.Def.In[0].Quant) {
		x = x.Def.In[0]
	} else if given, _ := n.Operand(1).Ints(); n.Op == (op.Reshape{}) && slices.Equal(given, sizes) && n.In[1].IsConst() {
		return nil
	}
	return b.Emit(op.Reshape{}, x, op.Ints(sizes...))
}

func onlyReshapes(n *ir.Node) bool {
	o, isTranspose := n.Op.(op.Transpose)
	if !isTranspose {
		return op.KeepsBytes(n.Op)
	}
	x := n.In[0]
	moved := slices.DeleteFunc(slices.Clone(o.Order(x.Rank())), func(axis int) bool { return x.Dim(axis).Size == 1 })
	return slices.IsSorted(moved)
}

// usualRank is the highest rank at which every target takes a Linear or a Transpose. No rewrite
// goes past it, since that could cost coverage.
const usualRank = 4

// withoutFlattening handles a node that an exporter has wrapped in a Reshape that flattens the
// leading axes and one, n, that restores them. It applies the node to the unflattened value.
func withoutFlattening(b *rewrite.Builder, n *ir.Node) *ir.Value {
	y, inner := n.Out[0], n.In[0]
	if !interior(b, inner) || y.Rank() > usualRank {
		return nil
	}
	flattened := operandsOf(inner.Def.Operand(0), op.Reshape{})
	if flattened == nil || flattened[0].Quant != nil || flattened[0].Rank() != y.Rank() {
		return nil
	}
	x, flat := flattened[0], inner.Def.In[0]
	keeps := func(trailing int) bool {
		tail := func(v *ir.Value) ir.Shape { return v.Shape[max(v.Rank()-trailing, 0):] }
		lead := max(y.Rank()-trailing, 0)
		return slices.Equal(x.Shape[:lead], y.Shape[:lead]) && slices.Equal(tail(x), tail(flat)) && slices.Equal(tail(y), tail(inner))
	}
	switch o := inner.Def.Op.(type) {
	case op.Linear:
		if keeps(1) {
			return b.Emit(o, append([]*ir.Value{x}, inner.Def.In[1:]...)...)
		}
	case op.Transpose:
		if y.Rank() >= 2 && slices.Equal(o.Perm, swapLastTwo(3)) && keeps(2) {
			return b.Emit(op.Transpose{Perm: swapLastTwo(y.Rank())}, x)
		}
	}
	return nil
}
