// Package partition decides which nodes of a graph run on the HTP, and cuts the
// graph into regions that can run one after another.
package partition

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/backends/htp/capability"
	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition/internal/cut"
)

// RuleNotWorthIt is the rule of a node that the HTP can take, but the CPU finishes sooner.
const RuleNotWorthIt = "placement.not-worth-it"

// The other rules that placement adds to those of the capability table.
const (
	rulePinned    = "placement.pinned"
	ruleShadow    = "placement.shadow"
	ruleVTCM      = "memory.vtcm"
	ruleRegionCap = "memory.region-cap"
)

// Options steer placement.
type Options struct {
	// Max offloads all that can go, where the default minimizes estimated time.
	Max bool
	// OnCPU pins the source nodes whose names match any of these globs.
	OnCPU []string
	// Unsafe gives, by source node, the verdict on one whose numbers the HTP would get wrong.
	Unsafe map[string]plan.Verdict
	// IsShadow, if set, picks the float sides of layers that are split between the devices. Unless
	// Max is set, they stay on the CPU.
	IsShadow func(*ir.Node) bool
	// Rescue, if set, returns nodes that satisfy takes and can replace n, or nil.
	Rescue func(n *ir.Node, takes func(*ir.Node) bool) []*ir.Node
}

// Placer places graphs on one target, which must have an HTP.
type Placer struct {
	target  *target.Target
	judge   *capability.Judge
	options Options
	pins    []pin
}

// New returns a placer. It fails on a bad glob, or a bad capability table.
func New(t *target.Target, o Options) (*Placer, error) {
	judge, err := capability.For(t)
	if err != nil {
		return nil, err
	}
	pins, err := compilePins(o.OnCPU)
	return &Placer{target: t, judge: judge, options: o, pins: pins}, err
}

// Takes reports whether n, as it is, runs rightly on the HTP and fits its VTCM.
func (p *Placer) Takes(n *ir.Node) bool { return p.judged(n).Device == plan.HTP }

var offloaded = plan.Verdict{Device: plan.HTP, Supported: true}

func verdictOf(v capability.Verdict) plan.Verdict {
	return plan.Verdict{Device: plan.CPU, Supported: v.Supported, Rule: v.Rule, Reason: cmp.Or(v.Reason, v.Hazard), Remedy: v.Remedy, Hazard: v.Hazard}
}

func (p *Placer) judged(n *ir.Node) plan.Verdict {
	if v := p.judge.Node(n); !v.Safe() {
		return verdictOf(v)
	}
	if needed := int64(tile.LeastBytes(n)); needed > p.target.VTCMBytes {
		return plan.Verdict{
			Device: plan.CPU, Rule: ruleVTCM,
			Reason: fmt.Sprintf("its statistics cannot be tiled, and need %d bytes of VTCM (%s) where %d (%s) are available",
				needed, units.Bytes(needed), p.target.VTCMBytes, units.Bytes(p.target.VTCMBytes)),
			Remedy: "use a smaller input, or an 8-bit precision",
		}
	}
	return offloaded
}

// candidate leaves n on the HTP if it may go there, and then also returns the
// nodes that it would run as.
func (p *Placer) candidate(n *ir.Node) (v plan.Verdict, parts []*ir.Node) {
	if v = p.judged(n); v.Device == plan.HTP {
		parts = []*ir.Node{n}
	} else if p.options.Rescue != nil {
		parts = p.options.Rescue(n, p.Takes)
	}
	if parts == nil {
		return v, nil
	}
	var weights int64
	for _, w := range weightsOf(parts) {
		weights += int64(target.WholeBytes(w))
	}
	if weights > p.target.MemoryCap {
		return plan.Verdict{
			Device: plan.CPU, Rule: ruleRegionCap,
			Reason: fmt.Sprintf("its weights take %s, and a region can hold %s", units.Bytes(weights), units.Bytes(p.target.MemoryCap)),
			Remedy: "quantize the weights with --precision",
		}, nil
	}
	for _, name := range n.Sources {
		if unsafe, ok := p.options.Unsafe[name]; ok {
			return unsafe, nil
		}
	}
	if p.options.IsShadow != nil && !p.options.Max && p.options.IsShadow(n) {
		return plan.Verdict{
			Device: plan.CPU, Supported: true, Rule: ruleShadow,
			Reason: "what is clipped from a layer's input is multiplied in fp32, beside the HTP's work",
			Remedy: "--placement max offloads it in fp16",
		}, nil
	}
	if glob, ok := p.pinned(n.Sources); ok {
		return plan.Verdict{
			Device: plan.CPU, Supported: true, Rule: rulePinned,
			Reason: fmt.Sprintf("pinned by --on-cpu %q", glob),
			Remedy: "drop that flag",
		}, nil
	}
	return offloaded, parts
}

// weightsOf lists each weight of the nodes once.
func weightsOf(nodes []*ir.Node) (weights []*ir.Value) {
	for _, n := range nodes {
		for _, w := range target.Weights(n) {
			if !slices.ContainsFunc(weights, func(v *ir.Value) bool { return v.Const == w.Const }) {
				weights = append(weights, w)
			}
		}
	}
	return weights
}

// Place gives every node of g a device and a reason, and reorders g's nodes so
// that each region is a run of them. A node that needs Rescue is not replaced.
func (p *Placer) Place(g *ir.Graph) *plan.Plan {
	verdicts, parts := make([]plan.Verdict, len(g.Nodes)), make([][]*ir.Node, len(g.Nodes))
	hazards := p.judge.Graph(g)
	for i, n := range g.Nodes {
		verdicts[i], parts[i] = p.candidate(n)
		if hazard, ok := hazards[n]; ok && verdicts[i].Supported {
			verdicts[i], parts[i] = verdictOf(hazard), nil
		}
	}
	markViews(g, verdicts)
	problem := p.problem(g, parts)
	if p.options.Max {
		return arrange(g, verdicts, problem.Max())
	}
	return arrange(g, verdicts, problem.Best())
}

// arrange puts g's nodes in the order of the regions.
func arrange(g *ir.Graph, verdicts []plan.Verdict, regions []cut.Region) *plan.Plan {
	placed, nodes := &plan.Plan{Verdicts: make([]plan.Verdict, 0, len(verdicts))}, slices.Clone(g.Nodes)
	for _, r := range regions {
		region := plan.Region{Device: deviceOf(r), Start: len(placed.Verdicts), End: len(placed.Verdicts) + len(r.Nodes)}
		for _, i := range r.Nodes {
			if !r.HTP && verdicts[i].Device == plan.HTP {
				verdicts[i] = notWorthIt
			}
			g.Nodes[len(placed.Verdicts)] = nodes[i]
			placed.Verdicts = append(placed.Verdicts, verdicts[i])
		}
		placed.Regions = append(placed.Regions, region)
	}
	return placed
}

var notWorthIt = plan.Verdict{
	Device: plan.CPU, Supported: true, Rule: RuleNotWorthIt,
	Reason: "the HTP can run it, but by estimate the CPU is sooner done, hand-offs included",
	Remedy: "--placement max offloads it anyway",
}
