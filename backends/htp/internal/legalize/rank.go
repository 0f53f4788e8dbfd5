package legalize

import (
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// safeRank is the rank at which every op of the HTP works.
const safeRank = 4

var sizes = decompose.Sizes

// like gives a fresh result the storage and the shape of the value that it stands for.
func like(b *decompose.Builder, v, out *ir.Value) *ir.Value {
	if v.Quant == nil {
		b.Encode(v, out)
	}
	return b.Reshape(v, sizes(out)...)
}

func axisIn(axis int, v *ir.Value) int {
	axis, _ = ir.Axis(axis, v.Rank())
	return axis
}

// around sees a shape as three axes: those before one axis, that axis, and those after it.
func around(shape []int, axis int) []int {
	return []int{ir.Count(shape[:axis]), shape[axis], ir.Count(shape[axis+1:])}
}

// alongAxes rebuilds x one axis at a time. For each, change gets x as [before, length, after], and
// returns it with another length, or nil to leave the axis alone.
func alongAxes(b *decompose.Builder, x *ir.Value, shape []int, change func(x *ir.Value, axis int) *ir.Value) *ir.Value {
	shape = slices.Clone(shape)
	for axis := range shape {
		if y := change(b.Reshape(x, around(shape, axis)...), axis); y != nil {
			x, shape[axis] = y, y.Dim(1).Size
		}
	}
	return x
}

func highest(n *ir.Node) (rank int) {
	for _, v := range slices.Concat(n.In, n.Out) {
		if v != nil {
			rank = max(rank, v.Rank())
		}
	}
	return rank
}

// lowerRank computes a node on views of its operands that have fewer axes.
func lowerRank(b *decompose.Builder, n *ir.Node) []*ir.Value {
	results := fewerAxesOfNorm(b, n)
	if results == nil && highest(n) > safeRank {
		results = fewerAxes(b, n)
	}
	for i, v := range results {
		if v == nil {
			return nil
		}
		results[i] = like(b, v, n.Out[i])
	}
	return results
}

// asVector computes a quantized Tanh on a view of its input with one axis.
func asVector(b *decompose.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Tanh || n.In[0].Quant == nil || n.In[0].Rank() < 2 {
		return nil
	}
	return like(b, b.Emit(n.Op, b.Reshape(n.In[0], -1)), n.Out[0])
}

func fewerAxes(b *decompose.Builder, n *ir.Node) []*ir.Value {
	x := n.In[0]
	three := func(v *ir.Value, axis int) *ir.Value { return b.Reshape(v, around(sizes(v), axisIn(axis, v))...) }
	if op.Has(n.Op, op.Elementwise) {
		return []*ir.Value{b.Emit(n.Op, mergedOperands(b, n)...)}
	}
	switch o := n.Op.(type) {
	case op.GLU:
		return []*ir.Value{b.Emit(o, b.Reshape(x, -1, x.Dim(-1).Size))}
	case op.Linear:
		return []*ir.Value{b.Emit(o, b.Reshape(x, -1, x.Dim(-1).Size), n.In[1], n.Operand(2))}
	case op.Softmax:
		return b.EmitN(1, op.Softmax{Axis: 1, Log: o.Log}, three(x, o.Axis))
	case op.ArgMax:
		return b.EmitN(1, op.ArgMax{Axis: 1, Min: o.Min, Last: o.Last, KeepDims: true}, three(x, o.Axis))
	case op.TopK:
		return b.EmitN(2, op.TopK{Axis: 1, Smallest: o.Smallest}, three(x, o.Axis), n.In[1])
	case op.Cumulate:
		if axis, known := n.In[1].Ints(); known {
			return b.EmitN(1, o, three(x, axis[0]), ir.Const(ir.Scalar(int64(1))))
		}
	case op.Split:
		return b.EmitN(len(o.Sizes), op.Split{Axis: 1, Sizes: o.Sizes}, three(x, o.Axis))
	case op.Concat:
		var parts []*ir.Value
		for _, v := range n.In {
			if v.Elements() > 0 {
				parts = append(parts, three(v, o.Axis))
			}
		}
		return []*ir.Value{b.Concat(1, parts...)}
	case op.Gather:
		return b.EmitN(1, op.Gather{Axis: 1}, three(x, o.Axis), b.Reshape(n.In[1], -1))
	case op.Transpose:
		return []*ir.Value{transposeInSteps(b, x, o.Order(x.Rank()))}
	case op.Reduce:
		return []*ir.Value{reduceInSteps(b, o.Fn, n)}
	case op.MatMul:
		return []*ir.Value{oneBatchAxis(b, x, n.In[1])}
	case op.Expand:
		return []*ir.Value{broadcast(b, x, sizes(n.Out[0]))}
	case op.Tile, op.Slice, op.Pad:
		return []*ir.Value{axisByAxis(b, n)}
	}
	return nil
}

func padded(shape []int, rank int) []int {
	return append(slices.Repeat([]int{1}, rank-len(shape)), shape...)
}

// mergedOperands reshapes an element-wise node's operands, merging neighbouring axes along which
// each of them either runs or broadcasts.
func mergedOperands(b *decompose.Builder, n *ir.Node) []*ir.Value {
	out := sizes(n.Out[0])
	merged, last := make([][]int, len(n.In)), -1
	for axis, length := range out {
		if length == 1 {
			continue
		}
		pattern := 0
		for i, v := range n.In {
			pattern |= min(padded(sizes(v), len(out))[axis]-1, 1) << i
		}
		for i, v := range n.In {
			if pattern != last {
				merged[i] = append(merged[i], 1)
			}
			merged[i][len(merged[i])-1] *= padded(sizes(v), len(out))[axis]
		}
		last = pattern
	}
	operands := make([]*ir.Value, len(n.In))
	for i, v := range n.In {
		switch {
		case len(merged[i]) <= safeRank:
			operands[i] = b.Reshape(v, padded(merged[i], max(len(merged[i]), 1))...)
		case v.Elements() == 1:
			operands[i] = b.Reshape(v, 1)
		default:
			operands[i] = b.Reshape(broadcast(b, v, out), -1, out[len(out)-1])
		}
	}
	return operands
}

// broadcast returns the elements of x expanded to a shape, in a tensor of any shape.
func broadcast(b *decompose.Builder, x *ir.Value, shape []int) *ir.Value {
	return alongAxes(b, x, padded(sizes(x), len(shape)), func(x *ir.Value, axis int) *ir.Value {
		if x.Dim(1).Size == shape[axis] {
			return nil
		}
		return b.Emit(op.Expand{}, x, op.Ints(x.Dim(0).Size, shape[axis], x.Dim(2).Size))
	})
}

// transposeInSteps merges the axes that move together. If too many are left, it brings one after
// another into place, by Transposes of rank 4.
func transposeInSteps(b *decompose.Builder, x *ir.Value, perm []int) *ir.Value {
	shape, perm := mergedOrder(sizes(x), perm)
	if len(shape) <= safeRank || (len(shape) == highestRank && x.Rank() > highestRank && x.Plain().DType.IsFloat()) {
		return b.Transpose(b.Reshape(x, shape...), perm...)
	}
	order := slices.Sorted(slices.Values(perm))
	count := func(axes []int) int {
		product := 1
		for _, axis := range axes {
			product *= shape[axis]
		}
		return product
	}
	for place, axis := range perm {
		if at := slices.Index(order, axis); at != place {
			x = b.Transpose(b.Reshape(x, count(order[:place]), count(order[place:at]), shape[axis], count(order[at+1:])), 0, 2, 1, 3)
			order = slices.Insert(slices.Delete(order, at, at+1), place, axis)
		}
	}
	return x
}

// mergedOrder drops a Transpose's axes of length 1, and joins those that stay neighbours.
func mergedOrder(shape, perm []int) (mergedShape, mergedPerm []int) {
	perm = slices.DeleteFunc(slices.Clone(perm), func(axis int) bool { return shape[axis] == 1 })
	kept := slices.Sorted(slices.Values(perm))
	var starts []int
	lengths := map[int]int{}
	for i, axis := range perm {
		if i == 0 || slices.Index(kept, axis) != slices.Index(kept, perm[i-1])+1 {
			starts, lengths[axis] = append(starts, axis), 1
		}
		lengths[starts[len(starts)-1]] *= shape[axis]
	}
	inOrder := slices.Sorted(slices.Values(starts))
	for i, start := range starts {
		mergedShape, mergedPerm = append(mergedShape, lengths[inOrder[i]]), append(mergedPerm, slices.Index(inOrder, start))
	}
	return padded(mergedShape, max(len(mergedShape), 1)), mergedPerm
}

// reduceInSteps reduces one run of neighbouring axes at a time.
func reduceInSteps(b *decompose.Builder, fn op.Reduction, n *ir.Node) *ir.Value {
	reduced, known := op.ReducedAxes(n)
	if !known {
		return nil
	}
	var runs []int // lengths, kept and reduced in turn
	for axis, length := range sizes(n.In[0]) {
		for length > 1 && (len(runs) == 0 || (len(runs)%2 == 0) != reduced[axis]) {
			runs = append(runs, 1)
		}
		if length > 1 {
			runs[len(runs)-1] *= length
		}
	}
	return alongAxes(b, n.In[0], runs, func(x *ir.Value, axis int) *ir.Value {
		if axis%2 == 0 {
			return nil
		}
		if fn == op.ReduceMax || fn == op.ReduceMin {
			return b.Encode(b.Reduce(fn, x, 1), x)
		}
		return b.Reduce(fn, x, 1)
	})
}

// oneBatchAxis is MatMul with the leading axes merged.
func oneBatchAxis(b *decompose.Builder, x, y *ir.Value) *ir.Value {
	if y.Rank() <= 2 {
		return b.Emit(op.MatMul{}, b.Reshape(x, -1, x.Dim(-1).Size), y)
	}
	if x.Rank() == 1 {
		x = b.Reshape(x, 1, -1)
	}
	batch, _ := ir.Broadcast(x.Shape[:x.Rank()-2], y.Shape[:y.Rank()-2])
	leading, _ := batch.Sizes()
	merged := func(v *ir.Value) *ir.Value {
		matrix := sizes(v)[v.Rank()-2:]
		if v.Elements() > ir.Count(matrix) {
			v = broadcast(b, v, slices.Concat(leading, matrix))
		}
		return b.Reshape(v, -1, matrix[0], matrix[1])
	}
	return b.Emit(op.MatMul{}, merged(x), merged(y))
}

// axisByAxis applies a Tile, a Slice or a Pad to one axis after another.
func axisByAxis(b *decompose.Builder, n *ir.Node) *ir.Value {
	var change func(x *ir.Value, axis int) *ir.Value
	switch o := n.Op.(type) {
	case op.Tile:
		change = func(x *ir.Value, axis int) *ir.Value {
			if times := n.Out[0].Dim(axis).Size / x.Dim(1).Size; times > 1 {
				return b.Emit(o, x, op.Ints(1, times, 1))
			}
			return nil
		}
	case op.Slice:
		spans, known := op.SliceSpans(n)
		if !known {
			return nil
		}
		change = func(x *ir.Value, axis int) *ir.Value { return span(b, x, spans[axis]) }
	case op.Pad:
		begin, end, known := export.PadAmounts(n)
		if !known || o.Mode != op.PadConstant {
			return nil
		}
		change = func(x *ir.Value, axis int) *ir.Value {
			if begin[axis] == 0 && end[axis] == 0 {
				return nil
			}
			return b.Encode(b.Emit(o, x, op.Ints(0, begin[axis], 0, 0, end[axis], 0), n.Operand(2)), n.Out[0])
		}
	}
	return alongAxes(b, n.In[0], sizes(n.In[0]), change)
}

// span takes part of the middle axis of x, or returns nil if that is all of it.
func span(b *decompose.Builder, x *ir.Value, s op.Span) *ir.Value {
	switch {
	case s.Count > 1 && s.Step != 1:
		return b.Pick(x, 1, s.Count, func(i int) int { return s.Start + i*s.Step })
	case s.Count < x.Dim(1).Size:
		return b.Slice(x, 1, s.Start, s.Start+s.Count)
	}
	return nil
}
