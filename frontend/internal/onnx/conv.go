package onnx

import (
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"Conv":          func(n *node) *ir.Value { return n.forward(n.convolution(n.in(1))) },
		"ConvTranspose": convTranspose, "Col2Im": columnsToImage, "DeformConv": deformConv,

		"AveragePool": func(n *node) *ir.Value { return n.forward(n.averagePool()) },
		"LpPool":      lpPool, "MaxUnpool": maxUnpool,

		"GlobalAveragePool": func(n *node) *ir.Value { return n.globalPool(op.ReduceMean, n.in(0)) },
		"GlobalMaxPool":     func(n *node) *ir.Value { return n.globalPool(op.ReduceMax, n.in(0)) },
		"GlobalLpPool": func(n *node) *ir.Value {
			return n.lpNorm(n.in(0), func(powers *ir.Value) *ir.Value { return n.globalPool(op.ReduceSum, powers) })
		},
	})
	defineMany(standard, map[string]lowering{"MaxPool": maxPool})
	define(microsoft, map[string]func(*node) *ir.Value{
		"FusedConv": func(n *node) *ir.Value {
			return n.fusedActivation(n.plus(n.emit(n.convolution(n.in(1)), n.in(0), n.in(1), n.maybe(2)), n.maybe(3)))
		},
	})
}

func (n *node) window() op.Window {
	w := op.Window{Strides: n.ints("strides"), Dilations: n.ints("dilations")}
	w.Same = choice(n, "auto_pad", "", map[string]string{
		"": "", "NOTSET": "", "VALID": "", "SAME_UPPER": op.SameUpper, "SAME_LOWER": op.SameLower,
	})
	if pads := n.ints("pads"); w.Same == "" && n.text("auto_pad", "") != "VALID" {
		w.Pads = pads
	}
	return w
}

func (n *node) convolution(weight *ir.Value) op.Conv {
	n.checkKernel(weight)
	return op.Conv{Window: n.window(), Groups: n.int("group", 1)}
}

func (n *node) checkKernel(weight *ir.Value) {
	if kernel := n.ints("kernel_shape"); weight.Rank() > 2 {
		n.restates("kernel_shape", kernel, weight.Shape[2:])
	}
}

func convTranspose(n *node) *ir.Value {
	n.checkKernel(n.in(1))
	o := op.ConvTranspose{
		Window: n.window(), Groups: n.int("group", 1),
		OutputPadding: n.ints("output_padding"), OutputShape: n.ints("output_shape"),
	}
	if rank := n.in(1).Rank(); rank > 2 && len(o.OutputShape) == rank { // some exporters list batch and channels too
		o.OutputShape = o.OutputShape[2:]
	}
	return n.forward(o)
}

func (n *node) averagePool() op.AveragePool {
	return op.AveragePool{Window: n.window(), Kernel: n.ints("kernel_shape"), Ceil: n.flag("ceil_mode"), CountPads: n.flag("count_include_pad")}
}

func (e *emitter) globalPool(fn op.Reduction, x *ir.Value) *ir.Value {
	return e.emit(op.Reduce{Fn: fn, KeepDims: true}, x, e.axesFrom(x, 2))
}

// lpNorm is the p-th root of what sum makes of the p-th powers of x's magnitudes.
func (n *node) lpNorm(x *ir.Value, sum func(powers *ir.Value) *ir.Value) *ir.Value {
	return n.widely(x, func(x *ir.Value) *ir.Value {
		switch p := n.exponent(); p {
		case 1:
			return sum(n.emit(op.Abs, x))
		case 2:
			return n.emit(op.Sqrt, sum(n.mul(x, x)))
		default:
			return n.emit(op.Pow, sum(n.emit(op.Pow, n.emit(op.Abs, x), number(x, p))), number(x, 1/p))
		}
	})
}

// exponent returns the attribute p, which was a float in the first opset.
func (n *node) exponent() float64 {
	if a := n.wire.Attribute("p"); a != nil && a.Kind == onnxwire.KindFloat {
		return float64(n.float("p", 2))
	}
	return float64(n.int("p", 2))
}

