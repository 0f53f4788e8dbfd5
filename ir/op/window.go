package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

// The values of Window.Same: an odd total of padding puts its extra element at the end
// (upper) or at the beginning (lower).
const (
	SameUpper = "upper"
	SameLower = "lower"
)

// windowLimit bounds strides, dilations and pads, so that sums of their products cannot
// overflow.
const windowLimit = 1 << 24

// Window says how a kernel slides over the spatial axes of an [N, C, ...] tensor. Empty
// lists mean strides and dilations of 1, and no padding.
type Window struct {
	Strides, Dilations []int
	Pads               []int  // all beginnings, then all ends
	Same               string // if set, pads so that the result has ceil(input/stride) elements
}

// Geometry is a Window applied to one input, with an entry for each spatial axis. In and Out
// are -1 where the input's length is unknown; so are the pads that depend on it.
type Geometry struct {
	In, Out, Kernel, Strides, Dilations, Begin, End []int
}

// Extent returns how many input elements the dilated kernel spans on an axis.
func (g Geometry) Extent(axis int) int { return (g.Kernel[axis]-1)*g.Dilations[axis] + 1 }

// explicit fills in the defaults, and leaves Out to the caller.
func (w Window) explicit(in, kernel []int) (Geometry, error) {
	rank := len(in)
	orAll := func(list []int, count, otherwise int) []int {
		if len(list) == 0 {
			return slices.Repeat([]int{otherwise}, count)
		}
		return slices.Clone(list)
	}
	g := Geometry{In: in, Out: make([]int, rank), Kernel: kernel,
		Strides: orAll(w.Strides, rank, 1), Dilations: orAll(w.Dilations, rank, 1)}
	pads := orAll(w.Pads, 2*rank, 0)
	if rank == 0 || len(kernel) != rank || len(g.Strides) != rank || len(g.Dilations) != rank || len(pads) != 2*rank {
		return g, fmt.Errorf("kernel %v, strides %v, dilations %v and pads %v do not fit %d spatial axes",
			kernel, w.Strides, w.Dilations, w.Pads, rank)
	}
	if steps := slices.Concat(kernel, g.Strides, g.Dilations); slices.Min(steps) < 1 ||
		max(slices.Max(steps), slices.Max(pads), -slices.Min(pads)) > windowLimit {
		return g, errors.New("a kernel size, stride, dilation or pad is out of range")
	}
	g.Begin, g.End = pads[:rank:rank], pads[rank:]
	return g, nil
}

// share splits a total of padding between the two ends of an axis.
func (w Window) share(total int) (begin, end int) {
	small := total >> 1
	if w.Same == SameUpper {
		return small, total - small
	}
	return total - small, small
}

// Slide returns the geometry of a convolution or pooling. With ceil, a last window may
// overhang the padded input, if it starts before the padding at the end.
func (w Window) Slide(in, kernel []int, ceil bool) (Geometry, error) {
	g, err := w.explicit(in, kernel)
	if err != nil {
		return g, err
	}
	for axis, length := range in {
		stride := g.Strides[axis]
		switch room := length + g.Begin[axis] + g.End[axis] - g.Extent(axis); {
		case length < 0 && w.Same != "":
			g.Out[axis], g.Begin[axis], g.End[axis] = -1, -1, -1
		case length < 0:
			g.Out[axis] = -1
		case w.Same != "":
			g.Out[axis] = (length + stride - 1) / stride
			g.Begin[axis], g.End[axis] = w.share(max((g.Out[axis]-1)*stride+g.Extent(axis)-length, 0))
		case ceil && room > -stride:
			g.Out[axis] = min((room+stride-1)/stride, (length+g.Begin[axis]-1)/stride) + 1
		case room >= 0:
			g.Out[axis] = room/stride + 1
		default:
			return g, fmt.Errorf("kernel %v does not fit in the padded input %v", kernel, in)
		}
	}
	return g, nil
}

// The results of Geometry.tap for positions that are not in the input.
const (
	inPadding = -1
	outside   = -2
)

// tap returns the flat index of the input element that kernel position k of window at
// reads.
func (g Geometry) tap(at, k []int) int {
	index, padded := 0, false
	for axis, length := range g.In {
		i := at[axis]*g.Strides[axis] + k[axis]*g.Dilations[axis] - g.Begin[axis]
		if i >= length+g.End[axis] {
			return outside
		}
		index, padded = index*length+i, padded || i < 0 || i >= length
	}
	if padded {
		return inPadding
	}
	return index
}

// windows calls visit with each window's flat index and the tap of each kernel position.
func (g Geometry) windows(visit func(window int, taps []int)) {
	taps := make([]int, ir.Count(g.Kernel))
	for window, at := range coordinates(g.Out) {
		for i, k := range coordinates(g.Kernel) {
			taps[i] = g.tap(at, k)
		}
		visit(window, taps)
	}
}

// spatialSizes returns the lengths of the axes after the first two, -1 where unknown.
func spatialSizes(t ir.Type) []int {
	sizes, _ := t.Sizes()
	return sizes[min(2, len(sizes)):]
}

func imageType(x ir.Type, channels ir.Dim, spatial []int) ir.Type {
	return x.WithShape(append(ir.Shape{x.Dim(0), channels}, ir.ShapeOf(spatial...)...))
}
