package tile

import (
	"slices"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// access says which part of each operand a node needs for a part of its results.
type access struct {
	node *ir.Node
	// grain is, for each axis of the first result, the unit in which it can be
	// cut, or 0 if it cannot. Other results are cut on the same axes.
	grain []int
	// links holds, for each operand, a link for each of its axes.
	links [][]link
	// inPlace marks operands that never enter the VTCM: shapes and axes, which
	// only steer the op, and tables, of which a look-up reads a few rows.
	inPlace []bool
	// runs takes the place of links for a change of shape.
	runs []run
}

// link ties an axis of an operand to one of the result: index i of the result
// needs extent indices from i/per*stride + offset. The zero link needs all.
type link struct {
	axis, per, stride, offset, extent int
}

func same(axis int) link { return link{axis: axis, per: 1, stride: 1, extent: 1} }

// blocks links runs of per results to runs of size operands.
func blocks(axis, per, size int) link { return link{axis: axis, per: per, stride: size, extent: size} }

// unclipped returns the span that box needs, which may reach into padding.
func (l link) unclipped(box Box) Span {
	s := box[l.axis]
	return Span{s.Lo/l.per*l.stride + l.offset, (s.Hi-1)/l.per*l.stride + l.offset + l.extent}
}

// widen returns the least box that the node can compute and that holds wanted,
// a part of any result.
func (a *access) widen(wanted Box) Box {
	box := Whole(a.node.Out[0])
	for axis, grain := range a.grain {
		if grain > 0 {
			box[axis] = Span{wanted[axis].Lo / grain * grain, min(arith.RoundUp(wanted[axis].Hi, grain), box[axis].Hi)}
		}
	}
	if a.runs != nil {
		operand := Whole(a.node.In[0])
		for _, r := range a.runs {
			r.widen(box, operand)
		}
	}
	return box
}

// result returns the part of result i that is made along with box of the first.
func (a *access) result(i int, box Box) Box {
	part := Whole(a.node.Out[i])
	for axis, grain := range a.grain {
		if grain > 0 {
			part[axis] = box[axis]
		}
	}
	return part
}

// operand returns the part of operand i that box of the first result needs.
func (a *access) operand(i int, box Box) Box {
	part := Whole(a.node.In[i])
	for _, r := range a.runs {
		r.from.set(part, r.to.flat(box))
	}
	for axis, l := range a.links[i] {
		if l.per > 0 && a.grain[l.axis] > 0 {
			s := l.unclipped(box)
			part[axis] = Span{max(s.Lo, 0), min(s.Hi, part[axis].Hi)}
		}
	}
	return part
}

// accessOf analyses a node with static shapes. An op that is not known here is
// computed whole.
func accessOf(n *ir.Node) *access {
	a := &access{
		node: n, grain: slices.Repeat([]int{1}, n.Out[0].Rank()),
		links: make([][]link, len(n.In)), inPlace: make([]bool, len(n.In)),
	}
	for i, v := range n.In {
		if a.inPlace[i] = v == nil; v != nil {
			a.links[i] = make([]link, v.Rank())
		}
	}
	if !a.arithmetic() && !a.movement() || a.cutsBlocks() {
		clear(a.grain)
		a.runs = nil
	}
	return a
}

// broadcast links operands to the result from the last axis backwards.
func (a *access) broadcast(operands ...int) {
	for _, i := range operands {
		if i >= len(a.links) {
			continue
		}
		for axis := range a.links[i] {
			to := axis + len(a.grain) - len(a.links[i])
			if to >= 0 && a.node.In[i].Shape[axis] == a.node.Out[0].Shape[to] {
				a.links[i][axis] = same(to)
			}
		}
	}
}

// perChannel links the vectors among the operands from first on to one axis.
func (a *access) perChannel(first, axis int) {
	for i := first; i < len(a.links); i++ {
		if len(a.links[i]) > 0 {
			a.links[i][0] = same(axis)
		}
	}
}

// fromAxis resolves an axis of the result, which Infer has already checked.
func (a *access) fromAxis(axis int) int { return (axis + len(a.grain)) % max(len(a.grain), 1) }

// cutsBlocks reports whether a tile could end inside a quantization block.
func (a *access) cutsBlocks() bool {
	for i, v := range a.node.In {
		for axis, l := range a.links[i] {
			_, packed := layout.FormatOf(v.Layout)
			blocked := packed && axis > 0
			if q := v.Quant; q != nil && q.Block > 0 {
				blocked = q.Steps != nil && axis > 0 || q.Steps == nil && axis == q.Axis
			}
			if blocked && (a.runs != nil || l.per > 0 && a.grain[l.axis] > 0) {
				return true
			}
		}
	}
	return false
}
