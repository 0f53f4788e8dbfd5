package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() { bind(bindResize) }

// resizeScratch holds the tensors between the passes of an interpolation.
type resizeScratch [2][]float32

func bindResize(b *Backend, n *ir.Node, o op.Resize) (Kernel, error) {
	picks := o.Mode == op.InterpolateNearest && storedAlike(n.Out[0], n.In[0])
	if o.Coordinates == "tf_crop_and_resize" || !storedPlainly(n.In[1:]...) || (!picks && !plainFloats(n.In[:1], n.Out)) {
		return nil, nil
	}
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		var lists [2][]float64
		for i := range lists {
			if t := ir.Optional(in, 2+i); t != nil {
				lists[i] = t.Floats()
			}
		}
		axes, err := o.Plan(in[0].Shape, nil, lists[0], lists[1])
		switch {
		case err != nil:
			return nil, err
		case picks || !slices.ContainsFunc(axes, resizes):
			return []job{pickJob(out[0], nearestSources(o, axes, ir.Strides(in[0].Shape)))}, nil
		}
		return interpolate(o, axes, in[0].Shape, sharedState[resizeScratch](b)), nil
	}, n.In[1:]...), nil
}

func resizes(a op.ResizedAxis) bool { return a.In != a.Out || a.Scale != 1 }

func nearestSources(o op.Resize, axes []op.ResizedAxis, strides []int) [][]int {
	for len(axes) > 0 && !resizes(axes[len(axes)-1]) {
		axes = axes[:len(axes)-1]
	}
	sources := make([][]int, len(axes))
	for axis, a := range axes {
		for i := range a.Out {
			if resizes(a) {
				i = o.Taps(a, i)[0].Index
			}
			sources[axis] = append(sources[axis], i*strides[axis])
		}
	}
	return sources
}

// interpolate makes a pass for each axis that changes. Those that shrink go first, and else the inner
// ones, whose passes are the slowest for each element.
func interpolate(o op.Resize, axes []op.ResizedAxis, shape []int, rooms *resizeScratch) (jobs []job) {
	var order []int
	for _, grows := range []bool{false, true} {
		for axis, a := range slices.Backward(axes) {
			if resizes(a) && a.Out > a.In == grows {
				order = append(order, axis)
			}
		}
	}
	shape = slices.Clone(shape)
	source := func(t *task) []float32 { return floatsOf(t.in[0]) }
	for pass, axis := range order {
		shape[axis] = axes[axis].Out
		target := func(t *task) []float32 { return floatsOf(t.out[0]) }
		if room := &rooms[pass%2]; pass < len(order)-1 {
			vec.Scratch(room, ir.Count(shape))
			target = func(*task) []float32 { return *room }
		}
		outer, _, inner := ir.Around(shape, axis)
		jobs, source = append(jobs, interpolateAxis(o, axes[axis], outer, inner, target, source)), target
	}
	return jobs
}

// mixture is the weights of some neighbouring positions.
type mixture struct {
	first   int
	weights []float32
}

func mixtureOf(taps []op.Tap) (m mixture) {
	if len(taps) == 0 {
		return mixture{0, []float32{0}}
	}
	m = mixture{taps[0].Index, make([]float32, taps[len(taps)-1].Index-taps[0].Index+1)}
	for _, tap := range taps {
		m.weights[tap.Index-m.first] += float32(tap.Weight)
	}
	return m
}

func interpolateAxis(o op.Resize, a op.ResizedAxis, outer, inner int, target, source func(*task) []float32) job {
	mixtures := make([]mixture, a.Out)
	for i := range mixtures {
		mixtures[i] = mixtureOf(o.Taps(a, i))
	}
	return job{outer * a.Out, 2*inner + 8, func(t *task, first, end int) {
		y, x := target(t), source(t)
		for i := first; i < end; i++ {
			m := &mixtures[i%a.Out]
			line := x[(i/a.Out*a.In+m.first)*inner:]
			if inner > 1 {
				t.vec.Multiply(&t.product, y[i*inner:], 0, m.weights, line, vec.Product{Rows: 1, N: inner, Depth: len(m.weights), AColumn: 1, BStride: inner})
				continue
			}
			y[i] = 0
			for tap, weight := range m.weights {
				y[i] += weight * line[tap]
			}
		}
	}}
}
