package specialize

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

const (
	// scanRows is how many rows of a scan are solved together. The work of the delta rule grows with its square.
	scanRows = 64
	// leastLogDecay forgets everything, and scanRows of it still add up inside fp16.
	leastLogDecay = -30
)

// recurrent returns plain nodes for a ShortConv or a Scan, between a read and a write of its state. It returns nil
// for any other node, and if supports refuses their products, as a device without floats does.
func (l *lowering) recurrent(n *ir.Node, supports func(*ir.Node) bool) []*ir.Node {
	if !ir.Is[op.Recurrent](n) {
		return nil
	}
	var read, write ir.Op
	var build func(b *decompose.Builder, state *ir.Value) []*ir.Value // the result, and then what is written
	var written []*ir.Value
	switch o := n.Op.(type) {
	case op.ShortConv:
		read, write = op.ConvRead(o), op.ConvWrite(o)
		build = func(b *decompose.Builder, past *ir.Value) []*ir.Value { return []*ir.Value{convolve(b, o, past, n.In)} }
	case op.Scan:
		read = op.ScanRead{Layer: o.Layer, Heads: o.Heads, KeyDim: o.KeyDim, ValueDim: o.ValueDim}
		write = op.ScanWrite{Layer: o.Layer, Heads: o.Heads, KeyHeads: o.KeyHeads, KeyDim: o.KeyDim, ValueDim: o.ValueDim, Tiled: o.Tiled}
		build = func(b *decompose.Builder, state *ir.Value) []*ir.Value { return scanner{b, o}.step(state, n.In) }
		names := []string{"key", "update", "decay"}
		for i, like := range n.In[1:4] {
			written = append(written, &ir.Value{Type: like.Type, Name: fmt.Sprintf("state_%s_%d", names[i], o.Layer)})
		}
	default:
		return nil
	}
	lists := n.In[len(n.In)-2:]
	state := host(read, lists, fmt.Sprintf("past_state_%d", n.Op.(op.Recurrent).Recurrence().Layer))
	parts := decompose.Try(&ir.Node{Op: n.Op, In: n.In, Out: slices.Concat(n.Out, written), Sources: n.Sources},
		func(b *decompose.Builder, _ *ir.Node) []*ir.Value { return build(b, b.Cast(state.Out[0], ir.F32)) })
	refused := func(part *ir.Node) bool {
		return (part.Op == ir.Op(op.Mul) || ir.Is[op.MatMul](part)) && !supports(part)
	}
	if parts == nil || slices.ContainsFunc(parts, refused) {
		return nil
	}
	if written == nil {
		written = n.In[:1]
	}
	if state.Out[0].Elements() > 0 {
		l.states = append(l.states, state)
	}
	l.after = append(l.after, host(write, slices.Concat(written, lists)))
	return parts
}

func convolve(b *decompose.Builder, o op.ShortConv, past *ir.Value, in []*ir.Value) *ir.Value {
	x, rows, y := in[0], in[0].Dim(0).Size, in[2]
	if o.Taps > 1 {
		x = b.Concat(0, past, x)
	}
	for tap := range o.Taps {
		y = b.Add(b.Mul(b.Slice(x, 0, tap, tap+rows), b.Slice(in[1], 0, tap, tap+1)), y)
	}
	// The HTP would fuse an activation into the last sum, and be eight times less exact.
	return b.Emit(op.Clip(-ir.MaxHalf, ir.MaxHalf), y)
}

// scanner writes a Scan as products over all heads at once. Its values have two axes of heads, along one of which
// the queries and keys are shared, and then rows and columns.
type scanner struct {
	*decompose.Builder
	op.Scan
}

// step returns the result, and the operands of an op.ScanWrite.
func (s scanner) step(state *ir.Value, in []*ir.Value) []*ir.Value {
	q, k, v, rows := in[0], in[1], in[2], in[0].Dim(0).Size
	strength := s.bounded(s.Emit(op.Softplus, s.Add(in[3], in[4])))
	logDecay := s.Emit(op.Clip(leastLogDecay, math.MaxInt8), s.Mul(strength, in[5]))
	if s.Delta {
		q, k, strength = s.toLength(q, 1/math.Sqrt(float64(s.KeyDim))), s.toLength(k, 1), s.Emit(op.Sigmoid, in[6])
	}
	outer, inner := s.axes(s.Heads)
	state = s.Reshape(state, outer, inner, s.KeyDim, s.ValueDim)
	values := s.byHead(v, s.Heads)
	all := []*ir.Value{s.byHead(q, s.KeyHeads), s.byHead(k, s.KeyHeads), values, s.byHead(strength, s.Heads), s.byHead(logDecay, s.Heads)}
	var results, updates []*ir.Value
	for first := 0; first < rows; first += scanRows {
		of := func(i int) *ir.Value { return s.Slice(all[i], 2, first, min(first+scanRows, rows)) }
		var y, u *ir.Value
		y, u, state = s.chunk(state, of(0), of(1), of(2), of(3), of(4))
		results, updates = append(results, y), append(updates, u)
	}
	y := s.Concat(2, results...)
	if !s.Delta {
		y = s.Add(y, s.Mul(values, s.Reshape(in[6], outer, inner, 1, 1)))
	}
	return []*ir.Value{s.byRow(y), k, s.byRow(s.Concat(2, updates...)), logDecay}
}

