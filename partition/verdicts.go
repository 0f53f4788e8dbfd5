package partition

import (
	"fmt"
	"slices"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// The rules that placement adds to those of the devices.
const (
	ruleNoDevice  = "target.no-htp"
	rulePinned    = "placement.pinned"
	ruleShadow    = "placement.shadow"
	ruleRegionCap = "memory.region-cap"
)

// offer is what one device can do for each node of a graph: the verdict names the device if the node
// may go there, and parts are then the nodes that it would run as.
type offer struct {
	verdicts []plan.Verdict
	parts    [][]*ir.Node
}

func (p *placer) offer(c device.Compiler, g *ir.Graph) offer {
	o, d := offer{make([]plan.Verdict, len(g.Nodes)), make([][]*ir.Node, len(g.Nodes))}, c.Device()
	for i, n := range g.Nodes {
		if o.verdicts[i] = c.Supports(n); o.verdicts[i].Offloaded() {
			o.parts[i] = []*ir.Node{n}
		} else {
			o.parts[i] = c.Decompose(n)
		}
		if o.parts[i] != nil {
			_, weights := device.Weights(c, o.parts[i])
			o.verdicts[i] = p.admit(d, n, weights)
		}
	}
	c.Review(g, o.verdicts)
	return o
}

// admit returns the verdict on a node that a device supports, with weights of so many bytes.
func (p *placer) admit(d target.Device, n *ir.Node, weights int64) plan.Verdict {
	if d.MemoryCap > 0 && weights > d.MemoryCap {
		return plan.Verdict{
			Device: plan.CPU, Rule: ruleRegionCap,
			Reason: fmt.Sprintf("its weights take %s, and a region can hold %s", units.Bytes(weights), units.Bytes(d.MemoryCap)),
			Remedy: "quantize the weights with ‹precision›",
		}
	}
	for _, name := range n.Sources {
		if unsafe, ok := p.options.Unsafe[name]; ok && d.Floats != ir.F32 {
			return unsafe
		}
	}
	if p.options.IsShadow != nil && !p.options.Max && p.options.IsShadow(n) {
		return plan.Verdict{
			Device: plan.CPU, Supported: true, Rule: ruleShadow,
			Reason: "what is clipped from a layer's input is multiplied in fp32, beside the " + d.Name.Label() + "'s work",
			Remedy: "‹placement› max offloads it in fp16",
		}
	}
	if glob, ok := p.pinned(n.Sources); ok {
		return plan.Verdict{
			Device: plan.CPU, Supported: true, Rule: rulePinned,
			Reason: fmt.Sprintf("pinned by ‹on-cpu› %q", glob),
			Remedy: "drop that flag",
		}
	}
	return plan.Verdict{Device: d.Name, Supported: true}
}

// verdict joins the devices' verdicts on a node that runs on the chosen one. On the CPU, it has the
// reason of the device that came nearest to running it.
func (p *placer) verdict(offers []offer, node int, chosen plan.Device) plan.Verdict {
	joined := plan.Verdict{Supported: true}
	var others []plan.Verdict
	for d, c := range p.devices {
		v := offers[d].verdicts[node]
		if v.Device == chosen && v.Offloaded() {
			continue
		}
		if v.Offloaded() {
			v = p.passedOver(v.Device, chosen)
		}
		v.Device = c.Device().Name
		others = append(others, v)
	}
	if chosen == plan.CPU {
		joined = slices.MinFunc(others, func(a, b plan.Verdict) int { return distance(a) - distance(b) })
	}
	if joined.Device = chosen; len(p.devices) > 1 {
		joined.Others = others
	}
	return joined
}

func (p *placer) passedOver(d, chosen plan.Device) plan.Verdict {
	v := plan.Verdict{
		Supported: true, Rule: plan.RuleNotWorthIt,
		Reason: fmt.Sprintf("the %s can run it, but by estimate the %s is sooner done, hand-offs included", d.Label(), chosen.Label()),
	}
	if chosen == plan.CPU {
		v.Remedy = "‹placement› max offloads it anyway"
	} else if p.options.Max {
		v.Reason = fmt.Sprintf("the %s can run it, but the %s comes first among the target's devices", d.Label(), chosen.Label())
	}
	return v
}

// distance orders the verdicts on a node by how far they are from offloading it.
func distance(v plan.Verdict) int {
	switch {
	case v.Supported && v.Hazard == "":
		return 0
	case v.Rule == plan.RuleHost || v.Rule == plan.RuleView:
		return 1
	case v.Supported:
		return 2
	}
	return 3
}
