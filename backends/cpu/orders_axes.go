package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/nest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// axis returns where an axis, which may count from the end, is stored.
func (o order) axis(axis int) int { return o[(axis+len(o))%len(o)] }

func (o order) axes(axes []int) []int {
	stored := make([]int, len(axes))
	for i, axis := range axes {
		stored[i] = o.axis(axis)
	}
	return stored
}

// without returns the order of what is left when some axes are removed.
func (o order) without(axes []int) order {
	removed, left := o.axes(axes), order{}
	for _, stored := range o {
		if !slices.Contains(removed, stored) {
			below := slices.DeleteFunc(slices.Clone(removed), func(r int) bool { return r > stored })
			left = append(left, stored-len(below))
		}
	}
	return left
}

// alongAxes returns the op that does what n does to a first operand in the given order, its other
// operands, and the order of its results. The op is nil if n needs the plain order.
func alongAxes(n *ir.Node, stored order) (_ ir.Op, parameters []*ir.Value, results order) {
	switch o := n.Op.(type) {
	case op.Unary, op.Convert, op.Cast, RoundHalf:
		return o, nil, stored
	case op.Softmax:
		if stored.axis(o.Axis) == len(stored)-1 {
			return op.Softmax{Axis: -1, Log: o.Log}, nil, stored
		}
	case op.Split:
		return op.Split{Axis: stored.axis(o.Axis), Sizes: o.Sizes}, nil, stored
	case op.BatchNorm:
		if slices.Equal(stored, channelsLast(len(stored))) {
			return reordered{o, []order{stored}, stored}, n.In[1:], stored
		}
	case op.Resize:
		if len(o.Axes) == 0 {
			o.Axes = order(nil).explicit(len(stored))
		}
		o.Axes = stored.axes(o.Axes)
		return o, n.In[1:], stored
	case op.Reshape, op.Unsqueeze:
		return reshaping(n, stored)
	case op.Pad:
		return withStoredAxes(n, stored, 3, len(stored))
	case op.Slice:
		if n.In[1].Static() {
			return withStoredAxes(n, stored, 3, n.In[1].Elements())
		}
	default:
		return removingAxes(n, stored)
	}
	return nil, nil, nil
}

// withStoredAxes replaces the operand that lists axes, which are the first count if it is absent.
func withStoredAxes(n *ir.Node, stored order, operand, count int) (ir.Op, []*ir.Value, order) {
	axes, known := n.Operand(operand).Ints()
	if n.Operand(operand) == nil {
		axes, known = order(nil).explicit(count), true
	}
	if !known || slices.ContainsFunc(axes, func(axis int) bool { return axis < -len(stored) || axis >= len(stored) }) {
		return nil, nil, nil
	}
	in := append(slices.Clone(n.In), make([]*ir.Value, max(operand+1-len(n.In), 0))...)
	in[operand] = op.Ints(stored.axes(axes)...)
	return n.Op, in[1:], stored
}

func removingAxes(n *ir.Node, stored order) (ir.Op, []*ir.Value, order) {
	switch o := n.Op.(type) {
	case op.Gather:
		if n.In[1].Rank() == 0 {
			return op.Gather{Axis: stored.axis(o.Axis)}, n.In[1:], stored.without([]int{o.Axis})
		}
	case op.Squeeze, op.Reduce:
		axes, known := n.Operand(1).Ints()
		if !known {
			break
		}
		moved, results := slices.Compact(slices.Sorted(slices.Values(stored.axes(axes)))), stored
		reduce, reduces := o.(op.Reduce)
		if !reduce.KeepDims {
			results = stored.without(permuted(stored.inverse(), moved))
		}
		// The kernel of a reduction takes neighbouring axes only.
		if len(moved) > 0 && (!reduces || moved[len(moved)-1]-moved[0] < len(moved)) {
			return o, []*ir.Value{op.Ints(moved...)}, results
		}
	}
	return nil, nil, nil
}

// reshaping keeps the order of a static tensor, if the axes that merge are neighbours as they are stored.
func reshaping(n *ir.Node, stored order) (ir.Op, []*ir.Value, order) {
	from, fromStatic := n.In[0].Sizes()
	to, toStatic := n.Out[0].Sizes()
	if !fromStatic || !toStatic || ir.Count(from) == 0 {
		return nil, nil, nil
	}
	loops := nest.New(from, permuted(ir.Strides(permuted(from, stored.inverse())), stored))
	strides, loop := make([]int, len(to)), nest.Axis{Length: 1}
	var long []int // the axes of the result that are longer than 1
	for axis, length := range to {
		for length > 1 && loop.Length == 1 {
			loop, loops = loops[0], loops[1:]
		}
		if loop.Length%length != 0 {
			return nil, nil, nil
		}
		if loop.Length /= length; length > 1 {
			strides[axis], long = loop.Length*loop.Strides[0], append(long, axis)
		}
	}
	results := order(nil).explicit(len(to))
	for i, axis := range slices.SortedFunc(slices.Values(long), func(a, b int) int { return strides[b] - strides[a] }) {
		results[axis] = long[i]
	}
	return op.Reshape{}, []*ir.Value{op.Ints(permuted(to, results.inverse())...)}, results
}