// chunk returns the results of some rows, what they write, and the state after them.
func (s scanner) chunk(state, q, k, v, strength, logDecay *ir.Value) (y, u, after *ir.Value) {
	n, keys := q.Dim(2).Size, s.transposed(k)
	// kept[t] is what is left of the state at row t, and between[t, r] of what row r wrote. Each comes
	// from a sum of its own: a difference of two running sums would lose too much in fp16.
	kept, between := s.Emit(op.Exp, logDecay), (*ir.Value)(nil)
	if n > 1 {
		causal := s.pattern(q, n, func(t, r int) bool { return r <= t })
		terms := s.Mul(s.transposed(logDecay), causal)
		kept = s.Emit(op.Exp, s.Reduce(op.ReduceSum, terms, 3))
		between = s.Mul(s.Emit(op.Exp, s.product(terms, s.pattern(q, n, func(t, r int) bool { return r < t }))), causal)
	}
	if s.Delta {
		v = s.Sub(v, s.Mul(s.product(k, state), kept))
	}
	if u = s.Mul(v, strength); s.Delta && n > 1 {
		u = s.product(s.inverse(s.Mul(s.Mul(between, s.product(k, keys)), strength), n), u)
	}
	y = s.Mul(s.product(q, state), kept)
	if n == 1 {
		return s.Add(y, s.Mul(u, s.Reduce(op.ReduceSum, s.Mul(q, k), 3))), u, nil
	}
	last := func(x *ir.Value) *ir.Value { return s.Slice(x, 2, n-1, n) }
	after = s.Add(s.Mul(state, last(kept)), s.product(keys, s.Mul(u, s.transposed(last(between)))))
	return s.Add(y, s.product(s.Mul(between, s.product(q, keys)), u)), u, after
}

// inverse returns the inverse of the identity plus what lies under the diagonal of a. It doubles the size of the
// inverted blocks on the diagonal. The shorter series in powers of a would overflow where keys repeat.
func (s scanner) inverse(a *ir.Value, n int) *ir.Value {
	joining := func(size int) *ir.Value {
		return s.Mul(a, s.pattern(a, n, func(t, r int) bool { return t/size == r/size+1 && r/size%2 == 0 }))
	}
	x := s.Sub(s.pattern(a, n, func(t, r int) bool { return t == r }), joining(1))
	for size := 2; size < n; size *= 2 {
		x = s.Sub(x, s.product(s.product(x, joining(size)), x))
	}
	return x
}

func (s scanner) product(a, b *ir.Value) *ir.Value { return s.Emit(op.MatMul{}, a, b) }

func (s scanner) pattern(like *ir.Value, n int, holds func(row, column int) bool) *ir.Value {
	ones := make([]float64, n*n)
	for i := range ones {
		if holds(i/n, i%n) {
			ones[i] = 1
		}
	}
	return decompose.Table(like, ones, 1, 1, n, n)
}

func (s scanner) transposed(x *ir.Value) *ir.Value {
	if sizes := decompose.Sizes(x); min(sizes[2], sizes[3]) == 1 {
		return s.Reshape(x, sizes[0], sizes[1], sizes[3], sizes[2])
	}
	return s.Transpose(x, 0, 1, 3, 2)
}

// axes returns the lengths of the two axes, for the heads or for the key heads.
func (s scanner) axes(heads int) (outer, inner int) {
	if s.Tiled || s.Heads == s.KeyHeads {
		return heads / s.KeyHeads, s.KeyHeads
	}
	return s.KeyHeads, heads / s.KeyHeads
}

func (s scanner) byHead(x *ir.Value, heads int) *ir.Value {
	rows, columns := x.Dim(0).Size, x.Dim(1).Size/heads
	if rows > 1 && heads > 1 {
		x = s.Transpose(s.Reshape(x, 1, rows, heads, columns), 0, 2, 1, 3)
	}
	outer, inner := s.axes(heads)
	return s.Reshape(x, outer, inner, rows, columns)
}

func (s scanner) byRow(x *ir.Value) *ir.Value {
	rows := x.Dim(2).Size
	if rows > 1 && s.Heads > 1 {
		x = s.Transpose(s.Reshape(x, 1, s.Heads, rows, s.ValueDim), 0, 2, 1, 3)
	}
	return s.Reshape(x, rows, s.Heads*s.ValueDim)
}

func (s scanner) toLength(x *ir.Value, length float64) *ir.Value {
	rows, dim := x.Dim(0).Size, float64(s.KeyDim)
	gain := decompose.Filled(x, length/math.Sqrt(dim), s.KeyDim)
	unit := s.Emit(op.RMSNorm{Axis: -1, Eps: float32(op.UnitEpsilon / dim)}, s.Reshape(x, rows, s.KeyHeads, s.KeyDim), gain)
	return s.Reshape(unit, rows, s.KeyHeads*s.KeyDim)
}

func (s scanner) bounded(dt *ir.Value) *ir.Value {
	if s.MinStep <= 0 && s.MaxStep == 0 {
		return dt
	}
	return s.Emit(op.Clip(s.MinStep, min(cmp.Or(s.MaxStep, ir.MaxHalf), ir.MaxHalf)), dt)
}
