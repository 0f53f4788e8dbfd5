package onnx

import (
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"Constant": constant, "ConstantOfShape": constantOfShape, "Shape": shapeOf,
		"Slice": sliceOf, "Pad": pad, "CenterCropPad": centerCropPad,
		"DepthToSpace": depthToSpace, "SpaceToDepth": spaceToDepth,

		"Expand": direct(op.Expand{}), "Tile": tile,

		"Identity":  func(n *node) *ir.Value { return n.maybe(0) },
		"Size":      func(n *node) *ir.Value { return n.reduce(op.ReduceProd, n.shape(n.in(0))) },
		"Flatten":   func(n *node) *ir.Value { return n.flatten(n.in(0), n.int("axis", 1)) },
		"Transpose": func(n *node) *ir.Value { return n.forward(op.Transpose{Perm: n.ints("perm")}) },
		"Concat":    func(n *node) *ir.Value { return n.concat(n.int("axis", 1), n.from(0)...) },
		"Unsqueeze": func(n *node) *ir.Value { return n.emit(op.Unsqueeze{}, n.in(0), n.list("axes", 1)) },
		"Squeeze":   func(n *node) *ir.Value { return n.emit(op.Squeeze{}, n.in(0), n.axes()) },
		"Reshape": func(n *node) *ir.Value {
			return n.emit(op.Reshape{AllowZero: n.flag("allowzero")}, n.in(0), n.list("shape", 1))
		},
	})
	defineMany(standard, map[string]lowering{"Split": splitInto})
}

// axes returns the node's list of axes, or nil if that is absent or empty.
func (n *node) axes() *ir.Value {
	if axes := n.list("axes", 1); axes != nil && axes.Elements() > 0 {
		return axes
	}
	return nil
}

func constant(n *node) *ir.Value {
	if v := n.tensor("value"); v != nil {
		return v
	}
	if a := n.attribute("sparse_value", onnxwire.KindSparseTensor); a != nil && a.Sparse != nil {
		return ir.ConstValue("", must(n.file.sparseConstant(a.Sparse)))
	}
	switch {
	case n.has("value_int"):
		return index(n.int("value_int", 0))
	case n.has("value_ints"):
		return op.Ints(n.ints("value_ints")...)
	case n.has("value_float"):
		return ir.Const(ir.Scalar(n.float("value_float", 0)))
	case n.has("value_string") || n.has("value_strings"):
		refuse("the attributes %q and %q are not supported: Seam has no strings", "value_string", "value_strings")
	}
	n.require("value_floats")
	return ir.Const(ir.FromSlice(n.floats("value_floats")))
}

func constantOfShape(n *node) *ir.Value {
	if value := n.tensor("value"); value != nil {
		return n.fill(n.scalar(value), n.in(0))
	}
	return n.fill(ir.Const(ir.Scalar[float32](0)), n.in(0))
}

func shapeOf(n *node) *ir.Value {
	if n.has("start") || n.has("end") {
		return n.lengths(n.in(0), n.int("start", 0), n.int("end", toEnd))
	}
	return n.shape(n.in(0))
}

// flatten makes a matrix whose rows are the axes before the given one.
func (e *emitter) flatten(x *ir.Value, axis int) *ir.Value {
	if !x.Unranked && (axis < -x.Rank() || axis > x.Rank()) {
		fail("axis %d is outside a tensor of rank %d", axis, x.Rank())
	}
	return e.reshapeTo(x, e.product(e.lengths(x, 0, axis)), e.product(e.lengths(x, axis, toEnd)))
}

// product multiplies a list of lengths.
func (e *emitter) product(lengths *ir.Value) *ir.Value {
	if lengths.Static() && lengths.Elements() == 1 {
		return lengths
	}
	return e.reduce(op.ReduceProd, lengths)
}

func tile(n *node) *ir.Value {
	x, repeats := n.in(0), n.in(1)
	if n.opset < 6 && n.maybe(2) != nil { // one count, and its axis
		along := n.emit(op.Equal, n.axesFrom(x, 0), n.scalar(n.cast(n.in(2), ir.I64)))
		repeats = n.where(along, n.scalar(n.cast(repeats, ir.I64)), index(1))
	}
	return n.emit(op.Tile{}, x, repeats)
}

func sliceOf(n *node) *ir.Value {
	return n.emit(op.Slice{}, n.in(0), n.list("starts", 1), n.list("ends", 2), n.list("axes", 3), n.maybe(4))
}

