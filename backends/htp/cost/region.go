package cost

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/target"
)

// stretchSize is how many times a stretch's weights and results would fill the VTCM.
const stretchSize = 3

// Region is the work of one HTP region.
type Region struct {
	rates     *target.Rates
	stretches [][]step
	// DRAMBytes is its traffic, and ScratchBytes the DRAM that it spills to.
	DRAMBytes, ScratchBytes int64
}

// step is a node's work. The tensors that enter or leave go with their first reader, or their maker.
type step struct {
	node *ir.Node
	*work
}

// Region counts the work of a graph's nodes, as they are exported.
func (p *Pricer) Region(g *ir.Graph) *Region {
	r, filled := &Region{rates: &p.target.Rates}, math.Inf(1)
	add := func(n *ir.Node, w *work) {
		if filled > stretchSize*float64(p.target.VTCMBytes) {
			r.stretches, filled = append(r.stretches, nil), 0
		}
		last := &r.stretches[len(r.stretches)-1]
		*last, filled = append(*last, step{n, w}), filled+w.bytes
		r.ScratchBytes = max(r.ScratchBytes, int64(w.overflow))
		for _, a := range w.amounts {
			if a.unit() == dma {
				r.DRAMBytes += int64(a.count)
			}
		}
	}
	if len(g.Nodes) > 0 {
		add(g.Nodes[0], &work{amounts: []amount{{startRegion, fp16, 1}}})
	}
	forms, entering, leaving := make(map[*ir.Value]form, len(g.Nodes)), map[*ir.Value]bool{}, map[*ir.Value]bool{}
	for _, v := range g.Inputs {
		entering[v] = true
	}
	for _, o := range g.Outputs {
		leaving[o.Value] = true
	}
	for _, n := range g.Nodes {
		for _, v := range n.In {
			if entering[v] {
				entering[v] = false
				add(n, p.crossing(v, form{}))
			}
		}
		add(n, p.work(n, forms))
		for _, v := range n.Out {
			if leaving[v] {
				add(n, p.crossing(v, forms[v]))
			}
		}
	}
	return r
}

// crossing is the work on a tensor that enters or leaves, in the order and the width that it has in DRAM.
func (p *Pricer) crossing(v *ir.Value, f form) *work {
	t := p.newTally()
	t.forms[v] = f
	t.need(v, false)
	t.add(crossing, fp16, float64(v.Bytes()))
	t.add(portOf(v), formatOf(v), float64(v.Elements()))
	return &t.work
}

func portOf(v *ir.Value) kernel {
	switch {
	case v.DType != ir.F32:
		return port
	case v.Rank() == 4 && size(v, 1) <= fewChannels && size(v, 1) > 1:
		return picturePort
	}
	return floatPort
}

// Crossing is the time that the HTP spends on v as an input or an output.
func (p *Pricer) Crossing(v *ir.Value) float64 {
	r := &p.target.Rates
	return overlapped([units]float64{
		dma: amount{crossing, fp16, float64(v.Bytes())}.micros(r),
		hvx: amount{portOf(v), formatOf(v), float64(v.Elements())}.micros(r),
	})
}

// overlapped is the time of work whose transfers go on while it computes, but never perfectly so.
func overlapped(busy [units]float64) float64 { return math.Hypot(busy[dma], busy[hmx]+busy[hvx]) }

// Time divides the region's time among the terms, with each node's work multiplied by its scale. Each has as
// much as the region would gain by its speeding up. trace, unless it is nil, is told of times from now on.
func (r *Region) Time(scale func(*ir.Node) float64, trace device.Tracer, now float64) target.Time {
	time := target.Time{}
	for _, stretch := range r.stretches {
		var busy [units]float64
		for _, s := range stretch {
			before, times := busy, scale(s.node)
			for _, a := range s.amounts {
				busy[a.unit()] += times * a.micros(r.rates)
			}
			starts := [units]float64{before[dma], before[hmx] + before[hvx], busy[hmx] + before[hvx]}
			for u := range units {
				if trace != nil && busy[u] > before[u] {
					trace(unitNames[u], s.node, now+starts[u], busy[u]-before[u])
				}
			}
		}
		length := overlapped(busy)
		if now += length; length == 0 {
			continue
		}
		computing := (busy[hmx] + busy[hvx]) / length
		shares := [units]float64{busy[dma] / length, computing, computing}
		for _, s := range stretch {
			times := scale(s.node)
			for _, a := range s.amounts {
				time[a.term()] += shares[a.unit()] * times * a.micros(r.rates)
			}
		}
	}
	return time
}

// Count is how much of one kernel a stretch has. The fit of the weights reads it.
type Count struct {
	Kernel, Format, Unit string
	Term                 target.Term
	Count                float64
}

// Counts lists the work of each stretch.
func (r *Region) Counts() [][]Count {
	all := make([][]Count, len(r.stretches))
	for i, stretch := range r.stretches {
		var sum tally
		for _, s := range stretch {
			for _, a := range s.amounts {
				sum.add(a.kernel, a.format, a.count)
			}
		}
		for _, a := range sum.amounts {
			all[i] = append(all[i], Count{kernels[a.kernel].name, formatNames[a.format], unitNames[a.unit()], a.term(), a.count})
		}
	}
	return all
}
