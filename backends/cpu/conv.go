package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/conv"
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// The kernels in this file take and give channels-last images.

// imageShape returns [N, C, ...] for a channels-last image.
func imageShape(t *ir.Tensor) []int { return permuted(t.Shape, channelsLast(len(t.Shape))) }

// depthwise reports whether each filter of a convolution of at most two axes reads its own channel alone.
func depthwise(o op.Conv, weight *ir.Value) bool {
	return o.Groups > 1 && weight.Rank() <= 4 && weight.Dim(0) == ir.Fixed(o.Groups) && weight.Dim(1) == ir.Fixed(1)
}

func (b *Backend) convolve(n *ir.Node, o op.Conv, p product) Kernel {
	if depthwise(o, n.In[1]) && p.numbers <= staticCodes && len(n.In) <= 3 {
		return b.convolveDepthwise(n, o)
	}
	if !p.accepts(n) {
		return nil
	}
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		geometry, err := o.Geometry(imageShape(in[0]), in[1].Shape)
		if err != nil {
			return nil, err
		}
		g := conv.Of(geometry)
		if p.numbers == floats && o.Groups <= 1 && repaysWinograd(&g, n.In[1]) {
			return b.planWinograd(n, g, p.act, in)
		}
		if p.groups, p.rows, p.windows = max(o.Groups, 1), out[0].Len()/in[1].Shape[0], &g; g.Pointwise() {
			p.windows = nil
		}
		return p.plan(b, n, in)
	}, p.parameters(n)...)
}

// convolveDepthwise computes in floats even on integers: a window is too small for its sum to be rounded
// by as much as a step of the result.
func (b *Backend) convolveDepthwise(n *ir.Node, o op.Conv) Kernel {
	codecs, ok := codecsOf(n.Out[0], n.In[0])
	if !ok {
		return nil
	}
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		g, err := o.Geometry(imageShape(in[0]), in[1].Shape)
		if err != nil {
			return nil, err
		}
		f := &conv.Filter{Geometry: conv.Of(g), Channels: o.Groups, Bias: make([]float32, o.Groups), Low: -infinity, High: infinity}
		weights, err := b.realGroups(n.In[1], in[1], 1)
		if bias := ir.Optional(in, 2); bias != nil && err == nil {
			bias, err = asFloats(bias)
			copy(f.Bias, floatsOf(bias))
		}
		if err != nil {
			return nil, err
		}
		act := functionOf(o.Act)
		if act.Function == vec.Clip {
			f.Low, f.High, act = act.Alpha, act.Beta, function{}
		}
		return []job{stageTaps(f, &weights[0], sharedState[tapScratch](b)), filterJob(f, out[0], codecs, act)}, nil
	}, n.In[1:]...)
}

// tapScratch holds the weights of the depthwise convolution that is running.
type tapScratch []float32

// stageTaps lays a depthwise filter's panels side by side, which costs as much as one pixel of its result.
func stageTaps(f *conv.Filter, weights *gemm.Weights, room *tapScratch) job {
	vec.Scratch((*[]float32)(room), f.Taps()*f.Channels)
	return job{1, 1, func(t *task, _, _ int) {
		f.Weights = (*room)[:f.Taps()*f.Channels]
		for c := 0; c < f.Channels; c += gemm.PanelRows {
			t.vec.Copy(f.Weights[c:], t.gemm.Panel(weights, c, 0, f.Taps()),
				vec.Block{N: min(gemm.PanelRows, f.Channels-c), Rows: f.Taps(), DstStride: f.Channels, XStride: gemm.PanelRows})
		}
	}}
}

func (b *Backend) poolWindows(n *ir.Node, geometry func(shape []int) (op.Geometry, error), f conv.Filter) Kernel {
	codecs, ok := codecsOf(n.Out[0], n.In[0])
	if !ok {
		return nil
	}
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		shape := imageShape(in[0])
		g, err := geometry(shape)
		if err != nil {
			return nil, err
		}
		f.Geometry, f.Channels = conv.Of(g), shape[1]
		return []job{filterJob(&f, out[0], codecs, function{})}, nil
	})
}

// filterJob works on bands of windows that stay in the cache, given the codecs of the result and the operand.
func filterJob(f *conv.Filter, y *ir.Tensor, codecs []codec, act function) job {
	const bandElements = 8 << 10
	c, unit := f.Channels, 1
	if f.Y.Out > 1 {
		unit = f.X.Out // whole rows make the longest runs
	}
	band := max(bandElements/c/unit, 1) * unit
	if codecs[1].encoded {
		band = max(band, 3*f.Y.Kernel*unit) // neighbouring bands decode some rows twice
	}
	return job{y.Len() / c / unit, unit * c * (f.Taps()/2 + act.cost()), func(t *task, first, end int) {
		for window := first * unit; window < end*unit; window += band {
			count := min(band, end*unit-window)
			origin, limit := f.Reach(window, count)
			dst := codecs[0].target(t, 0, t.out[0], window*c, count*c)
			f.Apply(t.vec, &t.window, dst, codecs[1].read(t, 1, t.in[0], origin*c, (limit-origin)*c), window, origin)
			act.applyInPlace(t.vec, dst)
			codecs[0].write(t, t.out[0], window*c, dst)
		}
	}}
}
