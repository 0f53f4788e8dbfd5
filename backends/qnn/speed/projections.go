package speed

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// projection returns v as a view of a Linear's result that nothing else reads on the way.
func (b builder) projection(v *ir.Value) (w view, l layer, ok bool) {
	for w := range b.views(v) {
		if _, linear := ir.DefinedBy[op.Linear](w.root); linear && w.private {
			l, ok = layerOf(w.root.Def)
			return w, l, ok
		}
	}
	return w, l, false
}

// splitProjection gives queries, keys and values a Linear each where one made them all, so that they need
// not be moved together and then taken apart.
func splitProjection(b builder, n *ir.Node) (results []*ir.Value) {
	parts, taken := partsOf(n), 0
	if parts == nil {
		return nil
	}
	for _, user := range b.users[n.In[0]] {
		others := partsOf(user)
		if others == nil || others[0].axis != parts[0].axis {
			return nil
		}
		for _, p := range others {
			taken += p.count
		}
	}
	w, l, ok := b.projection(n.In[0])
	if !ok || len(w.axes[parts[0].axis]) != 1 {
		return nil
	}
	columns, cut := l.weight.Dim(0).Size, w.axes[parts[0].axis][0]
	if cut.size*cut.stride != columns || taken > cut.size || len(parts)*len(b.users[n.In[0]]) > 3 {
		return nil
	}
	for i, p := range parts {
		count, row := p.count*cut.stride, func(r int) int { return p.start*cut.stride + r }
		if count%lanes != 0 {
			return nil
		}
		runs := slices.Concat(w.axes...)
		for k, r := range runs {
			if r == cut {
				runs[k].size = p.count
			} else if r.stride >= columns {
				runs[k].stride = r.stride / columns * count
			}
		}
		y := b.as(l.out, l.out.Def.Op, l.x, withRows(l.weight, count, row), withRows(l.bias, count, row))
		results = append(results, b.show(view{root: y, axes: [][]run{runs}}, sizes(n.Out[i])))
	}
	return results
}

// foldScale moves a positive factor, such as that of attention's queries, into the Linear before it.
func foldScale(b builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul || onlyMoves(n) {
		return nil
	}
	x, by, out := n.In[0], n.In[1], n.Out[0]
	if x.IsConst() {
		x, by = by, x
	}
	// A smaller factor could take fp16 weights under their normal range, and a larger one past it.
	factor, known := number(by)
	if !known || factor < 1.0/32 || factor > 1 || !b.readOnce(x) || x.DType != out.DType || (x.Quant == nil) != (out.Quant == nil) {
		return nil
	}
	stored := out
	if op.Is(x, op.Convert{}) && x.Quant != nil && b.readOnce(x.Def.In[0]) { // from bytes, which keep their codes
		x = x.Def.In[0]
		scale, zero, quantized := x.Quant.Scalar()
		if !quantized {
			return nil
		}
		stored = &ir.Value{Type: ir.Type{DType: x.DType, Quant: ir.PerTensor(scale*float32(factor), zero)}}
	}
	w, l, ok := b.projection(x)
	if !ok || op.ActivationOf(l.out.Def.Op) != (op.Unary{}) {
		return nil
	}
	w.root = b.as(stored, op.Linear{}, l.x, scaled(l.weight, float32(factor)), scaled(l.bias, float32(factor)))
	return b.Stored(b.show(w, sizes(out)), out)
}
