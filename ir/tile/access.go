package tile

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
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
			box[axis] = Span{wanted[axis].Lo / grain * grain, min(roundUp(wanted[axis].Hi, grain), box[axis].Hi)}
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

func (a *access) arithmetic() bool {
	n, last := a.node, len(a.grain)-1
	switch o := n.Op.(type) {
	case op.Unary, op.Binary, op.Where, op.Cast, op.Convert:
		a.broadcast(0, 1, 2)
	case op.GLU, op.RoPE:
		a.broadcast(0, 1, 2)
		a.grain[last] = 0
	case op.Softmax:
		a.broadcast(0)
		a.grain[a.fromAxis(o.Axis)] = 0
	case op.LayerNorm:
		a.broadcast(0, 1, 2)
		clear(a.grain[a.fromAxis(o.Axis):])
	case op.RMSNorm:
		a.broadcast(0, 1)
		clear(a.grain[a.fromAxis(o.Axis):])
	case op.BatchNorm:
		a.broadcast(0)
		a.perChannel(1, 1)
	case op.GroupNorm:
		a.broadcast(0)
		a.perChannel(1, 1)
		clear(a.grain[2:])
		if o.Groups > 0 {
			a.grain[1] = n.In[0].Dim(1).Size / o.Groups
		}
	case op.Linear:
		a.broadcast(0)
		a.links[0][last] = link{}
		a.perChannel(1, last)
	case op.MatMul:
		return a.matMul()
	case op.Attention:
		a.attention(o)
	case op.Reduce:
		return a.reduce(o)
	default:
		return a.windowed()
	}
	return true
}

func (a *access) matMul() bool {
	left, right, last := a.links[0], a.links[1], len(a.grain)-1
	if len(left) < 2 || len(right) < 2 {
		return false
	}
	a.broadcast(0, 1)
	left[len(left)-2], left[len(left)-1] = same(last-1), link{}
	right[len(right)-2], right[len(right)-1] = link{}, same(last)
	return true
}

func (a *access) attention(o op.Attention) {
	sharing := a.node.In[0].Dim(1).Size / a.node.In[1].Dim(1).Size
	a.broadcast(0, 3)
	a.grain[1], a.grain[3] = sharing, 0
	if o.Causal {
		a.grain[2] = 0
	}
	for _, i := range []int{1, 2} {
		a.links[i][0], a.links[i][1] = same(0), blocks(1, sharing, 1)
	}
}

func (a *access) reduce(o op.Reduce) bool {
	reduced, known := op.ReducedAxes(a.node)
	if !known {
		return false
	}
	a.steeredBy(1)
	to := 0
	for axis, gone := range reduced {
		if !gone {
			a.links[0][axis] = same(to)
		}
		if !gone || o.KeepDims {
			to++
		}
	}
	return true
}

// steeredBy marks the operands from first on, which are constants, as attributes.
func (a *access) steeredBy(first int) {
	for i := first; i < len(a.inPlace); i++ {
		a.inPlace[i] = a.node.In[i] == nil || a.node.In[i].IsConst()
	}
}

// geometryOf gives the window of a convolution or a pooling.
func geometryOf(n *ir.Node) (g op.Geometry, ok bool) {
	var err error
	shape := func(i int) []int { return Whole(n.In[i]).Shape() }
	switch o := n.Op.(type) {
	case op.Conv:
		g, err = o.Geometry(shape(0), shape(1))
	case op.AveragePool:
		g, err = o.Geometry(shape(0))
	case op.MaxPool:
		g, err = o.Geometry(shape(0))
	default:
		return g, false
	}
	return g, err == nil && len(n.Out) == 1
}

func (a *access) windowed() bool {
	g, ok := geometryOf(a.node)
	if !ok {
		return false
	}
	x := a.links[0]
	x[0], x[1] = same(0), same(1)
	if conv, ok := a.node.Op.(op.Conv); ok {
		weight := a.node.In[1]
		a.perChannel(1, 1)
		if x[1] = (link{}); conv.Groups > 1 {
			a.grain[1] = weight.Dim(0).Size / conv.Groups
			x[1] = blocks(1, a.grain[1], weight.Dim(1).Size)
		}
	}
	for i := range g.In {
		x[2+i] = link{axis: 2 + i, per: 1, stride: g.Strides[i], offset: -g.Begin[i], extent: g.Extent(i)}
		// A tile must not lie wholly in the padding.
		if max(g.Begin[i], g.End[i]) >= g.Extent(i) || min(g.Begin[i], g.End[i]) < 0 {
			a.grain[2+i] = 0
		}
	}
	return true
}

