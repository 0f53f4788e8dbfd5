package onnx

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"NegativeLogLikelihoodLoss": func(n *node) *ir.Value { return n.likelihoodLoss(n.in(0)) },
	})
	defineMany(standard, map[string]lowering{
		"SoftmaxCrossEntropyLoss": func(n *node) []*ir.Value {
			logs := n.emit(op.Softmax{Axis: 1, Log: true}, n.in(0))
			return []*ir.Value{n.likelihoodLoss(logs), logs}
		},
	})
}

// likelihoodLoss scores log probabilities [N, C, ...] against the node's targets and weights.
func (n *node) likelihoodLoss(logs *ir.Value) *ir.Value {
	targets := n.in(1)
	counts := n.fill(ir.Const(ir.Scalar(true)), n.shape(targets))
	if n.has("ignore_index") {
		counts = n.emit(op.Not, n.emit(op.Equal, n.cast(targets, ir.I64), index(n.int("ignore_index", 0))))
		targets = n.where(counts, targets, number(targets, 0))
	}
	weights := n.cast(counts, logs.DType)
	if n.maybe(2) != nil {
		weights = n.mul(weights, n.gather(n.in(2), 0, targets))
	}
	chosen := n.squeeze(n.emit(op.GatherElements{Axis: 1}, logs, n.unsqueeze(targets, 1)), 1)
	losses := n.where(counts, n.mul(n.emit(op.Neg, chosen), weights), number(logs, 0))
	total := n.reduce(op.ReduceSum, losses)
	return choice(n, "reduction", "mean", map[string]*ir.Value{
		"none": losses, "sum": total, "mean": n.div(total, n.reduce(op.ReduceSum, weights)),
	})
}
