package device

import (
	"sync"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Schedule is how one offloaded region spends its time, for an estimate.
type Schedule struct {
	// Time divides the region's time among the terms on its critical path, with each node's work
	// multiplied by its scale. trace may be nil.
	Time func(scale func(*ir.Node) float64, trace Tracer) target.Time
	// DRAMBytes is its traffic, and ScratchBytes the DRAM that it needs for values of its own.
	DRAMBytes, ScratchBytes int64
}

// AsCompiled is the scale that changes no node's work.
func AsCompiled(*ir.Node) float64 { return 1 }

// A Tracer is told when a unit works on a node, or on the call if n is nil, in microseconds from the
// start of the region.
type Tracer func(unit string, n *ir.Node, start, length float64)

// Scheduler is a Compiler that knows how the work of a region overlaps.
type Scheduler interface {
	// Schedule prices a region, whose nodes are those of part. It must not change them. users are those
	// of the whole graph.
	Schedule(part *ir.Graph, r plan.Region, users map[*ir.Value][]*ir.Node) Schedule
}

// Schedule returns one for each region of a placed graph; those of the CPU are empty. It asks each device
// that is a Scheduler. The regions of any other take the time that placement gave them.
func (cs Compilers) Schedule(g *ir.Graph, p *plan.Plan) []Schedule {
	all, users := make([]Schedule, len(p.Regions)), sync.OnceValue(g.Users)
	for i, r := range p.Regions {
		switch c := cs.Of(r.Device).(type) {
		case nil:
		case Scheduler:
			all[i] = c.Schedule(g.Part(r.Start, r.End, users()), r, users())
		default:
			all[i] = inOrder(c, g.Part(r.Start, r.End, users()), users())
		}
	}
	return all
}

func inOrder(c Compiler, part *ir.Graph, users map[*ir.Value][]*ir.Node) Schedule {
	handOff := c.Overheads().CallMicros
	for _, v := range part.Inputs {
		handOff += c.Transfer(v, users[v][0])
	}
	for _, o := range part.Outputs {
		handOff += c.Transfer(o.Value, users[o.Value][0])
	}
	return Schedule{Time: func(scale func(*ir.Node) float64, trace Tracer) target.Time {
		compute := 0.0
		for _, n := range part.Nodes {
			micros := scale(n) * c.Cost(n)
			if trace != nil {
				trace(c.Device().Name.Label(), n, handOff+compute, micros)
			}
			compute += micros
		}
		return target.Time{target.HandOff: handOff, target.Compute: compute}
	}}
}
