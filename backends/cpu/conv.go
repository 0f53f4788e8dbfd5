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
		if err := loadFilter(f, in[1], operandAt(in, 2)); err != nil {
			return nil, err
		}
		act := functionOf(o.Act)
		if act.Function == vec.Clip {
			f.Low, f.High, act = act.Alpha, act.Beta, function{}
		}
		return []job{filterJob(f, out[0], codecs, act)}, nil
	}, n.In[1:]...)
}

func loadFilter(f *conv.Filter, weight, bias *ir.Tensor) (err error) {
	if weight, err = asFloats(weight); err != nil {
		return err
	}
	f.Weights = vec.Aligned[float32](weight.Len())
	vec.TransposeAny(f.Weights, floatsOf(weight), vec.Block{N: f.Taps(), Rows: f.Channels, DstStride: f.Channels, XStride: f.Taps()})
	if bias != nil {
		bias, err = asFloats(bias)
	}
	copy(f.Bias, floatsOf(bias))
	return err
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
	c := f.Channels
	band := max(bandElements/c, 1)
	if f.Y.Out > 1 {
		band = max(band/f.X.Out, 1) * f.X.Out
	}
	if codecs[1].encoded && f.Y.Out > 1 {
		band = max(band, 2*f.Y.Kernel*f.X.Out) // neighbouring bands decode some rows twice
	}
	return job{y.Len() / c, c * (f.Taps()/2 + act.cost()), func(t *task, first, end int) {
		for count := 0; first < end; first += count {
			count = min(band-first%band, end-first)
			origin, limit := f.Reach(first, count)
			dst := codecs[0].target(t, 0, t.out[0], first*c, count*c)
			f.Apply(t.vec, &t.window, dst, codecs[1].read(t, 1, t.in[0], origin*c, (limit-origin)*c), first, origin)
			act.applyInPlace(t.vec, dst)
			codecs[0].write(t, t.out[0], first*c, dst)
		}
	}}
}

// termRoom holds each input pixel of a transposed convolution times each tap.
type termRoom []float32

// transposedFilters are the panels of each group: a row for each tap and filter, a column for each channel.
type transposedFilters []gemm.Weights

func (b *Backend) convolveTransposed(n *ir.Node, o op.ConvTranspose) Kernel {
	if !plainFloats(n.In, n.Out) {
		return nil
	}
	groups, terms := max(o.Groups, 1), (*[]float32)(sharedState[termRoom](b))
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		geometry, err := o.Geometry(imageShape(in[0]), in[1].Shape)
		if err != nil {
			return nil, err
		}
		g, channels, filters := conv.Of(geometry), in[1].Shape[0]/groups, in[1].Shape[1]
		pixels, width := in[0].Shape[0]*ir.Count(geometry.In), g.Taps()*filters
		panels, err := prepared(b, n.In[1], nil, groups, func() (transposedFilters, error) { return b.packTransposed(in[1], groups), nil })
		vec.Room(terms, pixels*groups*width)
		grid := gemm.Divide(pixels, width, channels, b.Threads(), false)
		multiply := func(t *task, i, _ int) {
			group := i % groups
			t.gemm.Multiply(&gemm.Product{A: floatsOf(t.in[0])[group*channels:], AStride: groups * channels, B: panels[group],
				C: (*terms)[group*width:], CStride: groups * width}, grid.Part(i/groups))
		}
		collect := func(t *task, first, end int) {
			for i := first; i < end; i++ {
				y := floatsOf(t.out[0])[i*filters:][:filters]
				clear(y)
				copy(y, fromColumn(floatsOf(operandAt(t.in, 2)), i%groups*filters))
				g.Collect(t.vec, y, (*terms)[min(i%groups*width, len(*terms)):], groups*width, i/groups)
			}
		}
		return []job{{groups * grid.Parts(), ownTask, multiply}, {out[0].Len() / filters, 2*filters + 4*scalarCost, collect}}, err
	}, n.In[1])
}

func (b *Backend) packTransposed(weight *ir.Tensor, groups int) transposedFilters {
	channels, filters, taps := weight.Shape[0]/groups, weight.Shape[1], ir.Count(weight.Shape[2:])
	panels, width := make(transposedFilters, groups), filters*taps
	byTap := make([]float32, channels*width)
	for g := range panels {
		for c := range channels {
			vec.TransposeAny(byTap[c*width:], floatsOf(weight)[(g*channels+c)*width:], vec.Block{N: taps, Rows: filters, DstStride: filters, XStride: taps})
		}
		panels[g] = gemm.NewWeights(width, channels)
		b.crew().tasks[0].gemm.PackColumns(&panels[g], byTap, width)
	}
	return panels
}
