package onnx

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Every quantized op is lowered to its float op between DequantizeLinear and QuantizeLinear,
// or as an integer product and a scale. One pass then turns both forms into quantized types.

func init() {
	shared := map[string]func(*node) *ir.Value{
		"QuantizeLinear": quantizeLinear, "DequantizeLinear": dequantizeLinear, "QLinearConv": linearConv,
	}
	define(standard, shared)
	define(microsoft, shared)

	define(standard, map[string]func(*node) *ir.Value{
		"QLinearMatMul": linearMatMul, "ConvInteger": convInteger,
		"MatMulInteger": func(n *node) *ir.Value { return n.matMulInteger(n.in(0), n.in(1), n.maybe(2), n.maybe(3)) },
	})
	defineMany(standard, map[string]lowering{
		"DynamicQuantizeLinear": func(n *node) []*ir.Value { return n.emitMany(3, op.DynamicQuantize{}, n.in(0)) },
	})

	define(microsoft, map[string]func(*node) *ir.Value{
		"QLinearAdd": linearBinary(op.Add), "QLinearMul": linearBinary(op.Mul),
		"QLinearConcat": linearConcat, "QGemm": linearGemm,

		"QLinearSigmoid":    linearUnary(func(n *node, x *ir.Value) *ir.Value { return n.emit(op.Sigmoid, x) }),
		"QLinearLeakyRelu":  linearUnary(func(n *node, x *ir.Value) *ir.Value { return n.activate(activations["LeakyRelu"], x, "") }),
		"QLinearSoftmax":    linearUnary(func(n *node, x *ir.Value) *ir.Value { return n.softmax(x, n.int("opset", 13), false) }),
		"QLinearReduceMean": linearUnary(func(n *node, x *ir.Value) *ir.Value { return n.reduceAsAsked(op.ReduceMean, x) }),

		"QLinearAveragePool":       linearUnary(func(n *node, x *ir.Value) *ir.Value { return n.emit(n.averagePool(), x) }),
		"QLinearGlobalAveragePool": linearUnary(func(n *node, x *ir.Value) *ir.Value { return n.globalPool(op.ReduceMean, x) }),

		"QLinearWhere": func(n *node) *ir.Value {
			return n.requantize(n.where(n.in(0), n.real(1, 0), n.real(4, 0)), 7, n.in(1).DType)
		},
		"DynamicQuantizeMatMul": func(n *node) *ir.Value {
			a := n.emitMany(3, op.DynamicQuantize{}, n.in(0))
			return n.scaledProduct(n.matMulInteger(a[0], n.in(1), a[2], n.maybe(3)), a[1], n.in(2), n.maybe(4))
		},
		"MatMulIntegerToFloat": func(n *node) *ir.Value {
			return n.scaledProduct(n.matMulInteger(n.in(0), n.in(1), n.maybe(4), n.maybe(5)), n.in(2), n.in(3), n.maybe(6))
		},
	})
	defineMany(microsoft, map[string]lowering{
		"DynamicQuantizeLSTM": quantizedLSTM, "QEmbedLayerNormalization": quantizedEmbedding,
		"QAttention": func(n *node) []*ir.Value {
			projected := n.scaledProduct(n.matMulInteger(n.in(0), n.in(1), n.maybe(6), n.maybe(7)), n.in(3), n.in(4), n.in(2))
			return n.packedAttention(projected, n.maybe(5), n.maybe(8), nil)
		},
	})
}

func quantizeLinear(n *node) *ir.Value {
	o := op.QuantizeLinear{To: n.dtype("output_dtype", ir.U8), Axis: n.int("axis", 1), Block: n.int("block_size", 0)}
	if zero := n.maybe(2); zero != nil {
		o.To = zero.DType
	}
	o.Saturate = n.int("saturate", 1) != 0 && o.To.IsFloat()
	x, scale := n.in(0), n.in(1)
	if precision := n.dtype("precision", ir.Invalid); precision != ir.Invalid {
		x, scale = n.cast(x, precision), n.cast(scale, precision)
	}
	return n.emit(o, x, scale, n.maybe(2))
}

func dequantizeLinear(n *node) *ir.Value {
	to := n.in(1).DType
	if to == ir.F8E8M0 {
		to = ir.F32
	}
	return n.forward(op.DequantizeLinear{To: n.dtype("output_dtype", to), Axis: n.int("axis", 1), Block: n.int("block_size", 0)})
}

// dequantize gives F32. A scale of several elements runs along the axis.
func (e *emitter) dequantize(x, scale, zero *ir.Value, axis int) *ir.Value {
	if zero != nil && zero.Elements() == 1 && scale.Elements() > 1 {
		zero = e.fill(zero, e.shape(scale))
	}
	return e.emit(op.DequantizeLinear{To: ir.F32, Axis: axis}, x, e.cast(scale, ir.F32), zero)
}

// real returns the numbers that input i stands for, under the scale and zero point after it.
func (n *node) real(i, axis int) *ir.Value {
	return n.dequantize(n.in(i), n.in(i+1), n.maybe(i+2), axis)
}

