package onnx

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	defineMany(standard, map[string]lowering{"Attention": attention})
	define(standard, map[string]func(*node) *ir.Value{
		"RotaryEmbedding": func(n *node) *ir.Value { return n.rotaryEmbedding(n.in(1), n.in(2), n.maybe(3)) },
	})
}

// splitHeads turns [batch, steps, heads*size] into [batch, heads, steps, size]. A tensor of
// rank 4 has that form already.
func (n *node) splitHeads(x *ir.Value, heads string) *ir.Value {
	if rankOf(x) == 4 {
		n.passOver(heads)
		return x
	}
	count := index(n.count(heads))
	return n.transpose(n.reshapeTo(x, n.lengths(x, 0, 2), count, n.div(n.length(x, 2), count)), 0, 2, 1, 3)
}

func (e *emitter) mergeHeads(x *ir.Value) *ir.Value {
	x = e.transpose(x, 0, 2, 1, 3)
	return e.reshapeTo(x, e.lengths(x, 0, 2), e.mul(e.length(x, 2), e.length(x, 3)))
}

// afterPast appends keys or values to earlier ones, which may be nil.
func (e *emitter) afterPast(past, x *ir.Value) *ir.Value {
	if past == nil {
		return x
	}
	return e.concat(2, past, x)
}

// queryScale returns the node's scale, and q. If the default depends on the run, it is
// applied to q instead.
func (n *node) queryScale(q *ir.Value) (float32, *ir.Value) {
	if scale := n.float("scale", 0); scale != 0 {
		return scale, q
	}
	if size := q.Dim(-1); size.Known() {
		return float32(1 / math.Sqrt(float64(size.Size))), q
	}
	return 1, n.div(q, n.emit(op.Sqrt, n.cast(n.length(q, -1), q.DType)))
}

// penalty turns a mask into what is added to the scores: nothing where it holds.
func (e *emitter) penalty(visible, hidden *ir.Value) *ir.Value {
	return e.where(visible, number(hidden, 0), hidden)
}

// causalPenalty hides from query i the keys after i+past.
func (e *emitter) causalPenalty(q, k, past *ir.Value) *ir.Value {
	visible := e.emit(op.LessEqual, e.upTo(e.length(k, 2)), e.add(e.positions(q, 2), past))
	return e.penalty(visible, minusInfinity(q))
}

// keysBelow marks, for each item of the batch, the keys before its limit.
func (e *emitter) keysBelow(k, limits *ir.Value) *ir.Value {
	return e.emit(op.Less, e.upTo(e.length(k, 2)), e.alongAxis(e.cast(limits, ir.I64), 0, 4))
}

func attention(n *node) []*ir.Value {
	n.passOver("softmax_precision") // Seam's softmax has at least single precision
	n.only("qk_matmul_output_mode", 0, 1, 2, 3)
	scale, q := n.queryScale(n.splitHeads(n.in(0), "q_num_heads"))
	k := n.afterPast(n.maybe(4), n.splitHeads(n.in(1), "kv_num_heads"))
	v := n.afterPast(n.maybe(5), n.splitHeads(n.in(2), "kv_num_heads"))
	o, mask := op.Attention{Scale: scale, Softcap: n.float("softcap", 0)}, n.attentionMask(q, k)
	var y, scores *ir.Value
	if n.wants(3) {
		y, scores = n.decomposedAttention(o, q, k, n.cast(v, q.DType), mask)
	} else {
		o.Causal = mask.causal
		y = n.zeroHiddenRows(n.emit(o, q, k, n.cast(v, q.DType), mask.bias), mask)
	}
	if n.in(0).Rank() == 3 {
		y = n.mergeHeads(y)
	}
	return []*ir.Value{y, k, v, scores}
}

// decomposedAttention also gives the scores at the stage that the node asks for.
func (n *node) decomposedAttention(o op.Attention, q, k, v *ir.Value, mask attentionMask) (y, scores *ir.Value) {
	heads := n.div(n.upTo(n.length(q, 1)), n.div(n.length(q, 1), n.length(k, 1)))
	raw := n.scaled(n.emit(op.MatMul{}, q, n.transpose(n.gather(k, 1, heads), 0, 1, 3, 2)), o.Scale)
	capped := raw
	if o.Softcap > 0 {
		capped = n.scaled(n.emit(op.Tanh, n.scaled(raw, 1/o.Softcap)), o.Softcap)
	}
	biased := n.plus(capped, mask.bias)
	if mask.causal {
		biased = n.add(biased, n.causalPenalty(q, k, index(0)))
	}
	weights := n.zeroHiddenRows(n.emit(op.Softmax{Axis: -1}, biased), mask)
	stages := []*ir.Value{raw, capped, biased, weights}
	return n.emit(op.MatMul{}, weights, n.gather(v, 1, heads)), stages[n.int("qk_matmul_output_mode", 0)]
}

// rotaryEmbedding rotates the first input by tables that the positions, unless nil, index.
func (n *node) rotaryEmbedding(cos, sin, positions *ir.Value) *ir.Value {
	x := n.in(0)
	o := op.RoPE{Interleaved: n.flag("interleaved")}
	switch {
	case rankOf(x) == 4:
		n.passOver("num_heads")
		o.HeadDim = sizeOf(x, 3)
	case n.flag("num_heads"):
		o.HeadDim = sizeOf(x, 2) / n.count("num_heads")
	default:
		o.HeadDim = 2 * sizeOf(cos, -1)
	}
	if rotated := n.int("rotary_embedding_dim", 0); rotated > 0 {
		cos, sin = n.slice(cos, -1, 0, rotated/2), n.slice(sin, -1, 0, rotated/2)
	}
	return n.rotate(o, x, cos, sin, positions)
}

// rotate takes x with or without an axis of heads.
func (e *emitter) rotate(o op.RoPE, x, cos, sin, positions *ir.Value) *ir.Value {
	table := func(t *ir.Value) *ir.Value {
		if positions != nil {
			t = e.gather(t, 0, positions)
		}
		if x.Rank() == 4 {
			t = e.unsqueeze(t, -3)
		}
		return e.cast(t, x.DType)
	}
	return e.emit(o, x, table(cos), table(sin))
}
