package seam

import (
	"cmp"
	"context"
	"slices"

	"github.com/seam/seam/backends/htp/capability"
	legal "github.com/seam/seam/backends/htp/legalize"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition"
	"github.com/seam/seam/passes/specialize"
)

// The rows of a prefill step on the HTP, unless the user chooses. A step costs the same however few
// of its rows are filled.
const (
	htpChunk    = 128
	shadowChunk = 256
)

// legalize makes the rewrites for the HTP that must come before placement.
func legalize(_ context.Context, m *model.Model, o *Options) error {
	if !o.Target.HasHTP() {
		return nil
	}
	judge, err := capability.For(o.Target)
	if err != nil {
		return err
	}
	takes := func(n *ir.Node) bool { return judge.Node(n).Safe() }
	if m.Language != nil {
		if err := fixRows(m, o, takes); err != nil {
			return err
		}
	}
	return legal.Prepare(m, takes)
}

// fixRows gives a language model the entries of fixed shapes that the HTP needs. Where attention
// stays on the CPU, by the precision's design or because the target cannot run it, prefill still
// gets fixed rows, so that the nodes around attention can be offloaded.
func fixRows(m *model.Model, o *Options, takes legal.Takes) error {
	paged, chunk := m.Entries[0], htpChunk
	shadow := o.Quantization.shadowed()
	if shadow {
		chunk = shadowChunk
	}
	chunk = min(cmp.Or(o.Language.Chunk, chunk), m.Language.Context)
	m.Language.Chunk = max(m.Language.Chunk, chunk)
	if !shadow {
		m.Entries = append(m.Entries, &model.Entry{Standby: true, Graph: paged.Graph})
		if lowered, err := specialize.LowerAttention(m, chunk, legal.OrParts(takes)); err != nil || lowered {
			return err
		}
	}
	prefill, err := specialize.WithRows(paged.Graph, chunk, 1)
	decode := paged.Graph
	if err == nil && !shadow {
		decode, err = specialize.WithRows(paged.Graph, 1, 1)
	}
	m.Entries = append([]*model.Entry{{Name: "prefill", Graph: prefill}, {Name: "decode", Role: model.Role{Decode: true}, Graph: decode}}, m.Entries[1:]...)
	return err
}

// placeEntries places every entry, and then rewrites the nodes that are on the HTP for the sake of
// their parts.
func placeEntries(m *model.Model, placer *partition.Placer, offloadAll bool) error {
	var paged *model.Entry
	if at := slices.IndexFunc(m.Entries, func(e *model.Entry) bool { return e.Standby }); at >= 0 {
		paged = m.Entries[at]
		m.Entries = slices.Delete(m.Entries, at, at+1)
	}
	for _, e := range m.Entries {
		if m.Steps(e) && !e.Graph.Inputs[0].Static() {
			keepOnCPU(e, capability.RuleHost, "this entry takes any number of rows, and is meant for the CPU")
			continue
		}
		e.Plan = placer.Place(e.Graph)
		if paged != nil {
			if err := preferPaged(e, paged.Graph, &m.Target.Rates, offloadAll); err != nil {
				return err
			}
		}
	}
	return legal.Finish(m, placer.Takes)
}

// preferPaged puts the CPU's own form of the step in the place of an entry that has no HTP region, or
// that by estimate is slower. Its nodes keep the reasons that the entry's had.
func preferPaged(e *model.Entry, paged *ir.Graph, rates *target.Rates, offloadAll bool) error {
	rows := e.Graph.Inputs[0].Elements()
	sameRows, err := specialize.WithRows(paged, rows, 1)
	if err != nil {
		return err
	}
	offloads := slices.ContainsFunc(e.Plan.Regions, func(r plan.Region) bool { return r.Device == plan.HTP })
	if offloads && (offloadAll || micros(e.Graph, e.Plan, rates) < micros(sameRows, plan.OnCPU(len(sameRows.Nodes), ""), rates)) {
		return nil
	}
	onCPU := map[string]plan.Verdict{}
	for i, v := range e.Plan.Verdicts {
		for _, source := range e.Graph.Nodes[i].Sources {
			if old, seen := onCPU[source]; v.Device == plan.CPU && (!seen || old.Supported) {
				onCPU[source] = v
			}
		}
	}
	e.Graph = paged.Clone()
	keepOnCPU(e, partition.RuleNotWorthIt, "the HTP can run it, but by estimate the whole step is sooner done on the CPU's paged cache")
	for i, n := range e.Graph.Nodes {
		if v, seen := onCPU[n.Label()]; seen {
			e.Plan.Verdicts[i] = v
		} else {
			e.Plan.Verdicts[i].Supported, e.Plan.Verdicts[i].Remedy = true, "--placement max offloads it anyway"
		}
	}
	return nil
}

// micros estimates a placed graph's time, as placement prices it.
func micros(g *ir.Graph, p *plan.Plan, rates *target.Rates) (total float64) {
	users := g.Users()
	for _, r := range p.Regions {
		cost := rates.CPUMicros
		if r.Device == plan.HTP {
			cost, total = rates.HTPMicros, total+rates.CallMicros
			_, in, out := g.Extract(r.Start, r.End, users)
			for _, v := range slices.Concat(in, out) {
				total += rates.CrossingMicros(v)
			}
		}
		for _, n := range g.Nodes[r.Start:r.End] {
			total += cost(n)
		}
	}
	return total
}