func splitInto(n *node) []*ir.Value {
	x, axis, parts := n.in(0), n.int("axis", 0), len(n.wire.Outputs)
	sizes := n.list("split", 1)
	if stated := n.int("num_outputs", parts); stated != parts {
		fail("attribute %q is %d, but it has %d outputs", "num_outputs", stated, parts)
	}
	if parts == 0 {
		return nil
	}
	if sizes == nil || sizes.Elements() == 0 {
		sizes = n.equalParts(n.length(x, axis), parts)
	}
	if sizes.IsConst() {
		if sizes.Elements() != parts || (!sizes.DType.IsInteger() && n.opset > 1) {
			fail("it has %d outputs for sizes of type %v", parts, sizes.Type)
		}
		return n.split(x, axis, narrow(must(sizes.Const.Load()).Ints())...)
	}
	bounds := n.join(index(0), n.emit(op.Cumulate{}, sizes, index(0)))
	results := make([]*ir.Value, parts)
	for i := range results {
		results[i] = n.emit(op.Slice{}, x, n.slice(bounds, 0, i, i+1), n.slice(bounds, 0, i+1, i+2), op.Ints(axis))
	}
	return results
}

// equalParts lists the sizes of so many parts of a length. The last may be smaller.
func (e *emitter) equalParts(length *ir.Value, parts int) *ir.Value {
	size := e.unsqueeze(e.div(e.add(length, index(parts-1)), index(parts)), 0)
	rest := e.sub(length, e.mul(size, index(parts-1)))
	return e.join(append(slices.Repeat([]*ir.Value{size}, parts-1), rest)...)
}

func pad(n *node) *ir.Value {
	x, value := n.in(0), n.nonEmpty(2)
	if given := n.float("value", 0); given != 0 {
		value = number(x, given)
	}
	pads := n.list("pads", 1)
	if pads == nil {
		pads = n.list("paddings", 1)
	}
	mode := n.oneOf("mode", "constant", "reflect", "edge", "wrap")
	return n.emit(op.Pad{Mode: op.PadMode(mode)}, x, pads, value, n.maybe(3))
}

// padWithZeros adds the given amounts at the beginnings and ends of axes, or crops.
func (e *emitter) padWithZeros(x, begin, end *ir.Value, axes ...int) *ir.Value {
	return e.emit(op.Pad{Mode: op.PadConstant}, x, e.join(begin, end), nil, op.Ints(axes...))
}

func centerCropPad(n *node) *ir.Value {
	x, axes := n.in(0), n.ints("axes")
	if axes == nil {
		axes = counting(0, rankOf(x))
	}
	growth := n.sub(n.cast(n.in(1), ir.I64), n.gather(n.shape(x), 0, op.Ints(axes...)))
	begin := n.div(growth, index(2))
	return n.padWithZeros(x, begin, n.sub(growth, begin), axes...)
}

func depthToSpace(n *node) *ir.Value {
	x, block := n.in(0), index(n.count("blocksize"))
	batch, height, width := n.length(x, 0), n.length(x, 2), n.length(x, 3)
	depth := n.div(n.length(x, 1), n.mul(block, block))
	if choice(n, "mode", "DCR", map[string]bool{"DCR": true, "CRD": false}) {
		x = n.transpose(n.reshapeTo(x, batch, block, block, depth, height, width), 0, 3, 4, 1, 5, 2)
	} else {
		x = n.transpose(n.reshapeTo(x, batch, depth, block, block, height, width), 0, 1, 4, 2, 5, 3)
	}
	return n.reshapeTo(x, batch, depth, n.mul(height, block), n.mul(width, block))
}

func spaceToDepth(n *node) *ir.Value {
	x, block := n.in(0), index(n.count("blocksize"))
	batch, depth := n.length(x, 0), n.length(x, 1)
	height, width := n.div(n.length(x, 2), block), n.div(n.length(x, 3), block)
	order := choice(n, "mode", "DCR", map[string][]int{"DCR": {0, 3, 5, 1, 2, 4}, "CRD": {0, 1, 3, 5, 2, 4}})
	x = n.transpose(n.reshapeTo(x, batch, depth, height, block, width, block), order...)
	return n.reshapeTo(x, batch, n.mul(depth, n.mul(block, block)), height, width)
}

// ones returns a list of count ones.
func ones(count int) []int { return slices.Repeat([]int{1}, count) }
