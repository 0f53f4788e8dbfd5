package vec

import (
	"math"
	"unsafe"

	"github.com/seam/seam/backends/cpu/internal/isa"
)

// Mode is how a window's elements are combined.
type Mode uint8

// The modes.
const (
	Weighted Mode = iota // the bias plus the sum of products with the weights, clipped to [Low, High]
	Summed               // the sum, times Scale
	Greatest             // a NaN may be passed over
)

// Window is a run of neighbouring pixels of a channels-last result. Each channel of a pixel combines that
// channel of Height by Width pixels of In. Distances count elements.
type Window struct {
	Mode                            Mode
	Out, In, Weights, Bias          []float32
	Pixels, Channels, Height, Width int

	InPixel         int // between the windows of neighbouring results
	InColumn, InRow int // between the taps of a window
	WeightRow       int // the taps of a row of weights follow each other

	Low, High, Scale float32

	args sliding
}

// sliding is what the assembly reads. Distances count bytes.
type sliding struct {
	in, out, weights, bias             uintptr
	groups, channels, height, width    int
	inGroup, inPixel, inColumn, inSkip int
	outGroup, outPixel, weightSkip     int
	low, high, scale                   float32
}

const (
	// widestGroup is the most pixels that a kernel computes at once.
	widestGroup = 8
	// overlappingGroup is that of the kernels for common widths, whose windows share their loads. It
	// divides the widths of most networks' images.
	overlappingGroup = 7
)

// Slide computes a window, which should not be on the stack.
func (k *Kernels) Slide(w *Window) {
	if w.Pixels == 0 || w.Channels == 0 {
		return
	}
	masks := k == &tuned[isa.AVX512]
	if k.lanes == 0 || w.Height == 0 || w.Width == 0 || (w.Channels < k.lanes && !masks) {
		w.slidePortable()
		return
	}
	w.check()
	k.slideChannels(w, 0, w.Channels)
	if !masks && w.Channels%k.lanes != 0 {
		k.slideChannels(w, w.Channels-k.lanes, k.lanes)
	}
}

func (w *Window) check() {
	last := w.Channels - 1
	_ = w.Out[w.Pixels*w.Channels-1]
	_ = w.In[(w.Pixels-1)*w.InPixel+(w.Height-1)*w.InRow+(w.Width-1)*w.InColumn+last]
	if w.Mode == Weighted {
		_, _ = w.Bias[last], w.Weights[(w.Height-1)*w.WeightRow+(w.Width-1)*w.Channels+last]
	}
}

func (k *Kernels) slideChannels(w *Window, first, channels int) {
	address := func(x []float32) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(x))) + uintptr(4*first) }
	a := &w.args
	a.in, a.out, a.weights, a.bias = address(w.In), address(w.Out), address(w.Weights), address(w.Bias)
	a.channels, a.height, a.width = channels, w.Height, w.Width
	a.inPixel, a.inColumn, a.inSkip = 4*w.InPixel, 4*w.InColumn, 4*(w.InRow-w.Width*w.InColumn)
	a.outPixel, a.weightSkip = 4*w.Channels, 4*(w.WeightRow-w.Width*w.Channels)
	a.low, a.high, a.scale = w.Low, w.High, w.Scale
	left := w.Pixels
	if w.Mode == Weighted && left >= overlappingGroup && w.InColumn == w.Channels && w.InPixel%w.Channels == 0 {
		if step := w.InPixel / w.Channels; w.Width < len(k.overlapping) && step < len(k.overlapping[0]) && k.overlapping[w.Width][step] != nil {
			left = a.run(k.overlapping[w.Width][step], overlappingGroup, left)
		}
	}
	for left > 0 {
		group := widestGroup
		if left < widestGroup {
			group = min(left, widestGroup/2)
		}
		left = a.run(k.slide[w.Mode][group], group, left)
	}
}

// run computes the whole groups among some pixels, and returns how many pixels are left.
func (a *sliding) run(kernel func(*sliding), group, pixels int) int {
	a.groups, a.inGroup, a.outGroup = pixels/group, group*a.inPixel, group*a.outPixel
	kernel(a)
	a.in += uintptr(a.groups * a.inGroup)
	a.out += uintptr(a.groups * a.outGroup)
	return pixels - a.groups*group
}

func (w *Window) slidePortable() {
	for p := range w.Pixels {
		sums := w.Out[p*w.Channels:][:w.Channels]
		w.begin(sums)
		for y := range w.Height {
			for x := range w.Width {
				w.gather(sums, w.In[p*w.InPixel+y*w.InRow+x*w.InColumn:][:len(sums)], y*w.WeightRow+x*w.Channels)
			}
		}
		for c, sum := range sums {
			switch w.Mode {
			case Weighted:
				sums[c] = min(max(sum, w.Low), w.High)
			case Summed:
				sums[c] = sum * w.Scale
			}
		}
	}
}

func (w *Window) begin(sums []float32) {
	switch w.Mode {
	case Weighted:
		copy(sums, w.Bias)
	case Summed:
		clear(sums)
	default:
		for c := range sums {
			sums[c] = float32(math.Inf(-1))
		}
	}
}

func (w *Window) gather(sums, pixel []float32, tap int) {
	switch w.Mode {
	case Weighted:
		for c, weight := range w.Weights[tap:][:len(sums)] {
			sums[c] += weight * pixel[c]
		}
	case Summed:
		for c, v := range pixel {
			sums[c] += v
		}
	default:
		for c, v := range pixel {
			sums[c] = max(sums[c], v)
		}
	}
}
