package op

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() { register(WorkMove, KeepsEncoding|PiecewiseLinear, Resize{}) }

// Interpolation is a way to read a tensor between its elements.
type Interpolation string

// The interpolations, named as in ONNX.
const (
	InterpolateNearest Interpolation = "nearest"
	InterpolateLinear  Interpolation = "linear"
	InterpolateCubic   Interpolation = "cubic"
)

var interpolations = []Interpolation{InterpolateNearest, InterpolateLinear, InterpolateCubic}

// Resize (x, [roi], [scales], [sizes]) is ONNX's op of that name, with exactly one of scales
// and sizes. Its strings are written as there, and none is left empty.
type Resize struct {
	Mode        Interpolation
	Coordinates string // coordinate_transformation_mode
	Rounding    string // nearest_mode
	Aspect      string // keep_aspect_ratio_policy
	Axes        []int  // that the lists refer to; empty for all

	CubicA, Extrapolation     float32
	ExcludeOutside, Antialias bool
}

const cropAndResize = "tf_crop_and_resize"

// tieSlack is how far from a half ONNX Runtime still sees a tie, since single precision misses most.
const tieSlack = 1e-6

var roundings = map[string]func(float64) float64{
	"floor":              math.Floor,
	"ceil":               math.Ceil,
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5 - tieSlack) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5 + tieSlack) },
}

// ResizedAxis is what a Resize does to one axis. In and Out are -1 if they are unknown.
type ResizedAxis struct {
	In, Out    int
	Scale      float64
	Start, End float64 // of the region of interest
}

// Name implements ir.Op.
func (Resize) Name() string { return "resize" }

// Infer implements ir.Op.
func (o Resize) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 1, 4)
	if err != nil {
		return nil, err
	}
	if _, ok := sourceOf[float64](o.Coordinates, ResizedAxis{}, 0); !ok || roundings[o.Rounding] == nil ||
		!slices.Contains(interpolations, o.Mode) || !slices.Contains([]string{"stretch", "not_larger", "not_smaller"}, o.Aspect) {
		return nil, fmt.Errorf("one of the modes %q, %q, %q and %q is unknown", o.Mode, o.Coordinates, o.Rounding, o.Aspect)
	}
	if (in[2] == nil) == (in[3] == nil) {
		return nil, errors.New("needs either scales or sizes")
	}
	x := in[0].Type
	scales, byScales := in[2].Floats()
	sizes, bySizes := in[3].Floats()
	if x.Unranked || (!byScales && !bySizes) {
		return one(ofRank(x, x.Rank())), nil
	}
	lengths, _ := x.Sizes()
	axes, err := o.Plan(lengths, nil, scales, sizes)
	shape := slices.Clone(x.Shape)
	for i, a := range axes {
		if a.Out >= 0 || a.Scale != 1 {
			shape[i] = ir.Dim{Size: a.Out}
		}
	}
	return one(x.WithShape(shape)), err
}

// Plan resolves the operands for a shape that has -1 for unknown lengths. Absent ones are nil.
func (o Resize) Plan(shape []int, roi, scales, sizes []float64) ([]ResizedAxis, error) {
	plan, listed := make([]ResizedAxis, len(shape)), make([]*ResizedAxis, len(shape))
	for i, length := range shape {
		plan[i], listed[i] = ResizedAxis{In: length, Out: length, Scale: 1, End: 1}, &plan[i]
	}
	if len(o.Axes) > 0 {
		listed = nil
	}
	for _, a := range o.Axes {
		axis, err := ir.Axis(a, len(shape))
		if err != nil {
			return nil, err
		}
		listed = append(listed, &plan[axis])
	}
	if len(scales)+len(sizes) != len(listed) {
		return nil, fmt.Errorf("%d scales or sizes do not fit %d axes", len(scales)+len(sizes), len(listed))
	}
	for i, a := range listed {
		if o.Coordinates == cropAndResize && len(roi) == 2*len(listed) {
			a.Start, a.End = roi[i], roi[len(listed)+i]
		}
		if err := a.resolve(scales, sizes, i); err != nil {
			return nil, err
		}
	}
	if sizes != nil && o.Aspect != "stretch" {
		keepAspect(listed, o.Aspect == "not_larger")
	}
	// Scales too near 1 to change the shape give a copy, as in ONNX Runtime and PyTorch.
	if o.Coordinates != cropAndResize && !slices.ContainsFunc(plan, func(a ResizedAxis) bool { return a.In < 0 || a.Out != a.In }) {
		for i := range plan {
			plan[i].Scale = 1
		}
	}
	return plan, nil
}

func (a *ResizedAxis) resolve(scales, sizes []float64, i int) error {
	var length float64
	if sizes != nil {
		length, a.Scale = sizes[i], sizes[i]/float64(a.In)
	} else {
		// In single precision 10 times 0.7 is 7, as the model's author meant.
		length, a.Scale = float64(float32(scales[i])*float32(max(a.In, 0))), scales[i]
	}
	if !(length >= 0 && length <= ir.MaxTensorBytes) || (a.In == 0 && length > 0) || (sizes == nil && a.Scale <= 0) {
		return fmt.Errorf("cannot resize an axis of length %d to %v", a.In, length)
	}
	if sizes != nil || (a.In >= 0 && a.Scale != 1) {
		a.Out = int(length)
	}
	return nil
}

