package tile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/target"
)

const (
	// alignment is the size of an HVX vector.
	alignment = 128
	// lookahead is how many stages before its first use an input has its buffer,
	// so that it can arrive while they compute.
	lookahead = 3
	// slabsInRing is how many slabs a ring should hold, and largestSlab the most
	// bytes that computing should wait for before it starts.
	slabsInRing = 4
	largestSlab = 512 << 10
)

// overflow is the error of a group that does not fit the VTCM. A search meets many, so it is
// formatted only when read.
type overflow struct{ needed, available int }

func (o overflow) Error() string {
	return fmt.Sprintf("a tile group needs %d bytes of VTCM, and there are %d", o.needed, o.available)
}

// memory is the map of the VTCM while one group runs.
type memory struct {
	mode  Mode
	tiles int
	slots []slot // by tensor
	ring  Span   // where weights are streamed, if they are
}

// slot is room for one or two buffers of a tensor, between two stages.
type slot struct {
	offset, size, copies int
	first, last          int
}

func partBytes(t *tensor, box Box) int {
	var room [8]int
	shape := room[:0]
	for _, s := range box {
		shape = append(shape, s.Hi-s.Lo)
	}
	if t.wide {
		return 4 * ir.Count(shape)
	}
	return target.Bytes(&t.Type, shape)
}

func (m *memory) streams(t *tensor) bool { return m.mode != Held && t.IsConst() }

// Needs returns the VTCM that the first tile takes, as a guide to a search.
// Other tiles may take more.
func (c *Chain) Needs(tile []int, mode Mode) int {
	m, _ := c.allocate(tile, mode, 2)
	return m.ring.Hi
}

// arrange lays out the VTCM, and gives the ring what is left.
func (c *Chain) arrange(tile []int, mode Mode) (*memory, error) {
	if mode != Held && mode != Streamed && mode != Tight {
		return nil, fmt.Errorf("unknown tiling mode %q", mode)
	}
	count, err := c.countTiles(tile)
	if err != nil {
		return nil, err
	}
	m, streamed := c.allocate(tile, mode, count)
	if m.ring.Hi > c.vtcm {
		return nil, overflow{m.ring.Hi, c.vtcm}
	}
	m.ring.Hi = min(max(m.ring.Hi, m.ring.Lo+min(streamed, c.vtcm/2)), c.vtcm)
	return m, nil
}

// allocate sizes the buffers for the first sample tiles, with the least ring
// that will do. It also returns the bytes that those tiles stream.
func (c *Chain) allocate(tile []int, mode Mode, sample int) (m *memory, streamed int) {
	m = &memory{mode: mode, slots: make([]slot, len(c.tensors))}
	varies := make([]bool, len(c.tensors))
	var before demand
	thinnest := 0
	for box := range c.tiles(tile) {
		if m.tiles == sample {
			break
		}
		d := c.demand(box)
		for k, held := range d.held {
			if t := &c.tensors[k]; held != nil && !m.streams(t) {
				m.slots[k].size = max(m.slots[k].size, arith.RoundUp(partBytes(t, held), alignment))
				varies[k] = varies[k] || m.tiles > 0 && !slices.Equal(held, before.held[k])
			}
		}
		for i, computed := range d.computed {
			if s := &c.stages[i]; computed != nil && mode != Held {
				streamed += c.slabBytes(s, computed)
				thinnest = max(thinnest, c.slabBytes(s, s.slab(computed, 0, 1)))
			}
		}
		before = d
		m.tiles++
	}
	for k := range m.slots {
		m.slots[k].setLife(&c.tensors[k], m, len(c.stages), varies[k])
	}
	top := packSlots(m.slots)
	if m.ring = (Span{top, top + thinnest}); mode == Streamed {
		m.ring.Hi += thinnest
	}
	return m, streamed
}

func (s *slot) setLife(t *tensor, m *memory, stages int, varies bool) {
	s.first, s.last, s.copies = t.first, t.last, 1
	switch {
	case m.tiles > 1 && (t.input || t.output):
		// DMA works on the neighbouring tiles all the while.
		s.first, s.last = 0, stages
		if varies && m.mode != Tight {
			s.copies = 2
		}
	case t.input && m.mode != Tight:
		s.first -= lookahead
	}
}

// packSlots gives each slot the lowest offset that is free throughout its life,
// in order of birth, and returns the bytes used.
func packSlots(slots []slot) (top int) {
	var waiting, live []*slot // live is sorted by offset
	for k := range slots {
		if slots[k].size > 0 {
			waiting = append(waiting, &slots[k])
		}
	}
	slices.SortStableFunc(waiting, func(a, b *slot) int { return cmp.Compare(a.first, b.first) })
	for _, s := range waiting {
		live = slices.DeleteFunc(live, func(other *slot) bool { return other.last < s.first })
		at := 0
		for ; at < len(live) && live[at].offset-s.offset < s.size*s.copies; at++ {
			s.offset = live[at].offset + live[at].size*live[at].copies
		}
		live = slices.Insert(live, at, s)
		top = max(top, s.offset+s.size*s.copies)
	}
	return top
}

// slab returns count grains of box along the slab axis, from grain first on.
func (s *stage) slab(box Box, first, count int) Box {
	if s.slabAxis == absent {
		return box
	}
	part, grain := slices.Clone(box), s.grain[s.slabAxis]
	span := &part[s.slabAxis]
	span.Lo += first * grain
	span.Hi = min(span.Hi, span.Lo+count*grain)
	return part
}

// slabBytes is the room in the ring for the weights of a part of a result.
func (c *Chain) slabBytes(s *stage, box Box) (bytes int) {
	for j, k := range s.in {
		if k != absent && c.tensors[k].IsConst() {
			bytes += arith.RoundUp(partBytes(&c.tensors[k], s.operand(j, box)), alignment)
		}
	}
	return bytes
}

// slabbing cuts a stage's part of a tile so that the weights of several slabs
// fit the ring at once. It returns the number of slabs, and the grains in each.
func (c *Chain) slabbing(m *memory, s *stage, box Box) (slabs, count int) {
	if s.slabAxis == absent {
		return 1, 1
	}
	span, ring := box[s.slabAxis], m.ring.Hi-m.ring.Lo
	grains := arith.CeilDiv(span.Hi-span.Lo, s.grain[s.slabAxis])
	for count = grains; count > 1 && m.mode != Held; {
		limit := min(ring/slabsInRing, largestSlab)
		if count <= matrixTile {
			limit = ring / 2 // thinner slabs leave part of the HMX idle
		}
		if c.slabBytes(s, s.slab(box, 0, count)) <= limit {
			break
		}
		count = Halve(count)
	}
	return arith.CeilDiv(grains, count), count
}

// Halve shortens a side of a tile to about half, keeping to whole HMX tiles
// while it is longer than one.
func Halve(length int) int {
	if length > matrixTile {
		return arith.RoundUp(arith.CeilDiv(length, 2), matrixTile)
	}
	return arith.CeilDiv(length, 2)
}
