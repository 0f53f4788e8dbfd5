package onnx

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// attentionMask is all that hides keys from the queries of an Attention node.
type attentionMask struct {
	bias   *ir.Value // added to the scores; may be nil
	causal bool      // query i sees keys 0 to i at most, which the bias leaves out
	// seen is 1 where a query sees a key, and 0 elsewhere. It is nil if every query is sure to see one.
	seen *ir.Value
}

func (n *node) attentionMask(q, k *ir.Value) (m attentionMask) {
	m.bias, m.seen = n.givenMask(q, k)
	near, onlyCausal, mayHideRows := n.keysInReach(q, k)
	if m.causal = onlyCausal; near != nil && !onlyCausal {
		m.bias = n.plus(m.bias, n.penalty(near, minusInfinity(q)))
	}
	switch {
	case near != nil && m.seen != nil:
		m.seen = n.mul(m.seen, n.cast(near, q.DType))
	case mayHideRows:
		m.seen = n.cast(near, q.DType)
	}
	return m
}

// zeroHiddenRows gives zeros for the queries that see no key. Softmax cannot be relied on for
// that: the HTP has no infinity, and spreads such a row over the hidden keys.
func (e *emitter) zeroHiddenRows(y *ir.Value, m attentionMask) *ir.Value {
	if m.seen == nil {
		return y
	}
	most := e.emit(op.Reduce{Fn: op.ReduceMax, KeepDims: true}, m.seen, op.Ints(-1))
	return e.where(e.emit(op.Greater, most, number(y, 0.5)), y, number(y, 0))
}

// givenMask returns the node's mask, if it has one, as a bias and as ones and zeros. Keys beyond
// a short mask are hidden.
func (n *node) givenMask(q, k *ir.Value) (bias, seen *ir.Value) {
	mask := n.maybe(3)
	switch {
	case mask == nil:
		return nil, nil
	case mask.DType == ir.Bool:
		bias, seen = n.penalty(mask, minusInfinity(q)), n.cast(mask, q.DType)
	default:
		bias = n.cast(mask, q.DType)
		seen = n.aboveLowest(bias)
	}
	missing := n.sub(n.length(k, 2), n.length(mask, -1))
	if count, known := missing.Float(); n.opset < 24 || (known && count == 0) {
		return bias, seen
	}
	padded := n.emit(op.Pad{Mode: op.PadConstant}, bias, n.join(index(0), missing), minusInfinity(q), op.Ints(-1))
	return padded, n.padWithZeros(seen, index(0), missing, -1)
}

// aboveLowest gives 0 where a bias hides a key, and else 1. As in ONNX Runtime, the type's lowest
// number hides as minus infinity does. Where exporters choose between two numbers, the test is
// made on those, since fp16 could not tell the lowest float from any other large one.
func (e *emitter) aboveLowest(bias *ir.Value) *ir.Value {
	if _, chosen := ir.DefinedBy[op.Where](bias); chosen {
		if in := bias.Def.In; in[1].IsConst() || in[2].IsConst() {
			return e.where(in[0], e.aboveLowest(in[1]), e.aboveLowest(in[2]))
		}
	}
	lowest, _ := bias.DType.Range()
	return e.cast(e.emit(op.Greater, bias, number(bias, lowest)), bias.DType)
}

// keysInReach marks the keys that their positions allow each query, or is nil if that is all of them.
func (n *node) keysInReach(q, k *ir.Value) (near *ir.Value, onlyCausal, mayHideRows bool) {
	left, right := n.windowSize("left_window_size"), n.windowSize("right_window_size")
	if n.flag("is_causal") {
		right = 0
	}
	limit := func(allowed *ir.Value) {
		if near != nil {
			allowed = n.emit(op.And, near, allowed)
		}
		near = allowed
	}
	// The queries follow the past, or else are the last of the keys that are not padding.
	past, lengths, at := n.maybe(4), n.maybe(6), n.positions(q, 2)
	if past != nil {
		at = n.add(at, n.length(past, 2))
	} else if lengths != nil {
		at = n.add(at, n.sub(n.alongAxis(n.cast(lengths, ir.I64), 0, 4), n.length(q, 2)))
	}
	if lengths != nil {
		limit(n.keysBelow(k, lengths))
	}
	if right >= 0 {
		limit(n.emit(op.LessEqual, n.upTo(n.length(k, 2)), n.add(at, index(right))))
	}
	if left >= 0 {
		limit(n.emit(op.GreaterEqual, n.upTo(n.length(k, 2)), n.sub(at, index(left))))
	}
	queries, newKeys := q.Dim(2), n.in(1).Dim(-2)
	seeThemselves := queries.Known() && newKeys.Known() && queries.Size <= newKeys.Size
	return near, right == 0 && left < 0 && past == nil && lengths == nil, lengths != nil || (left >= 0 && !seeThemselves)
}

// windowSize returns -1 for a side without a bound.
func (n *node) windowSize(name string) int {
	size := n.int(name, -1)
	if size < -1 {
		fail("attribute %q is %d, which is out of range", name, size)
	}
	return min(size, 1<<30)
}
