package onnx

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"ScatterElements": scatterElements, "Scatter": scatterElements, "TensorScatter": tensorScatter,
		"Compress": compress, "OneHot": oneHot, "Trilu": trilu, "EyeLike": eyeLike,
		"ReverseSequence": reverseSequence,

		"NonZero": direct(op.NonZero{}),
		"Range": func(n *node) *ir.Value {
			n.passOver("stash_type") // each term is computed in double precision
			return n.forward(op.Range{})
		},

		"Gather":         func(n *node) *ir.Value { return n.forward(op.Gather{Axis: n.int("axis", 0)}) },
		"GatherElements": func(n *node) *ir.Value { return n.forward(op.GatherElements{Axis: n.int("axis", 0)}) },
		"GatherND":       func(n *node) *ir.Value { return n.forward(op.GatherND{BatchDims: n.int("batch_dims", 0)}) },
		"ScatterND":      func(n *node) *ir.Value { return n.forward(op.ScatterND{Combine: n.combination()}) },
	})
	defineMany(standard, map[string]lowering{"TopK": topK, "Unique": unique})
	define(microsoft, map[string]func(*node) *ir.Value{"Trilu": trilu})
}

func (n *node) combination() op.Binary {
	return choice(n, "reduction", "none", map[string]op.Binary{"none": "", "add": op.Add, "mul": op.Mul, "max": op.Max, "min": op.Min})
}

func scatterElements(n *node) *ir.Value {
	return n.forward(op.ScatterElements{Axis: n.int("axis", 0), Combine: n.combination()})
}

func tensorScatter(n *node) *ir.Value {
	cache, update := n.in(0), n.in(1)
	axis := axisOf(cache, n.int("axis", -2))
	at := n.positions(update, axis)
	if starts := n.maybe(2); starts != nil {
		at = n.add(at, n.alongAxis(starts, 0, cache.Rank()))
	}
	if choice(n, "mode", "linear", map[string]bool{"linear": false, "circular": true}) {
		at = n.emit(op.Mod, at, n.length(cache, axis))
	}
	return n.emit(op.ScatterElements{Axis: axis}, cache, n.fill(at, n.shape(update)), update)
}

// alongOrFlat returns the node's first input and its axis or, if it has no axis, that input
// flattened and 0.
func (n *node) alongOrFlat() (*ir.Value, int) {
	if n.has("axis") {
		return n.in(0), n.int("axis", 0)
	}
	return n.reshape(n.in(0), -1), 0
}

func compress(n *node) *ir.Value {
	x, axis := n.alongOrFlat()
	keep := n.in(1)
	if length := x.Dim(axis); !length.Known() || keep.Dim(0) != length { // what is beyond the axis selects nothing
		keep = n.emit(op.Slice{}, keep, op.Ints(0), n.join(n.length(x, axis)))
	}
	return n.gather(x, axis, n.squeeze(n.emit(op.NonZero{}, keep), 0))
}

func unique(n *node) []*ir.Value {
	x, axis := n.alongOrFlat()
	found := n.emitMany(3, op.Unique{Sorted: n.int("sorted", 1) != 0}, n.moveAxis(x, axis, 0))
	return append([]*ir.Value{n.gather(x, axis, found[0])}, found...)
}

func topK(n *node) []*ir.Value {
	n.passOver("sorted") // without it, any order will do
	k := n.maybe(1)
	if n.has("k") {
		k = op.Ints(n.int("k", 0))
	}
	return n.emitMany(2, op.TopK{Axis: n.int("axis", -1), Smallest: n.int("largest", 1) == 0}, n.in(0), k)
}

func oneHot(n *node) *ir.Value {
	depth, values := n.scalar(n.cast(n.in(1), ir.I64)), n.in(2)
	hot := n.unsqueeze(n.cast(n.in(0), ir.I64), n.int("axis", -1))
	hot = n.where(n.emit(op.Less, hot, index(0)), n.add(hot, depth), hot)
	classes := n.upTo(depth)
	if axis := n.int("axis", -1); axis != -1 {
		classes = n.alongAxis(classes, axisOf(hot, axis), hot.Rank())
	}
	return n.where(n.emit(op.Equal, hot, classes), n.item(values, 0, 1), n.item(values, 0, 0))
}

// diagonals numbers the diagonals of x's matrices: 0 for the main one, and rising above it.
func (e *emitter) diagonals(x *ir.Value) *ir.Value {
	return e.sub(e.positions(x, -1), e.positions(x, -2))
}

func trilu(n *node) *ir.Value {
	x, k, side := n.in(0), index(0), op.GreaterEqual
	if n.maybe(1) != nil {
		k = n.scalar(n.in(1))
	}
	if n.int("upper", 1) == 0 {
		side = op.LessEqual
	}
	return n.where(n.emit(side, n.diagonals(x), k), x, number(x, 0))
}

func eyeLike(n *node) *ir.Value {
	x := n.in(0)
	return n.cast(n.emit(op.Equal, n.diagonals(x), index(n.int("k", 0))), n.dtype("dtype", x.DType))
}

func reverseSequence(n *node) *ir.Value {
	x := n.in(0)
	time := axisOf(x, n.int("time_axis", 0))
	steps, lengths := n.positions(x, time), n.alongAxis(n.cast(n.in(1), ir.I64), axisOf(x, n.int("batch_axis", 1)), x.Rank())
	from := n.where(n.emit(op.Less, steps, lengths), n.sub(n.sub(lengths, index(1)), steps), steps)
	return n.emit(op.GatherElements{Axis: time}, x, n.fill(from, n.shape(x)))
}