func (a *access) movement() bool {
	n := a.node
	switch o := n.Op.(type) {
	case op.Reshape, op.Squeeze, op.Unsqueeze:
		a.steeredBy(1)
		a.reshape()
	case op.Expand:
		a.steeredBy(1)
		a.broadcast(0)
	case op.Transpose:
		for to, axis := range o.Order(len(a.grain)) {
			a.links[0][a.fromAxis(axis)] = same(to)
		}
	case op.Concat:
		for i := range n.In {
			a.broadcast(i)
		}
		a.grain[a.fromAxis(o.Axis)] = 0
	case op.Split:
		a.broadcast(0)
		a.grain[a.fromAxis(o.Axis)] = 0
	case op.Slice:
		return a.slice()
	case op.Pad:
		return a.pad(o)
	case op.Gather:
		a.gather(o)
	default:
		return false
	}
	return true
}

// reshape pairs the runs of axes that hold the same elements on both sides.
// Only the outermost axis of a run can be cut.
func (a *access) reshape() {
	from, to := Whole(a.node.In[0]).Shape(), Whole(a.node.Out[0]).Shape()
	clear(a.grain)
	for i, o := 0, 0; i < len(from) && o < len(to); {
		switch {
		case from[i] == 1:
			i++
		case to[o] == 1:
			o++
		default:
			parts := gcd(from[i], to[o])
			a.grain[o] = to[o] / parts
			a.links[0][i] = blocks(o, a.grain[o], from[i]/parts)
			left, right := from[i], to[o]
			for i, o = i+1, o+1; left != right; {
				if left < right {
					left, i = left*from[i], i+1
				} else {
					right, o = right*to[o], o+1
				}
			}
		}
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (a *access) slice() bool {
	spans, known := op.SliceSpans(a.node)
	if !known || slices.ContainsFunc(spans, func(s op.Span) bool { return s.Step < 0 }) {
		return false
	}
	a.steeredBy(1)
	for axis, s := range spans {
		a.links[0][axis] = link{axis: axis, per: 1, stride: s.Step, offset: s.Start, extent: 1}
	}
	return true
}

func (a *access) pad(o op.Pad) bool {
	pads, known := a.node.In[1].Ints()
	axes, axesKnown := a.node.Operand(3).Ints()
	begin, end, err := o.Amounts(len(a.grain), pads, axes)
	if !known || err != nil || !axesKnown && a.node.Operand(3) != nil {
		return false
	}
	a.steeredBy(1)
	a.broadcast(0)
	for axis := range a.grain {
		if begin[axis] != 0 || end[axis] != 0 {
			a.grain[axis] = 0
		}
	}
	return true
}

func (a *access) gather(o op.Gather) {
	data, indices := a.links[0], a.links[1]
	at := (o.Axis + len(data)) % len(data)
	for axis := range indices {
		indices[axis] = same(at + axis)
	}
	if a.inPlace[0] = a.node.In[0].IsConst(); a.inPlace[0] {
		clear(a.grain[:at])
		clear(a.grain[at+len(indices):])
		return
	}
	for axis := range data {
		if axis < at {
			data[axis] = same(axis)
		} else if axis > at {
			data[axis] = same(axis + len(indices) - 1)
		}
	}
}

// cutsBlocks reports whether a tile could end inside a quantization block.
func (a *access) cutsBlocks() bool {
	for i, v := range a.node.In {
		for axis, l := range a.links[i] {
			_, packed := layout.FormatOf(v.Layout)
			blocked := packed && axis > 0
			if q := v.Quant; q != nil && q.Block > 0 {
				blocked = q.Steps != nil && axis > 0 || q.Steps == nil && axis == q.Axis
			}
			if blocked && l.per > 0 && a.grain[l.axis] > 0 {
				return true
			}
		}
	}
	return false
}

// Local returns the op that makes box of n's first result from the parts of
// the operands that a Step names. If steering is not nil, it replaces all
// operands after the first.
func Local(n *ir.Node, box Box) (_ ir.Op, steering []*ir.Value) {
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
	switch n.Op.(type) {
	case op.Softmax, op.LayerNorm, op.RMSNorm, op.GroupNorm:
	default:
		return 0
	}
	if !n.Out[0].Static() || !n.In[0].Static() {
		return 0
	}
	corner := slices.Repeat(Box{{0, 1}}, n.Out[0].Rank())
	shape := accessOf(n).widen(corner).Shape()
	return target.Bytes(&n.In[0].Type, shape) + target.Bytes(&n.Out[0].Type, shape)
}