func lpPool(n *node) *ir.Value {
	x, o := n.in(0), n.averagePool()
	o.CountPads = true
	if o.Ceil && o.Same == "" {
		// What a last window overhangs must count as zeros too.
		sizes := make([]int, rankOf(x)-min(2, x.Rank()))
		for axis := range sizes {
			sizes[axis] = sizeOf(x, 2+axis)
		}
		g := must(o.Slide(sizes, o.Kernel, true))
		for axis := range sizes {
			g.End[axis] = max((g.Out[axis]-1)*g.Strides[axis]+g.Extent(axis)-g.In[axis]-g.Begin[axis], 0)
		}
		o.Ceil, o.Pads = false, slices.Concat(g.Begin, g.End)
	}
	return n.lpNorm(x, func(powers *ir.Value) *ir.Value { return n.scaled(n.emit(o, powers), float32(ir.Count(o.Kernel))) })
}

func maxPool(n *node) []*ir.Value {
	x := n.in(0)
	o := op.MaxPool{Window: n.window(), Kernel: n.ints("kernel_shape"), Ceil: n.flag("ceil_mode"), Indices: n.wants(1)}
	if !o.Indices {
		n.passOver("storage_order")
		return n.emitMany(1, o, x)
	}
	results := n.emitMany(2, o, x)
	if n.flag("storage_order") {
		// Look each index up in x's positions, numbered with the spatial axes reversed.
		perm := counting(0, len(o.Kernel)+2)
		slices.Reverse(perm[2:])
		numbered := n.reshapeTo(n.upTo(n.product(n.shape(x))), n.gather(n.shape(x), 0, op.Ints(perm...)))
		results[1] = n.gather(n.reshape(n.transpose(numbered, perm...), -1), 0, results[1])
	}
	return results
}

// explicitWindow returns the node's window with a default for each list that it leaves out,
// and the total padding of each axis.
func (n *node) explicitWindow(axes int) (w op.Window, padding *ir.Value) {
	w = op.Window{Strides: n.ints("strides"), Dilations: n.ints("dilations"), Pads: n.ints("pads")}
	n.oneOf("auto_pad", "NOTSET")
	complete := func(list *[]int, otherwise []int) {
		if *list == nil {
			*list = otherwise
		} else if len(*list) != len(otherwise) {
			fail("%v does not fit %d spatial axes", *list, axes)
		}
	}
	complete(&w.Strides, ones(axes))
	complete(&w.Dilations, ones(axes))
	complete(&w.Pads, make([]int, 2*axes))
	return w, n.add(op.Ints(w.Pads[:axes]...), op.Ints(w.Pads[axes:]...))
}

// maxUnpool reads the indices as positions in the shape that the window implies; a larger
// output_shape pads its ends.
func maxUnpool(n *node) *ir.Value {
	x, kernel := n.in(0), n.ints("kernel_shape")
	w, padding := n.explicitWindow(len(kernel))
	if !slices.Equal(w.Dilations, ones(len(kernel))) {
		refuse("attribute %q is not supported", "dilations")
	}
	spread := n.mul(n.sub(n.lengths(x, 2, toEnd), index(1)), op.Ints(w.Strides...))
	shape := n.join(n.lengths(x, 0, 2), n.sub(n.add(spread, op.Ints(kernel...)), padding))
	flat := n.emit(op.ScatterElements{}, n.fill(number(x, 0), n.product(shape)), n.reshape(n.in(1), -1), n.reshape(x, -1))
	y := n.reshapeTo(flat, shape)
	if wanted := n.maybe(2); wanted != nil {
		return n.padWithZeros(y, op.Ints(make([]int, len(kernel)+2)...), n.sub(wanted, shape), counting(0, len(kernel)+2)...)
	}
	return y
}

