package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// dropIdentity removes a node that gives back an operand unchanged.
func dropIdentity(_ *rewrite.Builder, n *ir.Node) *ir.Value {
	y := n.Out[0]
	if x := unchangedOperand(n); x != nil && x.DType == y.DType && x.Quant.Equal(y.Quant) && x.Layout == "" {
		return x
	}
	return nil
}

func unchangedOperand(n *ir.Node) *ir.Value {
	x, y := n.Operand(0), n.Out[0]
	var unchanged bool
	switch o := n.Op.(type) {
	case op.Cast:
		unchanged = !o.Saturate
	case op.Convert:
		unchanged = true
	case op.Reshape, op.Squeeze, op.Unsqueeze, op.Expand, op.Tile, op.Split:
		unchanged = sameShape(x, y)
	case op.Transpose:
		unchanged = !x.Unranked && slices.IsSorted(o.Order(x.Rank()))
	case op.Slice:
		spans, known := op.SliceSpans(n)
		unchanged = known && sameShape(x, y) && !slices.ContainsFunc(spans, func(s op.Span) bool { return s.Step != 1 })
	case op.Pad:
		pads, known := n.In[1].Ints()
		unchanged = known && !slices.ContainsFunc(pads, func(p int) bool { return p != 0 })
	case op.Concat:
		filled := slices.DeleteFunc(slices.Clone(n.In), func(v *ir.Value) bool { return v.Dim(o.Axis).Size == 0 })
		if len(filled) == 1 {
			return filled[0]
		}
	case op.Where:
		return decidedChoice(n)
	case op.Binary:
		return neutralized(o, n.In)
	}
	if unchanged {
		return x
	}
	return nil
}

// neutralized returns x for x+0, 0+x, x-0, x*1, 1*x, x/1 and x^1.
func neutralized(o op.Binary, in []*ir.Value) *ir.Value {
	neutral, has := map[op.Binary]float64{op.Add: 0, op.Sub: 0, op.Mul: 1, op.Div: 1, op.Pow: 1}[o]
	for i, pair := range eitherOrder(in) {
		if !has || (i > 0 && !op.Has(o, op.Commutative)) {
			break
		}
		if c, ok := scalar(pair[1], pair[0]); ok && c == neutral {
			return pair[0]
		}
	}
	return nil
}

// mergeTransposes makes one Transpose of two in a row.
func mergeTransposes(b *rewrite.Builder, n *ir.Node) *ir.Value {
	outer, ok := n.Op.(op.Transpose)
	if !ok || n.In[0].Unranked {
		return nil
	}
	between := n.In[0]
	inner, ok := ir.DefinedBy[op.Transpose](between)
	if !ok || !between.Quant.Equal(between.Def.In[0].Quant) {
		return nil
	}
	first, perm := inner.Order(between.Rank()), slices.Clone(outer.Order(between.Rank()))
	for i, axis := range perm {
		perm[i] = first[axis]
	}
	return b.Emit(op.Transpose{Perm: perm}, between.Def.In[0])
}
