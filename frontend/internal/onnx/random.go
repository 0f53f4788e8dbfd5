package onnx

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"RandomUniform": random(false), "RandomUniformLike": random(false),
		"RandomNormal": random(true), "RandomNormalLike": random(true),
		"Multinomial": multinomial,
		"Bernoulli": func(n *node) *ir.Value {
			p := n.in(0)
			return n.cast(n.emit(op.Less, n.draw(false, n.shape(p)), n.cast(p, ir.F32)), n.dtype("dtype", p.DType))
		},
	})
	defineMany(standard, map[string]lowering{"Dropout": dropout})
}

func (n *node) draw(normal bool, shape *ir.Value) *ir.Value {
	o := op.Random{Normal: normal, Seeded: n.has("seed")}
	if n.wire.Op == "Dropout" {
		o.Seed = float32(n.int("seed", 0))
	} else {
		o.Seed = n.float("seed", 0)
	}
	return n.emit(o, shape)
}

func random(normal bool) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		var shape *ir.Value
		d := ir.F32
		if like := n.maybe(0); like != nil {
			shape, d = n.shape(like), like.DType
		} else {
			shape = op.Ints(n.ints("shape")...)
		}
		var offset, scale float32
		if normal {
			offset, scale = n.float("mean", 0), n.float("scale", 1)
		} else {
			offset, scale = n.float("low", 0), n.float("high", 1)-n.float("low", 0)
		}
		y := n.scaled(n.draw(normal, shape), scale)
		if offset != 0 {
			y = n.add(y, number(y, offset))
		}
		return n.cast(y, n.dtype("dtype", d))
	}
}

// multinomial counts the classes whose cumulative probability a uniform number has passed.
func multinomial(n *node) *ir.Value {
	logits := n.cast(n.in(0), ir.F32)
	bounds := n.slice(n.emit(op.Cumulate{}, n.emit(op.Softmax{Axis: 1}, logits), index(1)), 1, 0, -1)
	draws := n.draw(false, n.join(n.length(logits, 0), index(n.int("sample_size", 1)), index(1)))
	passed := n.emit(op.LessEqual, n.unsqueeze(bounds, 1), draws)
	return n.reduce(op.ReduceSum, n.cast(passed, n.dtype("dtype", ir.I32)), 2)
}

func dropout(n *node) []*ir.Value {
	x, training := n.in(0), n.maybe(2)
	if on, known := training.Float(); training == nil || (known && on == 0) {
		n.passOver("is_test", "ratio", "seed")
		n.passOverInputs(1)
		kept := ir.Const(ir.Scalar(true))
		if n.opset < 10 {
			kept = number(x, 1)
		}
		return []*ir.Value{x, n.fill(kept, n.shape(x))}
	}
	ratio := ir.Const(ir.Scalar[float32](0.5))
	if n.maybe(1) != nil {
		ratio = n.scalar(n.cast(n.in(1), ir.F32))
	}
	ratio = n.mul(ratio, n.scalar(n.cast(training, ir.F32)))
	kept := n.emit(op.GreaterEqual, n.draw(false, n.shape(x)), ratio)
	return []*ir.Value{n.where(kept, n.div(x, n.cast(n.sub(number(ratio, 1), ratio), x.DType)), number(x, 0)), kept}
}
