package onnx

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	sum := func(n *node, x *ir.Value) *ir.Value { return n.reduceAsAsked(op.ReduceSum, x) }
	squares := func(n *node) *ir.Value { return sum(n, n.mul(n.in(0), n.in(0))) }
	define(standard, map[string]func(*node) *ir.Value{
		"ReduceSum": reduction(op.ReduceSum), "ReduceMean": reduction(op.ReduceMean),
		"ReduceMax": reduction(op.ReduceMax), "ReduceMin": reduction(op.ReduceMin),
		"ReduceProd": reduction(op.ReduceProd), "ReduceSumSquare": squares, "ReduceLogSumExp": widely(logSumExp),

		"ReduceL1":     func(n *node) *ir.Value { return sum(n, n.emit(op.Abs, n.in(0))) },
		"ReduceL2":     widely(func(n *node, x *ir.Value) *ir.Value { return n.emit(op.Sqrt, sum(n, n.mul(x, x))) }),
		"ReduceLogSum": widely(func(n *node, x *ir.Value) *ir.Value { return n.emit(op.Log, sum(n, x)) }),

		"ArgMax": argument(false), "ArgMin": argument(true),
		"CumSum": cumulation(false), "CumProd": cumulation(true),

		"Softmax": softmax(false), "LogSoftmax": softmax(true), "Hardmax": hardmax,
	})
}

// widely lowers an op whose inner sums may pass the range of a type that holds its result.
func widely(f func(n *node, x *ir.Value) *ir.Value) func(*node) *ir.Value {
	return func(n *node) *ir.Value { return n.widely(n.in(0), func(x *ir.Value) *ir.Value { return f(n, x) }) }
}

func reduction(fn op.Reduction) func(*node) *ir.Value {
	return func(n *node) *ir.Value { return n.reduceAsAsked(fn, n.in(0)) }
}

// reduceAsAsked reduces x over the node's axes, as its attributes say.
func (n *node) reduceAsAsked(fn op.Reduction, x *ir.Value) *ir.Value {
	return n.reduceOverAxes(op.Reduce{Fn: fn, KeepDims: n.int("keepdims", 1) != 0}, x)
}

func (n *node) reduceOverAxes(o op.Reduce, x *ir.Value) *ir.Value {
	if n.flag("noop_with_empty_axes") && n.axes() == nil {
		return x
	}
	return n.emit(o, x, n.axes())
}

// logSumExp takes the greatest term out first, so that no exponential overflows.
func logSumExp(n *node, x *ir.Value) *ir.Value {
	peak := n.reduceOverAxes(op.Reduce{Fn: op.ReduceMax, KeepDims: true}, x)
	peak = n.where(n.emit(op.Less, n.emit(op.Abs, peak), number(x, math.Inf(1))), peak, number(x, 0))
	rest := n.emit(op.Log, n.reduceAsAsked(op.ReduceSum, n.emit(op.Exp, n.sub(x, peak))))
	return n.add(rest, n.reshapeTo(peak, n.shape(rest)))
}

func argument(least bool) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		return n.forward(op.ArgMax{Axis: n.int("axis", 0), Min: least, Last: n.flag("select_last_index"), KeepDims: n.int("keepdims", 1) != 0})
	}
}

func cumulation(product bool) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		return n.forward(op.Cumulate{Product: product, Exclusive: n.flag("exclusive"), Reverse: n.flag("reverse")})
	}
}

// overLines applies f along the node's axis. Before opset 13 that axis stands for itself and
// all after it, and is 1 by default.
func (n *node) overLines(x *ir.Value, opset int, f func(x *ir.Value, axis int) *ir.Value) *ir.Value {
	if opset >= 13 {
		return f(x, n.int("axis", -1))
	}
	axis := n.int("axis", 1)
	if axis == -1 || (!x.Unranked && axis == x.Rank()-1) {
		return f(x, -1)
	}
	return n.reshapeTo(f(n.flatten(x, axis), -1), n.shape(x))
}

func softmax(log bool) func(*node) *ir.Value {
	return func(n *node) *ir.Value { return n.softmax(n.in(0), n.opset, log) }
}

func (n *node) softmax(x *ir.Value, opset int, log bool) *ir.Value {
	return n.overLines(x, opset, func(x *ir.Value, axis int) *ir.Value { return n.emit(op.Softmax{Axis: axis, Log: log}, x) })
}

func hardmax(n *node) *ir.Value {
	return n.overLines(n.in(0), n.opset, func(x *ir.Value, axis int) *ir.Value {
		rivals := x
		if x.Dim(axis).Size <= 0 { // an axis that may be empty gets an element that never wins
			rivals = n.emit(op.Pad{Mode: op.PadConstant}, x, op.Ints(0, 1), minusInfinity(x), op.Ints(axis))
		}
		best := n.emit(op.ArgMax{Axis: axis, KeepDims: true}, rivals)
		return n.cast(n.emit(op.Equal, best, n.positions(x, axis)), x.DType)
	})
}
