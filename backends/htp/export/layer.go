package export

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

var reductionNames = map[op.Reduction]string{
	op.ReduceSum: "ReduceSum", op.ReduceMean: "ReduceMean", op.ReduceMax: "ReduceMax",
	op.ReduceMin: "ReduceMin", op.ReduceProd: "ReduceProd",
}

func layer(x *ir.ONNXNode, n *ir.Node) {
	switch n.Op.(type) {
	case op.Conv, op.ConvTranspose, op.MaxPool, op.AveragePool:
		if n.In[0].Unranked || (len(n.In) > 1 && !n.In[1].Static()) {
			return
		}
	}
	switch o := n.Op.(type) {
	case op.MatMul:
		x.Op = "MatMul"
	case op.Linear:
		linear(x)
	case op.Conv:
		g, _ := o.Geometry(decompose.Sizes(n.In[0]), decompose.Sizes(n.In[1]))
		x.Op, x.Attrs = "Conv", window(o.Window, g)
		x.Attrs["group"] = ir.IntAttr(max(o.Groups, 1))
	case op.ConvTranspose:
		convTranspose(x, o)
	case op.MaxPool:
		pool(x, "MaxPool", o.Window, o.Kernel, o.Ceil)
	case op.AveragePool:
		pool(x, "AveragePool", o.Window, o.Kernel, o.Ceil)
		x.Attrs["count_include_pad"] = flag(o.CountPads)
	case op.Reduce:
		x.Op = reductionNames[o.Fn]
		x.Attrs = attrs{"keepdims": flag(o.KeepDims)}
		if axes := n.Operand(1); axes != nil && (!axes.Static() || axes.Elements() == 0) {
			x.Attrs["noop_with_empty_axes"] = flag(true)
		}
	case op.Softmax:
		x.Op, x.Attrs = "Softmax", attrs{"axis": axisOf(o.Axis, n.In[0])}
		if o.Log {
			x.Op = "LogSoftmax"
		}
	default:
		norm(x, n)
	}
}

// window gives explicit pads wherever the input's shape settles them.
func window(w op.Window, g op.Geometry) attrs {
	a := attrs{"kernel_shape": ir.IntsAttr(g.Kernel...), "strides": ir.IntsAttr(g.Strides...), "dilations": ir.IntsAttr(g.Dilations...)}
	switch {
	case w.Same == "" || !slices.Contains(g.In, -1):
		a["pads"] = ir.IntsAttr(slices.Concat(g.Begin, g.End)...)
	case w.Same == op.SameUpper:
		a["auto_pad"] = ir.StringAttr("SAME_UPPER")
	default:
		a["auto_pad"] = ir.StringAttr("SAME_LOWER")
	}
	return a
}

func convTranspose(x *ir.ONNXNode, o op.ConvTranspose) {
	g, _ := o.Geometry(decompose.Sizes(x.In[0]), decompose.Sizes(x.In[1]))
	extra := make([]int, len(g.In))
	copy(extra, o.OutputPadding)
	for axis, end := range g.End {
		if end < 0 {
			extra[axis], g.End[axis] = extra[axis]-end, 0
		}
	}
	x.Op, x.Attrs = "ConvTranspose", window(o.Window, g)
	x.Attrs["group"], x.Attrs["output_padding"] = ir.IntAttr(max(o.Groups, 1)), ir.IntsAttr(extra...)
	if len(o.OutputShape) > 0 && slices.Contains(g.In, -1) {
		x.Attrs["output_shape"] = ir.IntsAttr(o.OutputShape...)
	}
}

// pool sets ceil_mode only where it adds a window.
func pool(x *ir.ONNXNode, name string, w op.Window, kernel []int, ceil bool) {
	in := decompose.Sizes(x.In[0])[2:]
	g, _ := w.Slide(in, kernel, ceil)
	floor, _ := w.Slide(in, kernel, false)
	x.Op, x.Attrs = name, window(w, g)
	x.Attrs["ceil_mode"] = flag(ceil && (slices.Contains(in, -1) || !slices.Equal(g.Out, floor.Out)))
}

func norm(x *ir.ONNXNode, n *ir.Node) {
	switch o := n.Op.(type) {
	case op.LayerNorm:
		x.Op, x.Attrs = "LayerNormalization", attrs{"axis": axisOf(o.Axis, n.In[0]), "epsilon": ir.FloatAttr(o.Eps)}
		withDefault(x, 1, 1, normalized(n.In[0], o.Axis))
	case op.RMSNorm:
		x.Op, x.Attrs = "RMSNormalization", attrs{"axis": axisOf(o.Axis, n.In[0]), "epsilon": ir.FloatAttr(o.Eps)}
		x.Opset = 23
		withDefault(x, 1, 1, normalized(n.In[0], o.Axis))
	case op.GroupNorm:
		x.Op, x.Attrs = "InstanceNormalization", attrs{"epsilon": ir.FloatAttr(o.Eps)}
		channels := max(n.In[0].Dim(1).Size, 1)
		if o.Groups != 0 && o.Groups != channels {
			x.Op, x.Attrs["num_groups"] = "GroupNormalization", ir.IntAttr(o.Groups)
		}
		withDefault(x, 1, 1, []int{channels})
		withDefault(x, 2, 0, []int{channels})
	case op.BatchNorm:
		x.Op, x.Attrs = "BatchNormalization", attrs{"epsilon": ir.FloatAttr(o.Eps)}
	}
}

func normalized(v *ir.Value, axis int) []int {
	sizes, _ := v.Shape.Bounds()
	axis, _ = ir.Axis(axis, len(sizes))
	return sizes[axis:]
}

// withDefault supplies a gain or a bias that ONNX requires and the core op does not.
func withDefault(x *ir.ONNXNode, operand int, value float64, shape []int) {
	for len(x.In) <= operand {
		x.In = append(x.In, nil)
	}
	if x.In[operand] != nil {
		return
	}
	x.In[operand] = decompose.Filled(x.In[0], value, shape...)
	if x.In[0].Quant == nil {
		return
	}
	// A gain of 1 is 255 steps of 1/255, and a bias is int32.
	stored := ir.TypeOf(ir.U8, shape...)
	if value == 0 {
		stored.DType = ir.I32
	}
	codes := decompose.Filled(&ir.Value{Type: stored}, value*255, shape...)
	stored.Quant = ir.PerTensor(1.0/255, 0)
	x.In[operand] = codes.Retyped(stored)
}
