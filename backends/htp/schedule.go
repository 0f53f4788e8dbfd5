package htp

import (
	"slices"

	"github.com/seam/seam/backends/htp/cost"
	"github.com/seam/seam/backends/qnn/speed"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Schedule implements device.Scheduler. It prices the region as Qualcomm's runtime gets it.
func (c *compiler) Schedule(part *ir.Graph, r plan.Region, users map[*ir.Value][]*ir.Node) device.Schedule {
	handOff, ports := target.Time{target.Call: c.target.Rates.CallMicros}, slices.Clone(part.Inputs)
	for _, o := range part.Outputs {
		ports = append(ports, o.Value)
	}
	for _, v := range ports {
		bind, convert := cost.HandOff(&c.target.Rates, v, users[v][0])
		handOff[target.Bind] += bind
		handOff[target.HandOff] += convert
	}
	if r.Rewrites != "" {
		part = speed.Region(part.Clone(), r)
	}
	work := c.pricer.Region(part)
	return device.Schedule{
		DRAMBytes: work.DRAMBytes, ScratchBytes: work.ScratchBytes,
		Time: func(scale func(*ir.Node) float64, trace device.Tracer) target.Time {
			if trace != nil {
				trace("Hand-off", nil, 0, handOff.Total())
			}
			time := work.Time(scale, trace, handOff.Total())
			time.Add(handOff, 1)
			return time
		},
	}
}
