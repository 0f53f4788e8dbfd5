package onnx

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// activation is a function that stands as an op of its own, and by name inside recurrent and
// fused ops. Its parameters are given in the order of the defaults.
type activation struct {
	defaults []parameter
	apply    func(e *emitter, x *ir.Value, p []float32) *ir.Value
}

type parameter struct {
	name  string
	value float32
}

func fixed(o op.Unary) activation {
	return activation{apply: func(e *emitter, x *ir.Value, _ []float32) *ir.Value { return e.emit(o, x) }}
}

var activations = map[string]activation{
	"Relu": fixed(op.Relu), "Sigmoid": fixed(op.Sigmoid), "Tanh": fixed(op.Tanh),
	"Softplus": fixed(op.Softplus), "HardSwish": fixed(op.HardSwish),

	"LeakyRelu": {[]parameter{{"alpha", 0.01}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.emit(op.LeakyRelu(p[0]), x)
	}},
	"Elu": {[]parameter{{"alpha", 1}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.emit(op.Elu(p[0]), x)
	}},
	"Selu": {[]parameter{{"alpha", 1.67326319}, {"gamma", 1.05070102}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.scaled(e.emit(op.Elu(p[0]), x), p[1])
	}},
	"Celu": {[]parameter{{"alpha", 1}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.scaled(e.emit(op.Elu(1), e.scaled(x, 1/p[0])), p[0])
	}},
	"HardSigmoid": {[]parameter{{"alpha", 0.2}, {"beta", 0.5}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.emit(op.HardSigmoid(p[0], p[1]), x)
	}},
	"ThresholdedRelu": {[]parameter{{"alpha", 1}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.where(e.emit(op.Greater, x, number(x, p[0])), x, number(x, 0))
	}},
	"Swish": {[]parameter{{"alpha", 1}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.swish(x, p[0])
	}},
	"Softsign": {nil, func(e *emitter, x *ir.Value, _ []float32) *ir.Value {
		return e.div(x, e.add(e.emit(op.Abs, x), number(x, 1)))
	}},
	// The standard has these two only inside recurrent ops, but early exporters wrote them alone.
	"Affine": {[]parameter{{"alpha", 1}, {"beta", 0}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.add(e.scaled(x, p[0]), number(x, p[1]))
	}},
	"ScaledTanh": {[]parameter{{"alpha", 1}, {"beta", 1}}, func(e *emitter, x *ir.Value, p []float32) *ir.Value {
		return e.scaled(e.emit(op.Tanh, e.scaled(x, p[1])), p[0])
	}},
}

func init() {
	alone := map[string]func(*node) *ir.Value{}
	for name, a := range activations {
		alone[name] = func(n *node) *ir.Value { return n.activate(a, n.in(0), "") }
	}
	define(standard, alone)
	define(standard, map[string]func(*node) *ir.Value{
		"SwiGLU": func(n *node) *ir.Value { return n.mul(n.swish(n.in(0), n.float("alpha", 1)), n.in(1)) },
		"GeGLU":  func(n *node) *ir.Value { return n.mul(gelu(n), n.in(1)) },
	})

	define(microsoft, map[string]func(*node) *ir.Value{
		"Gelu":      direct(op.Gelu),
		"BiasGelu":  func(n *node) *ir.Value { return n.emit(op.Gelu, n.add(n.in(0), n.in(1))) },
		"FastGelu":  func(n *node) *ir.Value { return n.emit(op.GeluTanh, n.plus(n.in(0), n.maybe(1))) },
		"QuickGelu": func(n *node) *ir.Value { return n.swish(n.in(0), n.float("alpha", 1.702)) },
		"BiasAdd":   variadic(op.Add),
		"GemmFastGelu": func(n *node) *ir.Value {
			return n.emit(op.GeluTanh, n.plus(n.emit(op.MatMul{}, n.in(0), n.in(1)), n.maybe(2)))
		},
		"BiasSplitGelu": func(n *node) *ir.Value {
			half := sizeOf(n.in(1), 0) / 2
			halves := n.split(n.add(n.in(0), n.in(1)), -1, half, half)
			return n.mul(halves[0], n.emit(op.Gelu, halves[1]))
		},
	})
}

func gelu(n *node) *ir.Value {
	return n.emit(choice(n, "approximate", "none", map[string]op.Unary{"none": op.Gelu, "tanh": op.GeluTanh}), n.in(0))
}

// activate takes each parameter from the attribute of its name, after a prefix.
func (n *node) activate(a activation, x *ir.Value, prefix string) *ir.Value {
	values := make([]float32, len(a.defaults))
	for i, p := range a.defaults {
		values[i] = n.float(prefix+p.name, p.value)
	}
	return a.apply(n.emitter, x, values)
}

// fusedActivation applies the activation that ONNX Runtime's optimizer has moved into a node.
func (n *node) fusedActivation(x *ir.Value) *ir.Value {
	listed := n.floats("activation_params")
	n.passOver("activation_alpha", "activation_beta", "activation_gamma", "activation_axis") // those that it lacks
	switch name := n.text("activation", ""); {
	case name == "":
		return x
	case name == "Clip" && len(listed) == 2:
		return n.emit(op.Clip(listed[0], listed[1]), x)
	}
	a := choice(n, "activation", "", activations)
	if len(listed) >= len(a.defaults) {
		return a.apply(n.emitter, x, listed)
	}
	return n.activate(a, x, "activation_")
}

func (e *emitter) swish(x *ir.Value, alpha float32) *ir.Value {
	if alpha == 1 {
		return e.emit(op.SiLU, x)
	}
	return e.mul(x, e.emit(op.Sigmoid, e.scaled(x, alpha)))
}

// minusInfinity returns that scalar, with like's element type.
func minusInfinity(like *ir.Value) *ir.Value { return number(like, math.Inf(-1)) }