// keepAspect gives all axes one scale: the least or the greatest of theirs.
func keepAspect(axes []*ResizedAxis, least bool) {
	scale, known := math.NaN(), true
	for i, a := range axes {
		if known = known && a.In >= 0; i == 0 || a.Scale < scale == least {
			scale = a.Scale
		}
	}
	for _, a := range axes {
		if a.Scale, a.Out = scale, -1; known {
			a.Out = int(min(math.Round(float64(float32(scale)*float32(a.In))), ir.MaxTensorBytes))
		}
	}
}

// sourceOf returns the coordinate in the operand that element i of the result stands at.
func sourceOf[T float32 | float64](mode string, a ResizedAxis, i int) (_ T, known bool) {
	x, scale, last := T(i), T(a.Scale), T(a.In-1)
	switch mode {
	case "asymmetric":
		return x / scale, true
	case "tf_half_pixel_for_nn":
		return (x + 0.5) / scale, true
	case "half_pixel":
		return (x+0.5)/scale - 0.5, true
	case "half_pixel_symmetric":
		// ONNX Runtime's order and widths of arithmetic, which decide where a tie falls.
		offset := T(a.In) / 2 * (1 - T(a.Out)/(scale*T(a.In)))
		return T(float64(offset) + (float64(x)+0.5)/float64(scale) - 0.5), true
	case "pytorch_half_pixel":
		if a.Out == 1 {
			return 0, true
		}
		return (x+0.5)/scale - 0.5, true
	case "align_corners":
		return x * last / T(max(a.Out-1, 1)), true
	case cropAndResize:
		if a.Out == 1 {
			return T(a.Start+a.End) * last / 2, true
		}
		return T(T(a.Start)*last) + x*T(a.End-a.Start)*last/T(a.Out-1), true //nolint:unconvert // forbids a fused multiply-add
	}
	return 0, false
}

// Tap is one term of an interpolation.
type Tap struct {
	Index  int
	Weight float64
}

// Taps returns the terms of element i along one axis: none if it is extrapolated.
func (o Resize) Taps(a ResizedAxis, i int) []Tap {
	at, _ := sourceOf[float64](o.Coordinates, a, i)
	last := float64(a.In - 1)
	if o.Coordinates == cropAndResize && !(at >= 0 && at <= last) {
		return nil
	}
	if o.Mode == InterpolateNearest {
		// Ties fall as they do in the frameworks, which compute in single precision.
		single, _ := sourceOf[float32](o.Coordinates, a, i)
		return []Tap{{int(min(max(roundings[o.Rounding](float64(single)), 0), last)), 1}}
	}
	width := 1.0
	if o.Antialias {
		width = max(1/a.Scale, 1)
	}
	taps, total := o.Mode.taps(at, width, float64(o.CubicA)), 0.0
	for t, tap := range taps {
		if taps[t].Index = min(max(tap.Index, 0), a.In-1); o.ExcludeOutside && taps[t].Index != tap.Index {
			taps[t].Weight = 0
		}
		total += taps[t].Weight
	}
	for t := range taps {
		taps[t].Weight /= total
	}
	return taps
}

// taps returns the terms that read an endless axis at a coordinate, with the filter
// stretched to width. A cubic is Keys's, with parameter a.
func (m Interpolation) taps(at, width, a float64) []Tap {
	if m == InterpolateNearest {
		return []Tap{{int(math.RoundToEven(at)), 1}}
	}
	reach := width
	if m == InterpolateCubic {
		reach *= 2
	}
	var taps []Tap
	for i := math.Floor(at-reach) + 1; i < at+reach; i++ {
		x := math.Abs(i-at) / width
		weight := 1 - x
		if m == InterpolateCubic && x <= 1 {
			weight = ((a+2)*x-(a+3))*x*x + 1
		} else if m == InterpolateCubic {
			weight = a * (((x-5)*x+8)*x - 4)
		}
		taps = append(taps, Tap{int(i), weight})
	}
	return taps
}

// Eval implements ir.Op.
func (o Resize) Eval(out, in []*ir.Tensor) error {
	var lists [3][]float64
	for i, t := range in[1:] {
		if t != nil {
			lists[i] = t.Floats()
		}
	}
	plan, err := o.Plan(in[0].Shape, lists[0], lists[1], lists[2])
	if err != nil || out[0].Len() == 0 {
		return err
	}
	// Axes that shrink go first, so that no step is larger than both operand and result.
	x, shape := in[0].Floats(), slices.Clone(in[0].Shape)
	for _, grows := range []bool{false, true} {
		for axis, a := range plan {
			if a.Out > a.In == grows && a != (ResizedAxis{a.In, a.In, 1, 0, 1}) {
				x = o.along(x, shape, axis, a)
				shape[axis] = a.Out
			}
		}
	}
	// Integers are truncated, and a sum that is a rounding error short of one must not lose a unit.
	for i := 0; out[0].DType.IsInteger() && i < len(x); i++ {
		if whole := math.Round(x[i]); math.Abs(x[i]-whole) <= 1e-12*max(math.Abs(whole), 1) {
			x[i] = whole
		}
	}
	storeFloats(out[0], x, out[0].DType.IsInteger())
	return nil
}

func (o Resize) along(x []float64, shape []int, axis int, a ResizedAxis) []float64 {
	outer, _, inner := ir.Around(shape, axis)
	y := make([]float64, outer*a.Out*inner)
	for i := range a.Out {
		taps := o.Taps(a, i)
		for block := range outer {
			sums := y[(block*a.Out+i)*inner:][:inner]
			for j := 0; taps == nil && j < inner; j++ {
				sums[j] = float64(o.Extrapolation)
			}
			for _, tap := range taps {
				for j, v := range x[(block*a.In+tap.Index)*inner:][:inner] {
					sums[j] += float64(tap.Weight * v)
				}
			}
		}
	}
	return y
}
