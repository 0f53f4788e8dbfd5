package cpu

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(func(b *Backend, n *ir.Node, o op.Unary) (Kernel, error) { return b.mapElements(n, functionOf(o)), nil })
	bind(func(b *Backend, n *ir.Node, o RoundHalf) (Kernel, error) { return b.mapElements(n, o.function()), nil })
	bind(bindGLU)
}

var vectorFunctions = map[string]vec.Function{
	"": vec.Identity, op.Abs.Fn: vec.Abs, op.Sqrt.Fn: vec.Sqrt, op.Reciprocal.Fn: vec.Reciprocal,
	op.Exp.Fn: vec.Exp, op.Sigmoid.Fn: vec.Sigmoid, op.Tanh.Fn: vec.Tanh, op.Erf.Fn: vec.Erf,
	op.Gelu.Fn: vec.GELU, op.GeluTanh.Fn: vec.GELUTanh, op.SiLU.Fn: vec.SiLU, op.HardSwish.Fn: vec.HardSwish,
	op.FnClip: vec.Clip, op.FnHardSigmoid: vec.HardSigmoid, op.FnLeakyRelu: vec.LeakyReLU,
}

var infinity = float32(math.Inf(1))

// activationOf returns u as a vector primitive, if there is one.
func activationOf(u op.Unary) (vec.Activation, bool) {
	switch u {
	case op.Relu:
		return vec.Activation{Function: vec.Clip, Beta: infinity}, true
	case op.Neg:
		return vec.Activation{Function: vec.Affine, Alpha: -1, Beta: float32(math.Copysign(0, -1))}, true
	}
	f, ok := vectorFunctions[u.Fn]
	return vec.Activation{Function: f, Alpha: u.Alpha, Beta: u.Beta}, ok
}

// function is any function of real numbers: a vector primitive, or else scalar code.
type function struct {
	vec.Activation
	scalar func(float64) float64
	watch  *Watch // of a primitive's results
}

func functionOf(u op.Unary) function {
	if a, ok := activationOf(u); ok {
		return function{Activation: a}
	}
	return function{scalar: u.Function()}
}

func (f function) apply(k *vec.Kernels, dst, x []float32) {
	if f.scalar == nil {
		if k.Apply(f.Activation, dst, x); f.watch != nil {
			f.watch.look(k, dst[:len(x)])
		}
		return
	}
	for i, v := range x {
		dst[i] = float32(f.scalar(float64(v)))
	}
}

// cost is that of one element, in elements moved.
func (f function) cost() int {
	switch {
	case f.scalar != nil:
		return scalarCost
	case f.Function >= vec.Exp && f.Function <= vec.SiLU:
		return 4
	}
	return 1
}

// scalarCost is the cost of an element that takes a call of a Go function.
const scalarCost = 32

func (b *Backend) mapElements(n *ir.Node, f function) Kernel {
	codecs, ok := codecsOf(n.Out[0], n.In[0])
	if !ok {
		return nil
	}
	run := func(t *task, first, end int) {
		for ; first < end; first += piece {
			count := min(piece, end-first)
			y := codecs[0].target(t, 0, t.out[0], first, count)
			f.apply(t.vec, y, codecs[1].read(t, 0, t.in[0], first, count))
			codecs[0].write(t, t.out[0], first, y)
		}
	}
	return b.single(func(out, _ []*ir.Tensor) job { return job{out[0].Len(), f.cost(), run} })
}

func bindGLU(b *Backend, n *ir.Node, o op.GLU) (Kernel, error) {
	if !plainFloats(n.In, n.Out) {
		return nil, nil
	}
	f, half := functionOf(o.Act), n.Out[0].Dim(-1).Size
	run := func(t *task, first, end int) {
		for first < end {
			count := min(piece, end-first, half-first%half)
			y, gate := floatsOf(t.out[0])[first:][:count], floatsOf(t.in[0])[first+first/half*half:]
			f.apply(t.vec, y, gate[:count])
			t.vec.Combine(vec.Mul, y, y, gate[half:])
			first += count
		}
	}
	return b.single(func(out, _ []*ir.Tensor) job { return job{out[0].Len(), f.cost() + 1, run} }), nil
}
