package device

import (
	"sync"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Schedule is how one offloaded region spends its time, for an estimate.
type Schedule struct {
	// Time divides the region's time among the terms on its critical path, with each node's work
	// multiplied by its scale. trace may be nil.
	Time      func(scale func(*ir.Node) float64, trace Tracer) target.Time
	DRAMBytes int64
	// Fused lists the runs of nodes, from a start up to an end, whose inner values never reach DRAM.
	Fused [][2]int
}

// A Tracer is told when a unit works on a node, or on the call if n is nil, in microseconds from the
// start of the region.
type Tracer func(unit string, n *ir.Node, start, length float64)

// Scheduler is a Compiler that knows how the work of a region overlaps.
type Scheduler interface {
	// Schedule sets the schedule of each of the device's regions.
	Schedule(m *model.Model, into Schedules) error
}

// Schedules holds, by the name of an entry, one for each of its regions. Those of the CPU are empty.
type Schedules map[string][]Schedule

// Schedule asks each device that is a Scheduler. The regions of any other take the time that placement gave them.
func (cs Compilers) Schedule(m *model.Model) (Schedules, error) {
	all := Schedules{}
	for _, e := range m.Entries {
		all[e.Name] = make([]Schedule, len(e.Plan.Regions))
		for i, r := range e.Plan.Regions {
			if c := cs.Of(r.Device); c != nil {
				all[e.Name][i] = inOrder(c, e.Graph, r)
			}
		}
	}
	for _, c := range cs {
		if s, ok := c.(Scheduler); ok {
			if err := s.Schedule(m, all); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func inOrder(c Compiler, g *ir.Graph, r plan.Region) Schedule {
	handOff := sync.OnceValue(func() float64 { return handOffMicros(c, g, r, g.Users()) })
	return Schedule{Time: func(scale func(*ir.Node) float64, trace Tracer) target.Time {
		compute := 0.0
		for _, n := range g.Nodes[r.Start:r.End] {
			micros := scale(n) * c.Cost(n)
			if trace != nil {
				trace(r.Device.Label(), n, handOff()+compute, micros)
			}
			compute += micros
		}
		return target.Time{target.HandOff: handOff(), target.Compute: compute}
	}}
}
