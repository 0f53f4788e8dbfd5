package tile

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// Local returns the op that makes box of n's first result from the parts of
// the operands that a Step names. If attributes is not nil, it replaces all
// operands after the first.
func Local(n *ir.Node, box Box) (_ ir.Op, attributes []*ir.Value) {
	a, shape := accessOf(n), box.Shape()
	if slices.Max(append([]int{0}, a.grain...)) == 0 {
		return n.Op, nil
	}
	switch o := n.Op.(type) {
	case op.Conv:
		if o.Window = a.localWindow(box); o.Groups > 1 {
			o.Groups = shape[1] / a.grain[1]
		}
		return o, nil
	case op.MaxPool:
		o.Window = a.localWindow(box)
		return o, nil
	case op.AveragePool:
		o.Window = a.localWindow(box)
		return o, nil
	case op.GroupNorm:
		o.Groups = shape[1] / a.grain[1]
		return o, nil
	case op.Reshape, op.Squeeze, op.Unsqueeze:
		return op.Reshape{}, []*ir.Value{op.Ints(shape...)}
	case op.Expand:
		return o, []*ir.Value{op.Ints(shape...)}
	case op.Slice:
		steps := make([]int, len(shape))
		for axis, l := range a.links[0] {
			steps[axis] = l.stride
		}
		return o, []*ir.Value{op.Ints(make([]int, len(shape))...), op.Ints(a.operand(0, box).Shape()...), nil, op.Ints(steps...)}
	}
	return n.Op, nil
}

// localWindow pads a tile only where it touches the edge of the image.
func (a *access) localWindow(box Box) op.Window {
	g, _ := geometryOf(a.node)
	for i, length := range g.In {
		if a.grain[2+i] > 0 {
			s := a.links[0][2+i].unclipped(box)
			g.Begin[i], g.End[i] = max(-s.Lo, 0), min(max(s.Hi-length, 0), g.End[i])
		}
	}
	return op.Window{Strides: g.Strides, Dilations: g.Dilations, Pads: slices.Concat(g.Begin, g.End)}
}

// LeastBytes is the VTCM that n needs if its op takes statistics over a whole
// row or image, which no tiling can cut. It is 0 for other ops: at worst they
// work in DRAM.
func LeastBytes(n *ir.Node) int {
	if work := op.WorkOf(n.Op); (work != op.WorkNorm && work != op.WorkSoftmax) || !n.Out[0].Static() || !n.In[0].Static() {
		return 0
	}
	corner := slices.Repeat(Box{{0, 1}}, n.Out[0].Rank())
	shape := accessOf(n).widen(corner).Shape()
	return target.Bytes(&n.In[0].Type, shape) + target.Bytes(&n.Out[0].Type, shape)
}
