package tile

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// Usage is what a group takes.
type Usage struct {
	Tiles     int
	VTCMBytes int
	DRAMBytes int64
	// Steps, MACs and Elements count the computing, with what overlapping tiles repeat.
	Steps          int
	MACs, Elements float64
}

// Usage measures one way to run the chain, without expanding it. It fails
// if that way does not fit.
func (c *Chain) Usage(tile []int, mode Mode) (Usage, error) {
	if mode == Direct {
		u := Usage{Tiles: 1}
		for i := range c.stages {
			s := &c.stages[i]
			u.compute(s, Whole(s.node.Out[0]), 1)
			u.DRAMBytes += int64(s.directBytes())
		}
		return u, nil
	}
	m, err := c.arrange(tile, mode)
	if err != nil {
		return Usage{}, err
	}
	u := Usage{Tiles: m.tiles, VTCMBytes: m.ring.Hi}
	loaded := make([]Box, len(c.tensors))
	for box := range c.tiles(tile) {
		d := c.demand(box)
		for k := range c.tensors {
			t := &c.tensors[k]
			if t.input && !m.streams(t) && d.held[k] != nil && (loaded[k] == nil || !slices.Equal(d.held[k], loaded[k])) {
				loaded[k] = d.held[k]
				u.DRAMBytes += int64(partBytes(t, d.held[k]))
			}
			if d.stored[k] != nil {
				u.DRAMBytes += int64(partBytes(t, d.stored[k]))
			}
		}
		for i, computed := range d.computed {
			if computed != nil {
				c.addStage(&u, m, &c.stages[i], computed)
			}
		}
	}
	return u, nil
}

// addStage counts a stage's slabs, of which all but the last are alike.
func (c *Chain) addStage(u *Usage, m *memory, s *stage, box Box) {
	count, each := c.slabbing(m, s, box)
	for _, run := range []struct{ first, times int }{{0, count - 1}, {count - 1, 1}} {
		if run.times == 0 {
			continue
		}
		slab := s.slab(box, run.first*each, each)
		u.compute(s, slab, run.times)
		bytes := s.tableBytes(slab)
		for j, k := range s.in {
			if k != absent && m.streams(&c.tensors[k]) {
				bytes += partBytes(&c.tensors[k], s.operand(j, slab))
			}
		}
		u.DRAMBytes += int64(run.times) * int64(bytes)
	}
}

func (u *Usage) compute(s *stage, box Box, times int) {
	macs, elements := workOf(s.node, box.Shape())
	u.Steps += times
	u.MACs += float64(times) * macs
	u.Elements += float64(times) * elements
}

// tableBytes is what a look-up reads of its table in DRAM.
func (a *access) tableBytes(box Box) int {
	if _, ok := a.node.Op.(op.Gather); !ok || !a.inPlace[0] {
		return 0
	}
	table := a.node.In[0]
	return int(float64(target.WholeBytes(table)) / float64(table.Elements()) * float64(ir.Count(box.Shape())))
}

// directBytes is the traffic of the node if it reads and writes each tensor in
// DRAM once. A change of shape needs none.
func (a *access) directBytes() int {
	if op.KeepsBytes(a.node.Op) {
		return 0
	}
	bytes := a.tableBytes(Whole(a.node.Out[0]))
	for i, v := range a.node.In {
		if !a.inPlace[i] {
			bytes += target.WholeBytes(v)
		}
	}
	for _, v := range a.node.Out {
		bytes += target.WholeBytes(v)
	}
	return bytes
}
