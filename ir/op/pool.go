package op

import (
	"fmt"
	"math"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkReduction, KeepsEncoding|Homogeneous|PiecewiseLinear, MaxPool{})
	register(WorkReduction, Quantizable|Homogeneous|NeverGrows|PiecewiseLinear, AveragePool{})
}

// MaxPool takes the greatest element of each window. With Indices, a second result holds
// that element's flat, row-major index in the input.
type MaxPool struct {
	Window
	Kernel        []int
	Ceil, Indices bool
}

// Name implements ir.Op.
func (MaxPool) Name() string { return "max_pool" }

// Geometry applies the window to the shape of x.
func (o MaxPool) Geometry(x []int) (Geometry, error) { return o.Slide(x[2:], o.Kernel, o.Ceil) }

// Infer implements ir.Op.
func (o MaxPool) Infer(in []*ir.Value) ([]ir.Type, error) {
	types, err := inferPool(in, o.Window, o.Kernel, o.Ceil)
	if err == nil && o.Indices {
		types = append(types, types[0].WithDType(ir.I64))
	}
	return types, err
}

func inferPool(in []*ir.Value, w Window, kernel []int, ceil bool) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	x := in[0].Type
	if x.Unranked {
		return one(ofRank(x, len(kernel)+2)), nil
	}
	g, err := w.Slide(spatialSizes(x), kernel, ceil)
	if err == nil && ir.Count(kernel) > windowLimit {
		err = fmt.Errorf("kernel %v has more than %d elements", kernel, windowLimit)
	}
	return one(imageType(x, x.Dim(1), g.Out)), err
}

// Eval implements ir.Op.
func (o MaxPool) Eval(out, in []*ir.Tensor) error {
	g, err := o.Geometry(in[0].Shape)
	if err != nil {
		return err
	}
	x, inArea, outArea := in[0].Floats(), ir.Count(g.In), ir.Count(g.Out)
	y, where := make([]float64, out[0].Len()), make([]int64, out[0].Len())
	g.windows(func(window int, taps []int) {
		for plane := range ir.Count(in[0].Shape[:2]) {
			best, at := math.Inf(-1), -1
			for _, tap := range taps {
				if i := plane*inArea + tap; tap >= 0 && (at < 0 || x[i] > best) {
					best, at = x[i], i
				}
			}
			y[plane*outArea+window], where[plane*outArea+window] = best, int64(at)
		}
	})
	out[0].SetFloats(y)
	if o.Indices {
		out[1].SetInts(where)
	}
	return nil
}

// AveragePool takes the mean of each window. With CountPads, padding counts as zeros;
// what a Ceil window overhangs never counts.
type AveragePool struct {
	Window
	Kernel          []int
	Ceil, CountPads bool
}

// Name implements ir.Op.
func (AveragePool) Name() string { return "average_pool" }

// Geometry applies the window to the shape of x.
func (o AveragePool) Geometry(x []int) (Geometry, error) { return o.Slide(x[2:], o.Kernel, o.Ceil) }

// Infer implements ir.Op.
func (o AveragePool) Infer(in []*ir.Value) ([]ir.Type, error) {
	return inferPool(in, o.Window, o.Kernel, o.Ceil)
}

// Eval implements ir.Op.
func (o AveragePool) Eval(out, in []*ir.Tensor) error {
	g, err := o.Geometry(in[0].Shape)
	if err != nil {
		return err
	}
	x, inArea, outArea := in[0].Floats(), ir.Count(g.In), ir.Count(g.Out)
	y := make([]float64, out[0].Len())
	g.windows(func(window int, taps []int) {
		for plane := range ir.Count(in[0].Shape[:2]) {
			sum, count := 0.0, 0
			for _, tap := range taps {
				if tap >= 0 {
					sum += x[plane*inArea+tap]
				}
				if tap >= 0 || (tap == inPadding && o.CountPads) {
					count++
				}
			}
			y[plane*outArea+window] = sum / float64(max(count, 1))
		}
	})
	out[0].SetFloats(y)
	return nil
}
