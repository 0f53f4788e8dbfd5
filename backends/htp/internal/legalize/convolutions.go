package legalize

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// spread puts steps[i]-1 zeros between the neighbours on each spatial axis of x[N, C, ...].
func spread(b *decompose.Builder, x *ir.Value, steps []int) *ir.Value {
	shape := sizes(x)
	y := alongAxes(b, x, shape, func(x *ir.Value, axis int) *ir.Value {
		if axis < 2 || steps[axis-2] == 1 || x.Dim(1).Size == 1 {
			return nil
		}
		s, step := sizes(x), steps[axis-2]
		column := b.Reshape(x, s[0], s[1], 1, s[2])
		zeros := slab(column, 2, step-1, 0)
		if _, _, perTensor := column.Quant.Scalar(); perTensor {
			zeros = storedLike(zeros, column)
		}
		wide := b.Reshape(b.Concat(2, column, zeros), s[0], s[1]*step, s[2])
		return b.Slice(wide, 1, 0, (s[1]-1)*step+1)
	})
	for i, step := range steps {
		shape[2+i] = (shape[2+i]-1)*step + 1
	}
	return b.Reshape(y, shape...)
}

func spreadKernel(b *decompose.Builder, n *ir.Node) *ir.Value {
	var undilated ir.Op
	var dilations []int
	switch o := n.Op.(type) {
	case op.Conv:
		dilations, o.Dilations = o.Dilations, nil
		undilated = o
	case op.ConvTranspose:
		dilations, o.Dilations = o.Dilations, nil
		undilated = o
	}
	if len(dilations) == 0 || slices.Max(dilations) == 1 {
		return nil
	}
	kernel := withZeros(b, n.In[1], func(w *ir.Value) *ir.Value { return spread(b, w, dilations) })
	return b.Emit(undilated, n.In[0], kernel, n.Operand(2))
}

// withZeros applies a function that adds zeros on a kernel's spatial axes. A constant keeps its encoding.
func withZeros(b *decompose.Builder, weight *ir.Value, add func(*ir.Value) *ir.Value) *ir.Value {
	if !weight.IsConst() || weight.Quant == nil || weight.Quant.Block > 0 || (weight.Quant.Scale.Type.Rank() > 0 && weight.Quant.Axis > 1) {
		return add(weight)
	}
	wide, stored := add(b.Emit(op.Convert{}, weight)), weight.Type
	stored.Shape = wide.Shape
	return wide.Converted(stored)
}

// twinChannel gives a Conv from one channel to one a second output channel, and then drops it.
func twinChannel(b *decompose.Builder, n *ir.Node) *ir.Value {
	if _, is := n.Op.(op.Conv); !is || n.In[1].Dim(0).Size != 1 || n.In[1].Dim(1).Size != 1 || n.In[0].Rank() > safeRank {
		return nil
	}
	bias := n.Operand(2)
	if bias != nil {
		bias = b.Concat(0, bias, bias)
	}
	return b.Slice(b.Emit(n.Op, n.In[0], b.Concat(0, n.In[1], n.In[1]), bias), 1, 0, 1)
}

// zerosAround returns how many zeros a kernel needs on both sides of each axis to leave the forms
// that the HTP gets wrong. A zero widens the kernel twice as much as its padding.
func zerosAround(g op.Geometry, weight *ir.Value) []int {
	zeros := make([]int, len(g.In))
	for axis, dilation := range g.Dilations {
		if excess := max(g.Begin[axis], g.End[axis]) - g.Extent(axis); excess >= 0 {
			zeros[axis] = excess/dilation + 1
		}
	}
	smallDepthwise := weight.Quant != nil && weight.Dim(1).Size == 1 && slices.Max(g.Kernel) <= 2
	if last := len(zeros) - 1; smallDepthwise || slices.Equal(g.Kernel, g.In) {
		zeros[last] = max(zeros[last], 1)
	}
	return zeros
}

// widenKernel puts zeros around a Conv's kernel, and pads its input to match.
func widenKernel(b *decompose.Builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.Conv)
	if !is {
		return nil
	}
	g, _ := o.Geometry(sizes(n.In[0]), sizes(n.In[1]))
	zeros := zerosAround(g, n.In[1])
	if slices.Max(zeros) == 0 {
		return nil
	}
	reach := make([]int, len(zeros))
	for axis, count := range zeros {
		reach[axis] = count * g.Dilations[axis]
	}
	o.Window = explicitWindow(g, slices.Concat(reach, reach))
	kernel := withZeros(b, n.In[1], func(w *ir.Value) *ir.Value {
		for axis, count := range zeros {
			if count > 0 {
				zero := slab(w, 2+axis, count, 0)
				w = b.Concat(2+axis, zero, w, zero)
			}
		}
		return w
	})
	return b.Emit(o, n.In[0], kernel, n.Operand(2))
}

// transposedAsConv convolves the input, spread by the strides, with the kernel turned round.
func transposedAsConv(b *decompose.Builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.ConvTranspose)
	if !is {
		return nil
	}
	shape, groups := sizes(n.In[1]), max(o.Groups, 1)
	g, _ := o.Geometry(sizes(n.In[0]), shape)
	kernel := turnedKernel(b, n.In[1], groups)
	x := spread(b, n.In[0], g.Strides)
	pads := make([]int, 2*x.Rank())
	for axis := range g.In {
		begin := g.Extent(axis) - 1 - g.Begin[axis]
		pads[2+axis], pads[x.Rank()+2+axis] = begin, g.Out[axis]+g.Extent(axis)-1-begin-x.Dim(2+axis).Size
	}
	// Left in float, the Pad would be merged into the Conv by the runtime, which then forms another unit.
	x = b.Encode(b.Emit(op.Pad{Mode: op.PadConstant}, x, op.Ints(pads...)), n.In[0])
	return b.Emit(op.Conv{Window: op.Window{Dilations: g.Dilations}, Groups: groups}, x, kernel, n.Operand(2))
}

// turnedKernel is a ConvTranspose's weight as a Conv's. A quantized constant of one group keeps its codes.
func turnedKernel(b *decompose.Builder, weight *ir.Value, groups int) *ir.Value {
	shape, q, kernel := sizes(weight), weight.Quant, weight
	keepsCodes := weight.IsConst() && q != nil && q.Block == 0 && q.Axis == 1 && groups == 1
	if keepsCodes {
		kernel = b.Emit(op.Convert{}, weight)
	}
	kernel = b.Transpose(b.Reshape(kernel, groups, shape[0]/groups, shape[1], -1), 0, 2, 1, 3)
	kernel = b.Reshape(reversed(b, kernel, 3), append([]int{groups * shape[1], shape[0] / groups}, shape[2:]...)...)
	if !keepsCodes {
		return kernel
	}
	return kernel.Converted(ir.Type{DType: weight.DType, Shape: kernel.Shape, Quant: &ir.Quant{Scale: q.Scale, Zero: q.Zero}})
}