// columnsToImage is a transposed convolution whose filters each put one row of a block in
// its place.
func columnsToImage(n *node) *ir.Value {
	x, image, block := n.in(0), n.in(1), n.in(2)
	axes := sizeOf(image, 0)
	if axes > ir.MaxRank {
		fail("an image cannot have %d axes", axes)
	}
	w, padding := n.explicitWindow(axes)
	extent := n.add(n.mul(n.sub(block, index(1)), op.Ints(w.Dilations...)), index(1))
	blocks := n.add(n.div(n.sub(n.add(image, padding), extent), op.Ints(w.Strides...)), index(1))
	area := n.product(block)
	eye := n.cast(n.emit(op.Equal, n.unsqueeze(n.upTo(area), 1), n.upTo(area)), x.DType)
	o := op.ConvTranspose{Window: op.Window{Strides: w.Strides, Dilations: w.Dilations}}
	y := n.emit(o, n.reshapeTo(x, index(-1), area, blocks), n.reshapeTo(eye, area, index(1), block))
	begin := n.emit(op.Neg, op.Ints(w.Pads[:axes]...))
	y = n.padWithZeros(y, begin, n.sub(n.sub(image, n.lengths(y, 2, toEnd)), begin), counting(2, axes+2)...)
	return n.reshapeTo(y, n.length(x, 0), n.div(n.length(x, 1), area), image)
}

// deformConv samples the input at each tap's shifted position, then convolves the samples
// with a kernel of size 1.
func deformConv(n *node) *ir.Value {
	x, weight, offsets := n.in(0), n.in(1), n.in(2)
	axes := rankOf(weight) - 2
	if axes < 1 {
		fail("the weight has shape %v, with no spatial axis", weight.Shape)
	}
	n.checkKernel(weight)
	taps, places := n.product(n.lengths(weight, 2, toEnd)), n.lengths(offsets, 2, toEnd)
	groups := index(n.int("offset_group", 1))
	slabs := n.mul(n.length(x, 0), groups)
	rest, windows := op.Ints(ones(axes-1)...), n.product(places)
	channels, count := n.length(x, 1), n.mul(taps, windows)

	points := n.add(n.reshapeTo(offsets, slabs, taps, index(axes), windows), n.cast(n.tapPositions(weight, places), x.DType))
	grid := n.reshapeTo(n.reverse(n.moveAxis(points, 2, 3), 3), slabs, count, rest, index(axes))
	sampler := op.GridSample{Mode: op.InterpolateLinear, Padding: "zeros", Pixels: true}
	samples := n.emit(sampler, n.reshapeTo(x, slabs, n.div(channels, groups), n.lengths(x, 2, toEnd)), grid)
	if mask := n.maybe(4); mask != nil {
		samples = n.mul(samples, n.reshapeTo(mask, slabs, index(1), count, rest))
	}
	samples = n.reshapeTo(samples, n.length(x, 0), n.mul(channels, taps), places)
	return n.emit(op.Conv{Groups: n.int("group", 1)}, samples, n.reshape(weight, append([]int{0, -1}, ones(axes)...)...), n.maybe(3))
}

// tapPositions returns, as [taps, axes, windows], where each tap of each window falls.
func (n *node) tapPositions(weight, places *ir.Value) *ir.Value {
	axes := weight.Rank() - 2
	w, _ := n.explicitWindow(axes)
	coordinates := func(shape *ir.Value, steps []int) *ir.Value {
		all := make([]*ir.Value, axes)
		for axis := range all {
			along := n.alongAxis(n.upTo(n.item(shape, 0, axis)), axis, axes)
			all[axis] = n.reshape(n.fill(n.mul(along, index(steps[axis])), shape), -1)
		}
		return n.stack(0, all...)
	}
	inKernel := n.sub(n.transpose(coordinates(n.lengths(weight, 2, toEnd), w.Dilations), 1, 0), op.Ints(w.Pads[:axes]...))
	return n.add(n.unsqueeze(inKernel, 2), coordinates(places, w.Strides))
}
