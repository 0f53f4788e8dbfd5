package onnx

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	defineMany(microsoft, map[string]lowering{
		"MultiHeadAttention": multiHeadAttention, "GroupQueryAttention": groupQueryAttention,
		"Attention": func(n *node) []*ir.Value {
			projected := n.plus(n.emit(op.MatMul{}, n.in(0), n.in(1)), n.maybe(2))
			return n.packedAttention(projected, n.maybe(3), n.maybe(4), n.maybe(5))
		},
	})
	define(microsoft, map[string]func(*node) *ir.Value{"RotaryEmbedding": offsetRotaryEmbedding})
}

// offsetRotaryEmbedding takes either every position, or the first alone.
func offsetRotaryEmbedding(n *node) *ir.Value {
	n.without("is_packed_batching")
	n.passOver("scale") // ONNX Runtime does not apply it
	positions := n.in(1)
	if rankOf(positions) < 2 {
		positions = n.add(n.upTo(n.length(n.in(0), -2)), n.cast(positions, ir.I64))
	}
	return n.rotaryEmbedding(n.in(2), n.in(3), positions)
}

// packedAttention attends within one projection that holds queries, keys and values side by
// side. Past and present hold keys and values stacked.
func (n *node) packedAttention(projected, mask, past, bias *ir.Value) []*ir.Value {
	n.without("do_rotary", "past_present_share_buffer")
	n.passOver("rotary_embedding_dim")
	sizes := n.ints("qkv_hidden_sizes")
	if sizes != nil && len(sizes) != 3 {
		fail("attribute %q has %d entries, want 3", "qkv_hidden_sizes", len(sizes))
	} else if sizes == nil {
		width := sizeOf(projected, -1) / 3
		sizes = []int{width, width, width}
	}
	parts := n.split(projected, -1, sizes...)
	k := n.afterPast(n.item(past, 0, 0), n.splitHeads(parts[1], "num_heads"))
	v := n.afterPast(n.item(past, 0, 1), n.splitHeads(parts[2], "num_heads"))
	y := n.paddedAttention(n.splitHeads(parts[0], "num_heads"), k, v, mask, bias)
	if !n.wants(1) {
		return []*ir.Value{y}
	}
	return []*ir.Value{y, n.stack(0, k, v)}
}

func multiHeadAttention(n *node) []*ir.Value {
	qkv := []*ir.Value{n.in(0), n.maybe(1), n.maybe(2)}
	// An operand of rank 5 packs the ones after it, as [batch, steps, heads, count, size].
	for first, packed := range []*ir.Value{qkv[0], qkv[1]} {
		for i := first; packed != nil && packed.Rank() == 5 && i < 3; i++ {
			qkv[i] = n.reshapeTo(n.item(packed, 3, i-first), n.lengths(packed, 0, 2), n.mul(n.length(packed, 2), n.length(packed, 4)))
		}
	}
	start := 0
	for i, x := range qkv {
		if x == nil {
			fail("input %d is missing", i)
		}
		// Keys and values that come in heads were projected in an earlier step, bias and all.
		if bias := n.maybe(3); bias != nil && x.Rank() == 3 {
			width := sizeOf(x, 2)
			x, start = n.add(x, n.slice(bias, 0, start, start+width)), start+width
		}
		qkv[i] = n.splitHeads(x, "num_heads")
	}
	k, v := n.afterPast(n.maybe(6), qkv[1]), n.afterPast(n.maybe(7), qkv[2])
	return []*ir.Value{n.paddedAttention(qkv[0], k, v, n.maybe(4), n.maybe(5)), k, v}
}

// paddedAttention takes operands in heads and an optional mask and bias, and merges the heads.
func (n *node) paddedAttention(q, k, v, mask, bias *ir.Value) *ir.Value {
	scale, q := n.queryScale(q)
	if hidden := n.float("mask_filter_value", -10000); mask != nil {
		bias = n.plus(bias, n.penalty(n.visibleKeys(q, k, mask), number(q, hidden)))
	}
	if n.flag("unidirectional") {
		bias = n.plus(bias, n.causalPenalty(q, k, n.sub(n.length(k, 2), n.length(q, 2))))
	}
	return n.mergeHeads(n.emit(op.Attention{Scale: scale}, q, k, v, bias))
}

