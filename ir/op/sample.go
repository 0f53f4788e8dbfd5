package op

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkOther, Quantizable, GridSample{})
	register(WorkOther, 0, RoiAlign{})
}

// GridSample (x, grid) reads x[N, C, ...] at the points of grid[N, ..., axes], which list the
// last axis first. It is ONNX's op of that name: -1 and 1 are the ends of an axis, unless
// Pixels says that coordinates count elements. Padding is "zeros", "border" or "reflection".
type GridSample struct {
	Mode                 Interpolation
	Padding              string
	AlignCorners, Pixels bool
}

// Name implements ir.Op.
func (GridSample) Name() string { return "grid_sample" }

// Infer implements ir.Op.
func (o GridSample) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	if !slices.Contains(interpolations, o.Mode) || !slices.Contains([]string{"zeros", "border", "reflection"}, o.Padding) {
		return nil, fmt.Errorf("mode %q or padding %q is unknown", o.Mode, o.Padding)
	}
	x, grid := in[0].Type, in[1].Type
	if x.Unranked || grid.Unranked {
		return one(ofRank(x, max(x.Rank(), grid.Rank()))), nil
	}
	const mostAxes = 4
	if axes := x.Rank() - 2; axes < 1 || axes > mostAxes || slices.Contains(spatialSizes(x), 0) ||
		grid.Rank() != x.Rank() || grid.Dim(0).Conflicts(x.Dim(0)) || grid.Dim(-1).Conflicts(ir.Fixed(axes)) {
		return nil, fmt.Errorf("a grid of shape %v does not fit %v", grid.Shape, x.Shape)
	}
	return one(x.WithShape(slices.Concat(x.Shape[:2], grid.Shape[1:grid.Rank()-1]))), nil
}

// Eval implements ir.Op.
func (o GridSample) Eval(out, in []*ir.Tensor) error {
	channels, lengths := in[0].Shape[1], in[0].Shape[2:]
	area, points := ir.Count(lengths), ir.Count(out[0].Shape[2:])
	x, grid, y := in[0].Floats(), in[1].Floats(), make([]float64, out[0].Len())
	for point := range len(grid) / len(lengths) {
		taps := []Tap{{0, 1}}
		for axis, length := range lengths {
			taps = crossTaps(taps, o.taps(grid[(point+1)*len(lengths)-1-axis], length), length)
		}
		for c := range channels {
			plane := point/points*channels + c
			y[plane*points+point%points] = interpolate(x[plane*area:], taps)
		}
	}
	out[0].SetFloats(y)
	return nil
}

// crossTaps extends terms over some axes by those over the next, which has the given length.
func crossTaps(outer, inner []Tap, length int) []Tap {
	taps := make([]Tap, 0, len(outer)*len(inner))
	for _, a := range outer {
		for _, b := range inner {
			taps = append(taps, Tap{a.Index*length + b.Index, a.Weight * b.Weight})
		}
	}
	return taps
}

func interpolate(x []float64, taps []Tap) (sum float64) {
	for _, tap := range taps {
		sum += float64(tap.Weight * x[tap.Index])
	}
	return sum
}

// taps returns the terms that read one axis at a grid's coordinate.
func (o GridSample) taps(at float64, length int) []Tap {
	const cubicA, far = -0.75, 1 << 30
	lo, hi := -0.5, float64(length)-0.5
	if o.AlignCorners {
		lo, hi = 0, float64(length-1)
	}
	if !o.Pixels {
		at = o.pixelOf(float32(at), float32(length))
	}
	if math.IsNaN(at) {
		return nil
	}
	var taps []Tap
	for _, tap := range o.Mode.taps(min(max(at, -far), far), 1, cubicA) {
		switch o.Padding {
		case "border":
			tap.Index = min(max(tap.Index, 0), length-1)
		case "reflection":
			tap.Index = int(reflectInto(float64(tap.Index), lo, hi))
		}
		if tap.Index >= 0 && tap.Index < length {
			taps = append(taps, tap)
		}
	}
	return taps
}

// pixelOf computes in single precision, as the frameworks do, which decides where a tie falls.
func (o GridSample) pixelOf(at, length float32) float64 {
	if o.AlignCorners {
		return float64((at + 1) / 2 * (length - 1))
	}
	return float64((float32((at+1)*length) - 1) / 2)
}

