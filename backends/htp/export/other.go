package export

import (
	"cmp"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// other exports the ops that index, order and resample, and the rare ones.
func other(x *ir.ONNXNode, n *ir.Node) {
	switch o := n.Op.(type) {
	case op.GatherElements:
		x.Op, x.Attrs = "GatherElements", attrs{"axis": axisOf(o.Axis, n.In[0])}
	case op.GatherND:
		x.Op, x.Attrs = "GatherND", attrs{"batch_dims": ir.IntAttr(o.BatchDims)}
	case op.ScatterElements:
		x.Op, x.Attrs = "ScatterElements", attrs{"axis": axisOf(o.Axis, n.In[0]), "reduction": reduction(o.Combine)}
	case op.ScatterND:
		x.Op, x.Attrs = "ScatterND", attrs{"reduction": reduction(o.Combine)}
	case op.ArgMax:
		x.Op, x.Attrs = "ArgMax", attrs{"axis": axisOf(o.Axis, n.In[0]), "keepdims": flag(o.KeepDims), "select_last_index": flag(o.Last)}
		if o.Min {
			x.Op = "ArgMin"
		}
	case op.TopK:
		x.Op, x.Attrs = "TopK", attrs{"axis": axisOf(o.Axis, n.In[0]), "largest": flag(!o.Smallest)}
		if k, known := n.In[1].Ints(); known {
			x.In[1] = op.Ints(k...)
		}
	case op.Cumulate:
		if !o.Product {
			x.Op, x.Attrs = "CumSum", attrs{"exclusive": flag(o.Exclusive), "reverse": flag(o.Reverse)}
		}
	case op.Resize:
		resize(x, o)
	case op.GridSample:
		if !o.Pixels {
			x.Op, x.Attrs = "GridSample", attrs{"mode": ir.StringAttr(string(o.Mode)),
				"padding_mode": ir.StringAttr(o.Padding), "align_corners": flag(o.AlignCorners)}
		}
	case op.RoiAlign:
		roiAlign(x, o)
	default:
		rare(x, n)
	}
}

func reduction(combine op.Binary) ir.Attr { return ir.StringAttr(cmp.Or(string(combine), "none")) }

func resize(x *ir.ONNXNode, o op.Resize) {
	x.Op, x.Attrs = "Resize", attrs{
		"mode": ir.StringAttr(string(o.Mode)), "coordinate_transformation_mode": ir.StringAttr(o.Coordinates),
		"nearest_mode": ir.StringAttr(o.Rounding), "keep_aspect_ratio_policy": ir.StringAttr(o.Aspect),
		"cubic_coeff_a": ir.FloatAttr(o.CubicA), "extrapolation_value": ir.FloatAttr(o.Extrapolation),
		"exclude_outside": flag(o.ExcludeOutside), "antialias": flag(o.Antialias),
	}
	if len(o.Axes) > 0 {
		x.Attrs["axes"] = ir.IntsAttr(o.Axes...)
	}
}

func roiAlign(x *ir.ONNXNode, o op.RoiAlign) {
	mode, coordinates := "avg", "output_half_pixel"
	if o.Max {
		mode = "max"
	}
	if o.HalfPixel {
		coordinates = "half_pixel"
	}
	x.Op, x.Attrs = "RoiAlign", attrs{
		"output_height": ir.IntAttr(o.Height), "output_width": ir.IntAttr(o.Width), "sampling_ratio": ir.IntAttr(o.Samples),
		"spatial_scale": ir.FloatAttr(o.Scale), "mode": ir.StringAttr(mode), "coordinate_transformation_mode": ir.StringAttr(coordinates),
	}
}

func rare(x *ir.ONNXNode, n *ir.Node) {
	switch o := n.Op.(type) {
	case op.NonZero:
		x.Op = "NonZero"
	case op.Range:
		x.Op = "Range"
	case op.Det:
		x.Op = "Det"
	case op.DynamicQuantize:
		x.Op = "DynamicQuantizeLinear"
	case op.MatMulInteger:
		x.Op = "MatMulInteger"
	case op.ConvInteger:
		layer(x, &ir.Node{Op: o.Conv, In: n.In[:2]})
		if x.Op != "" {
			x.Op = "ConvInteger"
		}
	case op.NonMaxSuppression:
		x.Op, x.Attrs = "NonMaxSuppression", attrs{"center_point_box": flag(o.Centred)}
	case op.DFT:
		x.Op, x.Attrs = "DFT", attrs{"inverse": flag(o.Inverse), "onesided": flag(o.OneSided)}
		x.In = []*ir.Value{n.In[0], n.Operand(2), n.In[1]}
	case op.Random:
		if n.Out[0].Static() {
			sizes, _ := n.Out[0].Sizes()
			x.Op, x.In, x.Attrs = "RandomUniform", nil, attrs{"shape": ir.IntsAttr(sizes...)}
			if o.Normal {
				x.Op = "RandomNormal"
			}
			if o.Seeded {
				x.Attrs["seed"] = ir.FloatAttr(o.Seed)
			}
		}
	}
}

// roundInput exports a dynamically quantized product as the rounding of its input, then the product.
var roundInput = decompose.One(func(b *decompose.Builder, n *ir.Node) *ir.Value {
	var product ir.Op
	switch o := n.Op.(type) {
	case op.DynamicLinear:
		product = o.Linear
	case op.DynamicConv:
		product = o.Conv
	default:
		return nil
	}
	rounded := b.Emit(op.DequantizeLinear{To: ir.F32}, b.EmitN(3, op.DynamicQuantize{}, n.In[0])...)
	return b.Emit(product, rounded, n.In[1], n.Operand(2))
})
