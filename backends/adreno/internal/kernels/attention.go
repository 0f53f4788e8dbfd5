package kernels

import (
	"fmt"
	"math"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

const (
	// octet is the keys that a work item scores at once, and the elements of a value that it sums.
	octet = 8
	// maxHeadDim keeps a work-group within 64 items and 20 KiB.
	maxHeadDim = 512
)

// PaddedDim is the room that a head of that size has in a page.
func PaddedDim(dim int) int { return arith.CeilDiv(dim, octet) * octet }

// attention is softmax(q kᵀ) v over pages of keys and values, without storing the scores. A work-group takes
// a few queries that share a head of keys. Its items score an octet of keys each, and then sum an octet of the
// values' elements each.
type attention struct {
	// Each of heads has its own keys, and serves shared query heads in each row.
	heads, shared, rows int
	keyDim, valueDim    int
	positions           int // the most that a query sees
	scale, softcap      float32

	pages *Buffer
	// page returns the slot of the page with that index.
	page  func(b *body, page index) index
	query func(b *body, head, row, member, d index) number
	// visible returns, in C, the first and the last position that a row sees.
	visible func(b *body, row index) (first, last string)
	// mask, if set, gives what is added to some scores.
	mask  func(b *body, head, row, member, keys index) number
	place func(b *body, head, row, member, e index) []index
}

func (a *attention) headSize() int {
	return (PaddedDim(a.keyDim) + PaddedDim(a.valueDim)) * kv.PageSize
}

// locate returns where the pages have the first element of a position's value, and of its key.
func (a *attention) locate(b *body, head, position index) (value, key index) {
	page, slot, _ := b.divide(position, kv.PageSize)
	start := a.page(b, page).times(a.heads).plus(head).times(a.headSize())
	return start.plus(slot.times(PaddedDim(a.valueDim))), start.plus(fixed(PaddedDim(a.valueDim) * kv.PageSize)).plus(slot)
}

// running is a softmax that is under way: the greatest score so far, and the sums of the weights and the
// weighted values relative to that.
type running struct{ peak, total, sum number }

var leastFloat = literal(-math.MaxFloat32)

func (b *body) startRunning(width int) running {
	return running{b.mutable(1, leastFloat), b.zero(1), b.zero(width)}
}

// rescale brings r to a peak that covers another, and returns the factor for what is relative to that other.
func (r running) rescale(b *body, other any) number {
	peak := b.let(1, "fmax(%v, %v)", r.peak, other)
	factor := b.let(1, "native_exp(%v - %v)", r.peak, peak)
	b.line("%v *= %v; %v *= %v; %v = %v;", r.total, factor, r.sum, factor, r.peak, peak)
	return b.let(1, "native_exp(%v - %v)", other, peak)
}

func (r running) merge(b *body, peak, total, sum any) {
	factor := r.rescale(b, peak)
	b.line("%v += %v * %v; %v += %v * %v;", r.total, total, factor, r.sum, sum, factor)
}

// result is zeros for a query that sees nothing.
func (r running) result(b *body) number {
	return b.mutable(r.sum.width, b.let(r.sum.width, "%v * (%v == 0.0f ? 0.0f : 1.0f / %v)", r.sum, r.total, r.total))
}

func (a *attention) write(b *body, finish finisher) {
	queries, padded := a.rows*a.shared, PaddedDim(a.valueDim)
	tiles := arith.CeilDiv(queries, 4)
	deliver := func(b *body, head, query, e index, y number) {
		at := b.coordinates(query, a.rows, a.shared)
		b.ragged(e, a.valueDim, y, func(e index, y number) { finish(a.place(b, head, at[0], at[1], e), y) })
	}
	// Few queries leave a GPU idle, so several work-groups then share the positions.
	splits := 1
	for !b.ForCPU && splits < 16 && a.heads*tiles*splits < 64 && a.positions/splits > 128 {
		splits *= 2
	}
	if splits == 1 {
		a.scan(b, tiles, 1, func(head, query, _, e index, r running) { deliver(b, head, query, e, r.result(b)) })
		return
	}
	partials := &Buffer{DType: ir.F32, Count: a.heads * queries * splits * (padded + octet)}
	start := func(head, query, split index) index {
		return offsetOf([]index{head, query, split}, ir.Strides([]int{a.heads, queries, splits})).times(padded + octet)
	}
	b.emit(b.step, func(b *body) {
		a.scan(b, tiles, splits, func(head, query, split, e index, r running) {
			b.put(partials, start(head, query, split).plus(e), r.sum)
			b.block(fmt.Sprintf("if (%v == 0)", e), func() {
				b.put(partials, start(head, query, split).plus(fixed(padded)), r.peak)
				b.put(partials, start(head, query, split).plus(fixed(padded+1)), r.total)
			})
		})
	})
	at, r := b.eachElement([]int{a.heads, queries, padded}, rowMajor(3), octet), b.startRunning(octet)
	b.rolled(splits, func(split index) {
		first := start(at[0], at[1], split)
		r.merge(b, b.load(partials, first.plus(fixed(padded))), b.load(partials, first.plus(fixed(padded+1))), b.load(partials, first.plus(at[2])))
	})
	deliver(b, at[0], at[1], at[2], r.result(b))
}

// scan writes the kernel that goes through the positions, or through one of several splits of them.
func (a *attention) scan(b *body, tiles, splits int, deliver func(head, query, split, e index, r running)) {
	queries, chunks := a.rows*a.shared, PaddedDim(a.valueDim)/octet
	count, parts := arith.CeilDiv(queries, tiles), 64/chunks
	if b.ForCPU {
		parts = 1
	}
	items := chunks * parts
	b.launch.Items, b.launch.Groups = [3]int{items * tiles, a.heads, splits}, [][3]int{{items, 1, 1}}
	item, head, split := b.integer(items, "get_local_id(0)"), b.integer(a.heads, "get_group_id(1)"), b.integer(splits, "get_group_id(2)")
	top := b.integer(tiles, "get_group_id(0)").times(count)
	rowOf := func(i index) (row, member index) {
		at := b.coordinates(b.integer(queries, "min(%v, %d)", top.plus(i), queries-1), a.rows, a.shared)
		return at[0], at[1]
	}
	q, weights, peaks := b.local(1, a.keyDim*count), b.local(octet, items*count), b.local(1, items*count)
	b.strided(item, a.keyDim*count, items, func(i index) {
		at := b.coordinates(i, a.keyDim, count)
		row, member := rowOf(at[1])
		b.line("%s[%v] = %v * %v;", q, i, a.query(b, head, row, member, at[0]), literal(a.scale))
	})
	b.line("int begin = INT_MAX, end = 0;")
	states := make([]running, count)
	for i := range states {
		row, _ := rowOf(fixed(i))
		first, last := a.visible(b, row)
		b.line("begin = min(begin, %s < 0 ? INT_MAX : %s / %d); end = max(end, (%s + %d) / %d);", last, first, octet, last, octet, octet)
		states[i] = b.startRunning(octet)
	}
	b.line("begin = min(begin, end);")
	b.line("int share = (end - begin + %d) / %d; begin += share * (%v); end = min(end, begin + share);", splits-1, splits, split)
	at := b.coordinates(item, parts, chunks)
	part, e := at[0], at[1].spread(octet)
	slot := func(of any, i int) string { return fmt.Sprintf("(%v) * %d + %d", of, count, i) }
	b.block(fmt.Sprintf("for (int base = begin; base < end; base += %d)", items), func() {
		b.barrier()
		b.block(fmt.Sprintf("if (base + %v < end)", item), func() {
			for i, s := range a.scores(b, q, count, head, b.integer(unbounded/octet, "base + %v", item).spread(octet), rowOf) {
				peak := b.let(1, "fmax(%v, %v)", b.across(s, "fmax(%s, %s)"), leastFloat)
				b.line("%s[%s] = %v; %s[%s] = native_exp(%v - %v);", peaks, slot(item, i), peak, weights, slot(item, i), s, peak)
			}
		})
		b.barrier()
		b.block(fmt.Sprintf("for (int o = %v; o < min(%d, end - base); o += %d)", part, items, parts), func() {
			scaled := make([]number, count)
			for i, r := range states {
				scaled[i] = b.let(octet, "%s[%s] * %v", weights, slot("o", i), r.rescale(b, fmt.Sprintf("%s[%s]", peaks, slot("o", i))))
				b.line("%v += %v;", r.total, b.across(scaled[i], "%s + %s"))
			}
			values, _ := a.locate(b, head, b.integer(unbounded/octet, "base + o").times(octet))
			for j := range octet {
				value := b.load(a.pages, values.plus(fixed(j*PaddedDim(a.valueDim))).plus(e))
				for i, r := range states {
					b.line("%v += %v * %v;", r.sum, value, scaled[i].lane(j))
				}
			}
		})
	})
	// The items then share out the queries, and merge the parts of each.
	totals := b.local(1, items*count)
	b.barrier()
	for i, r := range states {
		b.line("%[1]s[%[4]s] = %[5]v; %[2]s[%[4]s] = %[6]v; %[3]s[%[4]s] = %[7]v;", peaks, totals, weights, slot(item, i), r.peak, r.total, r.sum)
	}
	b.barrier()
	b.strided(part, count, parts, func(i index) {
		r := b.startRunning(octet)
		b.rolled(parts, func(other index) {
			from := other.times(chunks).plus(at[1]).times(count).plus(i)
			r.merge(b, fmt.Sprintf("%s[%v]", peaks, from), fmt.Sprintf("%s[%v]", totals, from), fmt.Sprintf("%s[%v]", weights, from))
		})
		b.block(fmt.Sprintf("if (%v < %d)", top.plus(i), queries), func() { deliver(head, top.plus(i), split, e, r) })
	})
}

// scores returns those of an octet of keys for each query, with -Inf for the keys that it does not see.
func (a *attention) scores(b *body, q string, count int, head, keys index, rowOf func(index) (row, member index)) []number {
	scores := make([]number, count)
	for i := range scores {
		scores[i] = b.zero(octet)
	}
	_, start := a.locate(b, head, keys)
	b.rolled(a.keyDim, func(d index) {
		key := b.load(a.pages, start.plus(d.times(kv.PageSize)))
		for i, s := range scores {
			b.line("%v += %v * %s[%v];", s, key, q, d.times(count).plus(fixed(i)))
		}
	})
	places := b.define("int8", "(int8)(0, 1, 2, 3, 4, 5, 6, 7) + (%v)", keys)
	for i, s := range scores {
		row, member := rowOf(fixed(i))
		if a.softcap > 0 {
			s = b.formula("tanh($0 / $1) * $1", s, literal(a.softcap))
		}
		if a.mask != nil {
			s = b.formula("$0 + $1", s, a.mask(b, head, row, member, keys))
		}
		first, last := a.visible(b, row)
		scores[i] = b.let(octet, "%s >= %s && %s <= %s ? %v : %v", places, first, places, last, s, lowest.widened(octet))
	}
	return scores
}

func (g *generator) denseAttention(n *ir.Node, o op.Attention) (*tensor, *Refusal) {
	shape := shapeOf(n.Out[0])
	q, k, v, mask := g.readable(g.operand(n, 0)), g.readable(g.operand(n, 1)), g.readable(g.operand(n, 2)), g.operand(n, 3)
	keyHeads, keys := max(k.shape[1], v.shape[1]), v.shape[2]
	pages := arith.CeilDiv(keys, kv.PageSize)
	a := &attention{
		heads: shape[0] * keyHeads, shared: shape[1] / keyHeads, rows: shape[2], keyDim: q.shape[3], valueDim: shape[3], positions: keys,
		scale: o.Scale, softcap: o.Softcap, page: func(_ *body, page index) index { return page },
	}
	a.pages = &Buffer{DType: ir.F16, Count: pages * a.heads * a.headSize()}
	if max(a.keyDim, a.valueDim) > maxHeadDim || a.pages.Count > maxElements {
		return nil, refuse(RuleSize, "its heads are larger than %d, or its keys too many", maxHeadDim)
	}
	a.place = func(b *body, head, row, member, e index) []index {
		at := b.coordinates(head, shape[0], keyHeads)
		return []index{at[0], at[1].times(a.shared).plus(member), row, e}
	}
	a.query = func(b *body, head, row, member, d index) number {
		return q.broadcast(b, a.place(b, head, row, member, d))
	}
	a.visible = func(b *body, row index) (first, last string) {
		if o.Causal {
			return "0", b.define("int", "min(%v, %d)", row, keys-1)
		}
		return "0", fmt.Sprint(keys - 1)
	}
	if mask != nil {
		g.rereadable(mask)
		a.mask = func(b *body, head, row, member, at index) number {
			read := varying(mask, keys, func(b *body, _, key, _, _ index) []index { return mask.within(a.place(b, head, row, member, key)) })
			return read(b, index{}, at, index{}, index{})
		}
	}
	// fill writes a kernel that copies the keys or the values into pages, with zeros for padding.
	fill := func(s *Step, t *tensor, dim int, where func(value, key, d index) index) {
		g.emit(s, func(b *body) {
			widest := 1
			if t == v {
				widest = dividing(dim, g.widest())
			}
			at := b.eachElement([]int{shape[0], keyHeads, pages * kv.PageSize, PaddedDim(dim)}, rowMajor(4), widest)
			y := b.zero(lanesOf(at))
			b.block(fmt.Sprintf("if (%v < %d && %v < %d)", at[2], keys, at[3], dim), func() { b.line("%v = %v;", y, t.broadcast(b, at).widened(y.width)) })
			value, key := a.locate(b, at[0].times(keyHeads).plus(at[1]), at[2])
			b.store(a.pages, where(value, key, at[3]), y)
		})
	}
	// Rows before heads, which is how the next layer wants them.
	return anchored([]int{0, 2, 1, 3}, func(b *body, finish finisher) {
		fill(b.step, k, a.keyDim, func(_, key, d index) index { return key.plus(d.times(kv.PageSize)) })
		fill(b.step, v, a.valueDim, func(value, _, d index) index { return value.plus(d) })
		a.write(b, finish)
	}), nil
}

// overPages returns the attention of a node whose pages the executor keeps. Layers with the same key share a page table.
func (g *generator) overPages(n *ir.Node, o op.CachedAttention, key [2]int) (*attention, *State, *Refusal) {
	if o.HeadDim > maxHeadDim || o.Context < 1 || o.Context >= MaxInteger {
		return nil, nil, refuse(RuleSize, "its heads are larger than %d, or its context is not between 1 and 2^24", maxHeadDim)
	}
	if g.tables[key] == 0 {
		g.tables[key] = reserve(g.program.Inbox, kv.Pages(o.Context)+1)
	}
	q, s := g.readable(g.operand(n, 0)), g.newState(n)
	s.In, s.Memory = g.tables[key], &Buffer{DType: ir.F16, Kept: true}
	a := &attention{
		heads: o.KVHeads, shared: o.Heads / o.KVHeads, rows: q.shape[0], keyDim: o.HeadDim, valueDim: o.HeadDim,
		positions: o.Context - o.FirstVisible(o.Context-1), scale: o.Scale, softcap: o.Softcap, pages: s.Memory,
	}
	a.page = func(b *body, page index) index {
		return b.integer(MaxInteger, "(int)%v", b.load(g.program.Inbox, b.argument(s.In).plus(page)))
	}
	a.place = func(_ *body, head, row, member, e index) []index {
		return []index{row, head.times(a.shared).plus(member).times(o.HeadDim).plus(e)}
	}
	a.query = func(b *body, head, row, member, d index) number { return q.read(b, a.place(b, head, row, member, d)) }
	return a, s, nil
}

func (g *generator) crossAttention(n *ir.Node, o op.CrossAttention) (*tensor, *Refusal) {
	a, s, refusal := g.overPages(n, o.OverSource(), [2]int{-1, o.Positions})
	if refusal != nil {
		return nil, refusal
	}
	a.visible = func(b *body, row index) (first, last string) {
		return "0", b.define("int", "%v < %v ? %v - 1 : -1", row, b.liveRows(), a.page(b, fixed(kv.Pages(o.Positions))))
	}
	t := anchored(rowMajor(2), a.write)
	t.state = s
	return t, nil
}

func (g *generator) cachedAttention(n *ir.Node, o op.CachedAttention) (*tensor, *Refusal) {
	a, s, refusal := g.overPages(n, o, [2]int{o.Window, o.Context})
	if refusal != nil {
		return nil, refusal
	}
	positions, chosen := g.operand(n, 3), g.operand(n, 5)
	rows, width := positions.shape[0], o.KVHeads*o.HeadDim
	if table := g.operand(n, 6); table != nil {
		g.stored(table)
		a.mask = func(b *body, head, row, member, keys index) number {
			_, own := a.visible(b, row)
			return b.pack(octet, func(i int) number {
				distance := b.integer(table.shape[1], "clamp(%s - (%v), 0, %d)", own, keys.at(i), table.shape[1]-1)
				return table.read(b, []index{head.times(a.shared).plus(member), distance})
			})
		}
	}
	a.visible = func(b *body, row index) (first, last string) {
		if chosen != nil {
			row = b.position(chosen.read(b, []index{row}), rows)
		}
		if last = b.define("int", "(int)%v", positions.read(b, []index{row})); o.Window == 0 {
			return "0", last
		}
		return b.define("int", "max(%s - %d, 0)", last, o.Window-1), last
	}
	var k, v *tensor
	if chosen == nil {
		k, v, s.Out = g.readable(g.operand(n, 1)), g.readable(g.operand(n, 2)), reserve(g.program.Outbox, 2*rows*width)
	} else {
		g.stored(chosen)
	}
	keep := func(b *body) {
		at := b.eachElement([]int{rows, o.KVHeads, o.HeadDim}, rowMajor(3), dividing(o.HeadDim, g.widest()))
		position := b.integer(MaxInteger, "(int)%v", positions.read(b, at[:1]))
		b.line("if (%v < 0) return;", position)
		value, key := a.locate(b, at[1], position)
		column := at[1].times(o.HeadDim).plus(at[2])
		for i, place := range []index{key.plus(at[2].times(kv.PageSize)), value.plus(at[2])} {
			x := []*tensor{k, v}[i].read(b, []index{at[0], column}).widened(lanesOf(at))
			b.failUnless(x.width, "fabs(%v) <= %v", x, literal(float32(ir.MaxHalf)))
			x = b.formula("fmin(fmax($0, -$1), $1)", x, literal(float32(ir.MaxHalf)))
			b.put(s.Memory, place, x)
			b.put(g.program.Outbox, b.argument(s.Out).plus(at[0].times(2).plus(fixed(i)).times(width)).plus(column), x)
		}
	}
	t := anchored(rowMajor(2), func(b *body, finish finisher) {
		if chosen == nil {
			g.emit(b.step, keep)
		} else {
			b.step.Operands = append(b.step.Operands, Operand{Value: n.In[1]}, Operand{Value: n.In[2]})
		}
		a.write(b, finish)
	})
	t.state = s
	return t, nil
}
