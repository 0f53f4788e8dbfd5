package specialize

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

// The rows of an offloaded prefill step, unless the user chooses. A step costs the same however few
// of its rows are filled.
const (
	DefaultChunk = 128
	shadowChunk  = 256
)

// verifyRows is the most guessed tokens that one step checks, the last known one included. So many
// rows cost the HTP little more than one.
const verifyRows = 8

// FixRows gives a language model the entries of fixed shapes that devices need; chunk may be 0. Where
// attention stays on the CPU, by the design of the shadow precision or because no device runs it,
// prefill still gets fixed rows, so that the nodes around attention can be offloaded.
func FixRows(m *model.Model, chunk int, shadow bool, devices device.Compilers) error {
	if m.Language == nil || len(devices) == 0 {
		return nil
	}
	if shadow {
		chunk = cmp.Or(chunk, shadowChunk)
	}
	paged, chunk := m.Entries[0], min(cmp.Or(chunk, DefaultChunk), m.Language.Context)
	m.Language.Chunk = max(m.Language.Chunk, chunk)
	if !shadow {
		m.Entries = append(m.Entries, &model.Entry{Standby: true, Graph: paged.Graph})
		if lowered, err := lowerSteps(m, chunk, devices.Supports); err != nil || lowered {
			return err
		}
	}
	prefill, err := WithRows(paged.Graph, chunk, 1)
	decode := paged.Graph
	if err == nil && !shadow {
		decode, err = WithRows(paged.Graph, 1, 1)
	}
	m.Entries = append([]*model.Entry{{Name: "prefill", Graph: prefill}, {Name: "decode", Role: model.Role{Decode: true}, Graph: decode}}, m.Entries[1:]...)
	return err
}

// lowerSteps replaces the step of a language model by variants of fixed shapes: "prefill" takes chunk
// rows and gives the logits of one, "decode" takes one, and "verify" gives the logits of a few.
// It leaves the model alone if no device runs attention in that form.
func lowerSteps(m *model.Model, chunk int, supports func(*ir.Node) bool) (lowered bool, err error) {
	entries := []*model.Entry{{Name: "prefill"}, {Name: "decode", Role: model.Role{Decode: true}}, {Name: "verify", Role: model.Role{Decode: true}}}
	for i, rows := range []int{chunk, 1, verifyRows} {
		sizes := Sizes{Rows: rows, Wanted: 1, Context: m.Language.Context, OnChip: int(m.Target.VTCMBytes)}
		if entries[i].Decode {
			sizes.Wanted = rows
		}
		if entries[i].Graph, err = LowerStep(m.Entries[0].Graph, sizes, supports); entries[i].Graph == nil || err != nil {
			return false, err
		}
	}
	m.Entries = slices.Concat(entries[:2], m.Entries[1:], entries[2:])
	m.Notes = append(m.Notes, model.Note{Rule: "legalize.attention", Text: fmt.Sprintf(
		"gave attention fixed shapes for the HTP: prefill takes %d rows, decode 1 and verify %d, each over a context of %d",
		chunk, verifyRows, m.Language.Context)})
	return true, nil
}

// PreferPaged follows placement. It puts the CPU's own form of the step in the place of each entry of
// fixed shapes that offloads nothing or, unless offloadAll is set, that by estimate is slower.
func PreferPaged(m *model.Model, devices device.Compilers, offloadAll bool) error {
	at := slices.IndexFunc(m.Entries, func(e *model.Entry) bool { return e.Standby })
	if at < 0 {
		return nil
	}
	paged := m.Entries[at]
	m.Entries = slices.Delete(m.Entries, at, at+1)
	micros := func(g *ir.Graph, p *plan.Plan) float64 { return devices.Micros(g, p, &m.Target.Rates) }
	for _, e := range m.Entries {
		if !m.Steps(e) || !e.Graph.Inputs[0].Static() || e.Positions == model.FirstPositions {
			continue
		}
		sameRows, err := WithRows(paged.Graph, e.Graph.Inputs[0].Elements(), e.Graph.Inputs[3].Elements())
		if err != nil {
			return err
		}
		if !e.Plan.Offloads() || (!offloadAll && micros(e.Graph, e.Plan) >= micros(sameRows, plan.OnCPU(len(sameRows.Nodes), ""))) {
			usePaged(e, paged.Graph, m.Target.DeviceLabels())
		}
	}
	// A paged step takes any number of rows, so guesses need a variant only if both are offloaded.
	if decoders := slices.DeleteFunc(slices.Clone(m.Entries), func(e *model.Entry) bool { return !e.Decode }); len(decoders) == 2 &&
		(!decoders[0].Plan.Offloads() || !decoders[1].Plan.Offloads()) {
		m.Entries = slices.DeleteFunc(m.Entries, func(e *model.Entry) bool { return e == decoders[1] })
	}
	return nil
}

// usePaged gives an entry the paged graph, whose nodes keep the reasons that the entry's had.
func usePaged(e *model.Entry, paged *ir.Graph, devices string) {
	onCPU := map[string]plan.Verdict{}
	for i, v := range e.Plan.Verdicts {
		for _, source := range e.Graph.Nodes[i].Sources {
			if old, seen := onCPU[source]; !v.Offloaded() && !ir.Is[op.Convert](e.Graph.Nodes[i]) && (!seen || old.Supported) {
				onCPU[source] = v
			}
		}
	}
	e.Graph, e.Plan = paged.Clone(), plan.AllOnCPU(len(paged.Nodes), plan.Verdict{
		Supported: true, Rule: plan.RuleNotWorthIt, Remedy: "‹placement› max offloads it anyway",
		Reason: "the " + devices + " can run it, but by estimate the whole step is sooner done on the CPU's paged cache",
	})
	for i, n := range e.Graph.Nodes {
		if v, seen := onCPU[n.Label()]; seen {
			e.Plan.Verdicts[i] = v
		}
	}
}
