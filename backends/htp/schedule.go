package htp

import (
	"slices"

	"github.com/seam/seam/backends/htp/cost"
	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/backends/htp/tiling"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// program is a region's tile program, priced.
type program struct {
	handOff target.Time
	steps   []step
}

// step is a tile.Step with its time in place of its parts.
type step struct {
	unit                        tile.Unit
	after                       tile.Clock
	node                        *ir.Node
	work                        cost.Work
	fixed, matrix, vector, dram float64
}

// Schedule implements device.Scheduler.
func (c *compiler) Schedule(m *model.Model, into device.Schedules) error {
	return tiling.EachRegion(m, func(r tiling.Region) error {
		p, s, rates := &program{handOff: c.handOff(r)}, &into[r.Entry.Name][r.Index], &c.target.Rates
		for _, g := range r.Groups {
			s.Fused = append(s.Fused, [2]int{g.Start, g.End})
		}
		s.Time = p.time
		return r.Tiler.Expand(r.Groups, func(t tile.Step) {
			priced := step{unit: t.Unit, after: t.After, node: t.Node, dram: rates.Micros(target.DRAM, float64(t.Bytes))}
			if t.Unit != tile.DMA && !op.KeepsBytes(t.Node.Op) {
				priced.work, priced.fixed = cost.WorkOf(t.Node, t.Out[0].Box.Shape()), rates.StepMicros
				priced.matrix, priced.vector = priced.work.Micros(rates)
			}
			p.steps, s.DRAMBytes = append(p.steps, priced), s.DRAMBytes+int64(t.Bytes)
		})
	})
}

// handOff prices a region's call. The program has the DMA of what enters and leaves.
func (c *compiler) handOff(r tiling.Region) target.Time {
	time, placed := target.Time{target.Call: c.target.Rates.CallMicros}, r.Entry.Plan.Regions[r.Index]
	_, in, out := r.Entry.Graph.Extract(placed.Start, placed.End, r.Users)
	for _, v := range slices.Concat(in, out) {
		bind, convert := cost.HandOff(&c.target.Rates, v, r.Users[v][0])
		time.Add(target.Time{target.Bind: bind, target.HandOff: convert}, 1)
	}
	return time
}

func (p *program) time(scale func(*ir.Node) float64, trace device.Tracer) target.Time {
	time := target.Time{}
	time.Add(p.handOff, 1)
	begin := time.Total()
	if trace != nil {
		trace("Hand-off", nil, 0, begin)
	}
	ends, waited := make([]float64, len(p.steps)), make([]int, len(p.steps))
	var byUnit [tile.Units][]int
	last := -1
	for i := range p.steps {
		step := &p.steps[i]
		start := begin
		waited[i] = -1
		for unit, count := range step.after {
			if tile.Unit(unit) == step.unit {
				count = int32(len(byUnit[unit]))
			}
			if count > 0 && ends[byUnit[unit][count-1]] >= start {
				waited[i] = byUnit[unit][count-1]
				start = ends[waited[i]]
			}
		}
		ends[i] = start + scale(step.node)*(step.fixed+step.matrix+step.vector+step.dram)
		if byUnit[step.unit] = append(byUnit[step.unit], i); last < 0 || ends[i] >= ends[last] {
			last = i
		}
		if trace != nil && ends[i] > start {
			trace(step.unit.String(), step.node, start, ends[i]-start)
		}
	}
	for ; last >= 0; last = waited[last] {
		p.steps[last].addTo(time, scale(p.steps[last].node))
	}
	return time
}

func (s *step) addTo(time target.Time, scale float64) {
	time[target.Step] += scale * s.fixed
	time[target.DRAM] += scale * s.dram
	if s.matrix > 0 {
		time[s.work.Matrix] += scale * s.matrix
	}
	if s.vector > 0 {
		time[s.work.Vector] += scale * s.vector
	}
}