func reflectInto(x, lo, hi float64) float64 {
	if lo == hi {
		return lo
	}
	return lo + math.Abs(math.Remainder(x-lo, 2*(hi-lo)))
}

// RoiAlign (x, boxes, images) is ONNX's op of that name. It pools each box [x1, y1, x2, y2]
// of one image of x[N, C, H, W] to Height by Width bins, by the mean of bilinear samples or
// by their Max term. A bin has Samples of them along each axis; 0 means about one a pixel.
type RoiAlign struct {
	Height, Width, Samples int
	Scale                  float32
	Max, HalfPixel         bool
}

// maxSamples bounds the samples along one axis of a bin.
const maxSamples = 1 << 10

// Name implements ir.Op.
func (RoiAlign) Name() string { return "roi_align" }

// Infer implements ir.Op.
func (o RoiAlign) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 3, 3); err != nil {
		return nil, err
	}
	x, boxes := in[0], in[1]
	if min(o.Height, o.Width) < 1 || o.Samples < 0 || o.Samples > maxSamples || slices.Contains(spatialSizes(x.Type), 0) {
		return nil, fmt.Errorf("cannot pool %v to %d by %d bins of %d samples", x.Shape, o.Height, o.Width, o.Samples)
	}
	return one(x.WithShape(ir.Shape{boxes.Dim(0), x.Dim(1), ir.Fixed(o.Height), ir.Fixed(o.Width)})), errors.Join(
		hasShape("the image", x, unknownShape(4)...),
		hasShape("the list of boxes", boxes, ir.Unknown, ir.Fixed(4)),
		hasShape("the list of images", in[2], boxes.Dim(0)),
		integers(in[2]))
}

// Eval implements ir.Op.
func (o RoiAlign) Eval(out, in []*ir.Tensor) error {
	channels, height, width := in[0].Shape[1], in[0].Shape[2], in[0].Shape[3]
	x, boxes, y := in[0].Floats(), in[1].Floats(), make([]float64, out[0].Len())
	for b, image := range ir.IntsOf(in[2]) {
		image, err := position(image, in[0].Shape[0])
		if err != nil {
			return err
		}
		box := boxes[4*b:]
		for bin, at := range coordinates([]int{o.Height, o.Width}) {
			taps := crossTaps(o.taps(box[1], box[3], at[0], o.Height, height), o.taps(box[0], box[2], at[1], o.Width, width), width)
			for c := range channels {
				y[(b*channels+c)*o.Height*o.Width+bin] = o.pool(x[(image*channels+c)*height*width:], taps)
			}
		}
	}
	out[0].SetFloats(y)
	return nil
}

// taps returns the terms of all the samples of one bin along one axis.
func (o RoiAlign) taps(start, end float64, bin, bins, length int) []Tap {
	// Single precision, as in the frameworks, decides the count of samples where a bin is about whole.
	first, last := float32(float32(start)*o.Scale), float32(float32(end)*o.Scale)
	extent := max(last-first, 1)
	if o.HalfPixel {
		first, last = first-0.5, last-0.5
		extent = last - first
	}
	start = float64(first)
	size, samples := float64(extent/float32(bins)), float64(o.Samples)
	if o.Samples == 0 {
		samples = min(math.Ceil(size), maxSamples)
	}
	share := 1 / samples
	if o.Max {
		share = 1
	}
	var taps []Tap
	for i := 0.5; i < samples; i++ {
		at := start + size*(float64(bin)+i/samples)
		if !(at >= -1 && at <= float64(length)) {
			taps = append(taps, Tap{})
			continue
		}
		whole, part := math.Modf(min(max(at, 0), float64(length-1)))
		taps = append(taps, Tap{int(whole), (1 - part) * share}, Tap{min(int(whole)+1, length-1), part * share})
	}
	return taps
}

func (o RoiAlign) pool(plane []float64, taps []Tap) float64 {
	if !o.Max || len(taps) == 0 {
		return interpolate(plane, taps)
	}
	best := math.Inf(-1)
	for _, tap := range taps {
		best = max(best, tap.Weight*plane[tap.Index])
	}
	return best
}