// requantize applies the scale at input i and the zero point after it, whose type it takes.
func (n *node) requantize(y *ir.Value, i int, otherwise ir.DType) *ir.Value {
	o, zero := op.QuantizeLinear{To: otherwise, Axis: -2}, n.maybe(i+1)
	if zero != nil {
		o.To = zero.DType
	}
	return n.emit(o, y, n.cast(n.in(i), ir.F32), zero)
}

// realBias dequantizes an optional I32 bias, whose scale is the product of the operands'.
func (n *node) realBias(i int) *ir.Value {
	if n.maybe(i) == nil {
		return nil
	}
	return n.dequantize(n.in(i), n.mul(n.scalar(n.in(1)), n.in(4)), nil, -1)
}

func linearUnary(f func(n *node, x *ir.Value) *ir.Value) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		y := n.channelsFirst(n.real(0, 0), n.flag("channels_last"), func(x *ir.Value) *ir.Value { return f(n, x) })
		return n.requantize(y, 3, n.in(0).DType)
	}
}

func linearBinary(o op.Binary) func(*node) *ir.Value {
	return func(n *node) *ir.Value { return n.requantize(n.emit(o, n.real(0, 0), n.real(3, 0)), 6, n.in(0).DType) }
}

func linearConcat(n *node) *ir.Value {
	var parts []*ir.Value
	for i := 2; i < len(n.operands); i += 3 {
		parts = append(parts, n.real(i, 0))
	}
	return n.requantize(n.concat(n.int("axis", 0), parts...), 0, n.in(2).DType)
}

func linearConv(n *node) *ir.Value {
	y := n.channelsFirst(n.real(0, 0), n.flag("channels_last"), func(x *ir.Value) *ir.Value {
		return n.emit(n.convolution(n.in(3)), x, n.real(3, 0), n.realBias(8))
	})
	return n.requantize(y, 6, n.in(0).DType)
}

func linearMatMul(n *node) *ir.Value {
	return n.requantize(n.emit(op.MatMul{}, n.real(0, -2), n.real(3, -1)), 6, n.in(0).DType)
}

// linearGemm gives floats unless it has a scale for its result.
func linearGemm(n *node) *ir.Value {
	columns, bias := 1, n.realBias(6)
	if n.flag("transB") {
		columns = 0
	}
	if bias != nil {
		bias = n.scaled(bias, n.float("alpha", 1))
	}
	y := n.gemm(n.real(0, 0), n.real(3, columns), bias)
	if n.maybe(7) == nil {
		n.passOverInputs(8)
		return y
	}
	return n.requantize(y, 7, n.in(0).DType)
}

// zeroPoints shapes a vector of zero points to run along an axis that counts from the end.
func (e *emitter) zeroPoints(zero *ir.Value, axis int) *ir.Value {
	if zero == nil || zero.Rank() != 1 || zero.Dim(0).Size == 1 {
		return zero
	}
	return e.alongAxis(zero, axis, 0)
}

func (e *emitter) matMulInteger(a, b, aZero, bZero *ir.Value) *ir.Value {
	return e.emit(op.MatMulInteger{}, a, b, e.zeroPoints(aZero, -2), bZero)
}

func convInteger(n *node) *ir.Value {
	weight := n.in(1)
	return n.emit(op.ConvInteger{Conv: n.convolution(weight)}, n.in(0), weight, n.maybe(2), n.zeroPoints(n.maybe(3), -rankOf(weight)))
}

// scaledProduct turns an integer product into real numbers, and adds an optional bias.
func (e *emitter) scaledProduct(product, aScale, bScale, bias *ir.Value) *ir.Value {
	y := e.mul(e.cast(product, ir.F32), e.mul(e.cast(aScale, ir.F32), e.cast(bScale, ir.F32)))
	return e.plus(e.cast(y, aScale.DType), bias)
}

// quantizedLSTM computes with the dequantized weights, without rounding its activations.
func quantizedLSTM(n *node) []*ir.Value {
	weights := func(i, parameters int) *ir.Value {
		perRow := func(p *ir.Value) *ir.Value { return n.cast(n.reshape(p, 0, -1, 1), ir.F32) }
		codes := n.cast(n.transpose(n.in(i), 0, 2, 1), ir.F32)
		return n.mul(n.sub(codes, perRow(n.in(parameters+1))), perRow(n.in(parameters)))
	}
	return n.recur(memoryCell, weights(1, 8), weights(2, 10))
}

func quantizedEmbedding(n *node) []*ir.Value {
	const first, count, scales, zeros = 2, 5, 8, 13
	var reals [count]*ir.Value
	for i := range reals {
		if codes := n.maybe(first + i); codes != nil {
			reals[i] = n.dequantize(codes, n.in(scales+i), n.maybe(zeros+i), 0)
		} else if i != 2 {
			fail("input %d is missing", first+i)
		}
		n.passOverInputs(scales+i, zeros+i)
	}
	return n.embed([3]*ir.Value(reals[:3]), reals[3], reals[4], nil)
}
