package tile

import (
	"fmt"
	"slices"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
)

// Expand calls emit with each step of the groups, which follow one another in
// one region. Running the steps in that order is valid, and so is any order
// that respects their units and their After.
func (t *Tiler) Expand(groups []Group, emit func(Step)) error {
	e := &emitter{emit: emit}
	for _, g := range groups {
		c, err := t.Chain(g.Start, g.End)
		if err != nil {
			return err
		}
		if g.Mode == Direct {
			e.direct(c)
			continue
		}
		m, err := c.arrange(g.Tile, g.Mode)
		if err != nil {
			return fmt.Errorf("the tiles of %q: %w", c.stages[0].node.Label(), err)
		}
		l := loop{emitter: e, Chain: c, memory: m, buffers: make([]*buffer, len(c.tensors)), turns: make([]int, len(c.tensors)), head: m.ring.Lo}
		for tile := range c.tiles(g.Tile) {
			l.tile(c.demand(tile))
		}
		l.flush()
	}
	return nil
}

// emitter numbers steps, and derives what each must wait for from who touched
// its bytes of VTCM before. Loads and stores share one unit, which keeps DRAM
// in order.
type emitter struct {
	emit    func(Step)
	clock   Clock // the steps so far
	fence   Clock // the last step that computed in DRAM
	tenants []*buffer
}

// buffer is one use of some bytes of the VTCM.
type buffer struct {
	Span
	held Box
	// vacated is when earlier tenants have done with those bytes, written when
	// the contents are there, and used when all have done with them.
	vacated, written, used Clock
}

func (b *buffer) part(t *tensor, box Box) Part { return Part{t.Value, box, b.Lo, b.held, t.wide} }

func (e *emitter) claim(offset, size int, held Box) *buffer {
	b := &buffer{Span: Span{offset, offset + size}, held: held}
	e.tenants = slices.DeleteFunc(e.tenants, func(old *buffer) bool {
		if old.Lo < b.Hi && b.Lo < old.Hi {
			b.vacated.advance(old.used)
			// What is overwritten is now b's to answer for.
			if b.Lo <= old.Lo {
				old.Lo = b.Hi
			} else if old.Hi <= b.Hi {
				old.Hi = b.Lo
			}
		}
		return old.Lo >= old.Hi
	})
	b.used = b.vacated
	e.tenants = append(e.tenants, b)
	return b
}

func (e *emitter) add(s Step, reads, writes []*buffer) {
	s.After.advance(e.fence)
	e.clock[s.Unit]++
	now := e.clock[s.Unit]
	for _, b := range reads {
		s.After.advance(b.written)
		b.used[s.Unit] = now
	}
	for _, b := range writes {
		s.After.advance(b.vacated)
		b.written[s.Unit], b.used[s.Unit] = now, now
	}
	e.emit(s)
}

func unitOf(n *ir.Node, box Box) Unit {
	if macs, _ := workOf(n, box.Shape()); macs > 0 {
		return HMX
	}
	return HVX
}

// InPlace returns the part that is all of v, in DRAM. v may be nil.
func InPlace(v *ir.Value) Part {
	if v == nil {
		return Part{}
	}
	return Part{Value: v, Box: Whole(v), Offset: InDRAM}
}

func (e *emitter) direct(c *Chain) {
	for _, s := range c.stages {
		step := Step{Unit: unitOf(s.node, Whole(s.node.Out[0])), Node: s.node, After: e.clock, Bytes: s.directBytes()}
		for _, v := range s.node.In {
			step.In = append(step.In, InPlace(v))
		}
		for _, v := range s.node.Out {
			step.Out = append(step.Out, InPlace(v))
		}
		e.add(step, nil, nil)
		e.fence = e.clock
	}
}

// loop emits the tiles of one group.
type loop struct {
	*emitter
	*Chain
	*memory
	buffers []*buffer // by tensor, the latest
	turns   []int     // by tensor, how many it has had
	head    int       // where the next slab goes in the ring
	stores  []func()  // put off, so that the next tile's loads go first
}

func (l *loop) tile(d demand) {
	if l.mode == Tight {
		l.flush()
	}
	if l.memory.tiles > 1 {
		for i := range l.stages {
			l.loadInputs(i, d)
		}
		l.flush()
	}
	for i, box := range d.computed {
		if box == nil {
			continue
		}
		l.loadInputs(i, d)
		s := &l.stages[i]
		for _, k := range s.out {
			l.renew(k, d.held[k])
		}
		slabs, each := l.slabbing(l.memory, s, box)
		for slab := range slabs {
			l.compute(s, s.slab(box, slab*each, each))
		}
		for _, k := range s.out {
			if d.stored[k] != nil {
				l.store(s.node, k, d.stored[k])
			}
		}
	}
}

func (l *loop) renew(k int, held Box) *buffer {
	s := l.slots[k]
	l.buffers[k] = l.claim(s.offset+l.turns[k]%s.copies*s.size, s.size, held)
	l.turns[k]++
	return l.buffers[k]
}

// loadInputs brings in what a stage reads, unless it is there already.
func (l *loop) loadInputs(i int, d demand) {
	for _, k := range l.stages[i].in {
		if k == absent || !l.tensors[k].input || l.streams(&l.tensors[k]) || d.held[k] == nil {
			continue
		}
		if b := l.buffers[k]; b == nil || !slices.Equal(b.held, d.held[k]) {
			l.load(l.stages[i].node, k, l.renew(k, d.held[k]))
		}
	}
}

func (l *loop) load(n *ir.Node, k int, b *buffer) {
	t := &l.tensors[k]
	l.add(Step{Unit: DMA, Node: n, Out: []Part{b.part(t, b.held)}, Bytes: partBytes(t, b.held)}, nil, []*buffer{b})
}

func (l *loop) store(n *ir.Node, k int, box Box) {
	t, b := &l.tensors[k], l.buffers[k]
	step := Step{Unit: DMA, Node: n, In: []Part{b.part(t, box)}, Bytes: partBytes(t, box)}
	l.stores = append(l.stores, func() { l.add(step, []*buffer{b}, nil) })
	if l.memory.tiles == 1 {
		l.flush()
	}
}

func (l *loop) flush() {
	for _, store := range l.stores {
		store()
	}
	l.stores = l.stores[:0]
}

func (l *loop) compute(s *stage, box Box) {
	step := Step{Unit: unitOf(s.node, box), Node: s.node, Bytes: s.tableBytes(box)}
	if l.mode != Held && l.head+l.slabBytes(s, box) > l.ring.Hi {
		l.head = l.ring.Lo
	}
	var reads, writes []*buffer
	for j, k := range s.in {
		if k == absent {
			step.In = append(step.In, InPlace(s.node.In[j]))
			continue
		}
		t, b, part := &l.tensors[k], l.buffers[k], s.operand(j, box)
		if l.streams(t) {
			b = l.claim(l.head, arith.RoundUp(partBytes(t, part), alignment), part)
			l.head = b.Hi
			l.load(s.node, k, b)
		}
		step.In, reads = append(step.In, b.part(t, part)), append(reads, b)
	}
	for j, k := range s.out {
		b := l.buffers[k]
		step.Out, writes = append(step.Out, b.part(&l.tensors[k], s.result(j, box))), append(writes, b)
	}
	l.add(step, reads, writes)
}