// visibleKeys reads a mask of ones and zeros, or a list of each item's end and perhaps start.
func (n *node) visibleKeys(q, k, mask *ir.Value) *ir.Value {
	switch rankOf(mask) {
	case 2:
		return n.unsqueeze(n.cast(mask, ir.Bool), 1, 2)
	case 3:
		return n.unsqueeze(n.cast(mask, ir.Bool), 1)
	case 1:
	default:
		refuse("a mask of rank %d is not supported", mask.Rank())
	}
	batch := q.Dim(0)
	if !batch.Known() || !mask.Dim(0).Known() || mask.Dim(0) == batch {
		return n.keysBelow(k, mask)
	}
	if mask.Dim(0).Size != 2*batch.Size {
		refuse("a mask of %v entries for a batch of %v is not supported", mask.Dim(0), batch)
	}
	limits := n.split(mask, 0, batch.Size, batch.Size)
	return n.emit(op.And, n.keysBelow(k, limits[0]), n.emit(op.Not, n.keysBelow(k, limits[1])))
}

// groupQueryAttention writes the new keys and values after each item's own past, in a cache
// that grows only if it is shorter than the total length.
func groupQueryAttention(n *node) []*ir.Value {
	n.without("kv_cache_bit_width", "sliding_window_cache", "qk_output")
	n.only("smooth_softmax", 0, -1)
	n.only("causal", 1)
	n.oneOf("k_quant_type", "NONE")
	n.oneOf("v_quant_type", "NONE")
	n.passOver("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon") // of norms whose weights are refused
	q, k, v := n.groupedOperands()
	steps, total := n.length(q, 2), n.scalar(n.cast(n.in(6), ir.I64))
	// In a first prompt the shorter items are padded at the end, and none has a past.
	past := n.sub(n.add(n.reshape(n.cast(n.in(5), ir.I64), -1, 1), index(1)), steps)
	positions := n.add(n.emit(op.Max, past, index(0)), n.upTo(steps))
	if n.flag("do_rotary") {
		o, at := op.RoPE{HeadDim: sizeOf(q, 3), Interleaved: n.flag("rotary_interleaved")}, positions
		if n.maybe(9) != nil {
			at = n.in(9)
		}
		q, k = n.rotate(o, q, n.in(7), n.in(8), at), n.rotate(o, k, n.in(7), n.in(8), at)
	} else {
		n.passOver("rotary_interleaved")
		n.passOverInputs(7, 8, 9)
	}
	positions = n.unsqueeze(positions, 1, 3)
	k, v = n.writeCache(n.maybe(3), k, positions, total), n.writeCache(n.maybe(4), v, positions, total)

	distance := n.sub(positions, n.upTo(n.length(k, 2)))
	visible := n.emit(op.GreaterEqual, distance, index(0))
	if window := n.int("local_window_size", -1); window > 0 {
		visible = n.emit(op.And, visible, n.emit(op.Less, distance, index(window)))
	}
	bias := n.penalty(visible, minusInfinity(q))
	if extra := n.maybe(10); extra != nil {
		bias = n.add(bias, n.padWithZeros(extra, index(0), n.sub(n.length(k, 2), n.length(extra, 3)), 3))
	}
	scale, q := n.queryScale(q)
	return []*ir.Value{n.mergeHeads(n.emit(op.Attention{Scale: scale, Softcap: n.float("softcap", 0)}, q, k, v, bias)), k, v}
}

// groupedOperands returns the queries, keys and values in heads. The first input may pack all three.
func (n *node) groupedOperands() (q, k, v *ir.Value) {
	parts := []*ir.Value{n.in(0), n.nonEmpty(1), n.nonEmpty(2)}
	if parts[1] == nil || parts[2] == nil {
		heads, shared := n.count("num_heads"), n.count("kv_num_heads")
		size := sizeOf(parts[0], 2) / (heads + 2*shared)
		parts = n.split(parts[0], 2, heads*size, shared*size, shared*size)
	}
	return n.splitHeads(parts[0], "num_heads"), n.splitHeads(parts[1], "kv_num_heads"), n.splitHeads(parts[2], "kv_num_heads")
}

func (e *emitter) writeCache(cache, x, positions, total *ir.Value) *ir.Value {
	if cache == nil {
		return x
	}
	room := e.emit(op.Max, e.sub(total, e.length(cache, 2)), index(0))
	cache = e.concat(2, cache, e.fill(number(x, 0), e.lengths(x, 0, 2), room, e.length(x, 3)))
	return e.emit(op.ScatterElements{Axis: 2}, cache, e.fill(positions, e.shape(x)), x)
}
