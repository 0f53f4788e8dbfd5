package onnx

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"Resize": resize, "Upsample": resize, "GridSample": gridSample, "AffineGrid": affineGrid,
		"RoiAlign": roiAlign, "MaxRoiPool": maxRoiPool,

		"NonMaxSuppression": func(n *node) *ir.Value {
			return n.emit(op.NonMaxSuppression{Centred: n.flag("center_point_box")}, n.in(0), n.in(1), n.nonEmpty(2), n.nonEmpty(3), n.nonEmpty(4))
		},
	})
	define(microsoft, map[string]func(*node) *ir.Value{"GridSample": gridSample})
}

func (n *node) interpolation(otherwise string) op.Interpolation {
	return choice(n, "mode", otherwise, map[string]op.Interpolation{
		"nearest": op.InterpolateNearest,
		"linear":  op.InterpolateLinear, "bilinear": op.InterpolateLinear,
		"cubic": op.InterpolateCubic, "bicubic": op.InterpolateCubic,
	})
}

func resize(n *node) *ir.Value {
	if n.opset < 11 || n.wire.Op == "Upsample" {
		return earlyResize(n)
	}
	o := op.Resize{
		Mode: n.interpolation("nearest"),
		Coordinates: n.oneOf("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
			"pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
		Rounding:       n.oneOf("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		Aspect:         n.oneOf("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
		Axes:           n.ints("axes"),
		CubicA:         n.float("cubic_coeff_a", defaultCubicA),
		Extrapolation:  n.float("extrapolation_value", 0),
		ExcludeOutside: n.flag("exclude_outside"),
		Antialias:      n.flag("antialias"),
	}
	roi, scales, sizes := n.nonEmpty(1), n.nonEmpty(2), n.nonEmpty(3)
	if o.Coordinates != "tf_crop_and_resize" {
		roi = nil
	}
	if sizes != nil {
		scales = nil
	}
	return n.emit(o, n.in(0), roi, scales, sizes)
}

const defaultCubicA = -0.75

// earlyResize lowers Upsample, and Resize before opset 11. The nearest element lies below on an
// axis that grows, and above on one that shrinks, so a node that may do both takes two steps.
func earlyResize(n *node) *ir.Value {
	o := op.Resize{Mode: n.interpolation("nearest"), Coordinates: "asymmetric", Rounding: "floor", Aspect: "stretch", CubicA: defaultCubicA}
	x, scales := n.in(0), n.maybe(1)
	if n.has("scales") {
		scales = ir.Const(ir.FromSlice(n.floats("scales")))
	} else if n.has("height_scale") {
		scales = ir.Const(ir.FromSlice([]float32{1, 1, n.float("height_scale", 1), n.float("width_scale", 1)}))
	}
	known, _ := scales.Floats()
	if o.Mode != op.InterpolateNearest || n.wire.Op == "Upsample" || scales == nil || (len(known) > 0 && slices.Min(known) >= 1) {
		return n.emit(o, x, nil, scales)
	}
	shrink := o
	shrink.Rounding = "ceil"
	if len(known) > 0 && slices.Max(known) <= 1 {
		return n.emit(shrink, x, nil, scales)
	}
	one := ir.Const(ir.Scalar[float32](1))
	x = n.emit(shrink, x, nil, n.emit(op.Min, scales, one))
	return n.emit(o, x, nil, n.emit(op.Max, scales, one))
}

func gridSample(n *node) *ir.Value {
	padding := n.oneOf("padding_mode", "zeros", "border", "reflection")
	return n.forward(op.GridSample{Mode: n.interpolation("linear"), Padding: padding, AlignCorners: n.flag("align_corners")})
}

// affineGrid works in double precision: the coordinates near zero are differences.
func affineGrid(n *node) *ir.Value {
	theta, size := n.cast(n.in(0), ir.F64), n.in(1)
	axes := sizeOf(size, 0) - 2
	if axes != 2 && axes != 3 {
		fail("the size has %d entries, want 4 or 5", axes+2)
	}
	places := n.slice(size, 0, 2, toEnd)
	var columns []*ir.Value
	for axis := axes - 1; axis >= 0; axis-- {
		length := n.cast(n.item(places, 0, axis), ir.F64)
		last := n.sub(length, number(length, 1))
		along, span := n.sub(n.scaled(n.cast(n.upTo(length), ir.F64), 2), last), length
		if n.flag("align_corners") {
			span = last
		}
		columns = append(columns, n.fill(n.alongAxis(n.divideOrKeep(along, span), axis, axes), places))
	}
	points := n.reshape(n.stack(-1, append(columns, n.fill(number(theta, 1), places))...), -1, axes+1)
	grid := n.emit(op.MatMul{}, points, n.transpose(theta, 0, 2, 1))
	return n.cast(n.reshapeTo(grid, n.length(theta, 0), places, index(axes)), n.in(0).DType)
}

func roiAlign(n *node) *ir.Value {
	coordinates := "half_pixel"
	if n.opset < 16 {
		coordinates = "output_half_pixel"
	}
	return n.forward(op.RoiAlign{
		Height: n.int("output_height", 1), Width: n.int("output_width", 1),
		Samples: max(n.int("sampling_ratio", 0), 0), Scale: n.float("spatial_scale", 1),
		Max:       choice(n, "mode", "avg", map[string]bool{"avg": false, "max": true}),
		HalfPixel: choice(n, "coordinate_transformation_mode", coordinates, map[string]bool{"half_pixel": true, "output_half_pixel": false}),
	})
}

// maxRoiPool loops over the boxes [image, x1, y1, x2, y2], and takes the greatest pixel of each
// bin along one axis and then the other. An empty bin gives 0.
func maxRoiPool(n *node) *ir.Value {
	x, bins := n.in(0), n.ints("pooled_shape")
	if len(bins) != 2 {
		fail("pooled_shape is %v, want a height and a width", bins)
	}
	boxes := n.cast(n.in(1), ir.F32)
	one := number(boxes, 1)
	corners := n.scaled(boxes, n.float("spatial_scale", 1))
	corners = n.mul(n.emit(op.Sign, corners), n.emit(op.Floor, n.add(n.emit(op.Abs, corners), number(boxes, 0.5)))) // ties away from zero
	// pool replaces the last axis of an image [C, H, W] by bins, which it puts before the other.
	pool := func(image, first, last *ir.Value, count int) *ir.Value {
		size := n.div(n.emit(op.Max, n.add(n.sub(last, first), one), one), number(boxes, count))
		bin := n.unsqueeze(n.cast(n.upTo(index(count)), ir.F32), 1, 2)
		at := n.sub(n.cast(n.positions(image, -1), ir.F32), first)
		inside := n.emit(op.And,
			n.emit(op.GreaterEqual, at, n.emit(op.Floor, n.mul(bin, size))),
			n.emit(op.Less, at, n.emit(op.Ceil, n.mul(n.add(bin, one), size))))
		return n.reduce(op.ReduceMax, n.where(inside, n.unsqueeze(image, 1), minusInfinity(x)), -1)
	}
	pooled := n.iterate(n.length(boxes, 0), nil, nil, func(trip, condition *ir.Value, _ []*ir.Value) []*ir.Value {
		box, image := n.gather(corners, 0, trip), n.cast(n.item(n.gather(boxes, 0, trip), 0, 0), ir.I64)
		columns := pool(n.gather(x, 0, image), n.item(box, 0, 1), n.item(box, 0, 3), bins[1])
		y := pool(columns, n.item(box, 0, 2), n.item(box, 0, 4), bins[0])
		return []*ir.Value{condition, n.where(n.emit(op.Equal, y, minusInfinity(x)), number(x, 0), y)}
	})
	return n.reshapeTo(pooled[0], n.length(boxes, 0), n.length(x, 1), op.Ints(bins...)) // a loop of no trips knows no shape
}
