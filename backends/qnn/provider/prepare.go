package provider

import (
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/backends/qnn/internal/trial"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/backends/qnn/speed"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// The rule ids of what Qualcomm's compiler decided.
const (
	ruleRefused  = "vendor.refused"
	ruleWrong    = "vendor.wrong-values"
	ruleSplit    = "vendor.split"
	rulePlain    = "vendor.plain-form"
	ruleEmulated = "vendor.emulated"
)

// Prepare compiles each HTP region of a placed model, runs it on the emulator if Emulation allows,
// and attaches the result to the model. Where the compiler refuses a region or crashes, or the
// values are wrong, Prepare moves the node at fault to the CPU or splits the region, and says so in
// the model's notes.
func (c *Compiler) Prepare(ctx context.Context, m *model.Model) error {
	if err := c.Ready(m.Target); err != nil {
		return err
	}
	defer c.Keep()()
	run := c.planEmulation(m)
	defer run.report(c, m)
	if c.ShareWeights && len(m.Entries) > 1 && len(run.samples) == 0 {
		// If that fails, the regions are settled one by one, and then shared if they still pair up.
		if failure, err := blame(c.prepareShared(ctx, m)); failure == nil {
			return err
		}
	}
	for _, e := range m.Entries {
		pieces, err := c.settleEntry(ctx, m, e, run, "Preparing")
		if err != nil {
			return err
		}
		if err := replan(m, e, pieces); err != nil {
			return err
		}
	}
	if !c.ShareWeights || len(m.Entries) == 1 {
		return nil
	}
	failure, err := blame(c.prepareShared(ctx, m))
	if failure != nil {
		m.Notes = append(m.Notes, model.Note{Rule: ruleSplit, Text: "The entries' contexts do not share their weights: " + failure.Evidence() + "."})
	}
	return err
}

// Ready says, before any long work, why nothing can be compiled for soc.
func (*Compiler) Ready(soc *target.Target) error {
	if !soc.HasHTP() {
		return option.Errorf("the target has no HTP for Qualcomm's compiler to compile for: give ‹target› an SoC")
	}
	return vendorlib.Find().Check()
}

func htpRegions(e *model.Entry) (indices []int) {
	for i, r := range e.Plan.Regions {
		if r.Device == plan.HTP {
			indices = append(indices, i)
		}
	}
	return indices
}

// attempts returns the attempt on runs of an entry's nodes. Only a whole region is rewritten for speed.
func (c *Compiler) attempts(ctx context.Context, m *model.Model, e *model.Entry) attempt {
	users := e.Graph.Users()
	return func(start, end int) (*contexts.Context, *vendorlib.Failure, error) {
		part, _, _ := e.Graph.Extract(start, end, users)
		if at := slices.IndexFunc(e.Plan.Regions, func(r plan.Region) bool { return r.Start == start && r.End == end }); at >= 0 {
			speed.Region(part, e.Plan.Regions[at])
		}
		compiled, err := c.compile(ctx, m.Target, part)
		if err != nil {
			failure, err := blame(err)
			return nil, failure, err
		}
		return compiled[0], nil, nil
	}
}

// settleEntry returns the pieces of each HTP region, by the region's index.
func (c *Compiler) settleEntry(ctx context.Context, m *model.Model, e *model.Entry, run *emulation, verb string) (_ map[int][]piece, err error) {
	pieces, regions, compile := map[int][]piece{}, htpRegions(e), c.attempts(ctx, m, e)
	task := fmt.Sprintf("%s %s with Qualcomm's compiler", verb, e.Name)
	var values *trial.Trial
	for done, i := range regions {
		c.report(task, done, len(regions))
		key, try := regionKey{e, e.Plan.Regions[i]}, compile
		if run.samples[key] > 0 {
			if values == nil {
				if values, err = c.newTrial(ctx, m, e); err != nil {
					return nil, err
				}
			}
			try = c.withValues(ctx, m.Target, run, key, values, compile)
		}
		if pieces[i], err = settleRegion(m, e, &e.Plan.Regions[i], try); err != nil {
			return nil, err
		}
	}
	c.report(task, 1, 1)
	return pieces, nil
}

// settleRegion gives up a region's faster form before it gives up any node.
func settleRegion(m *model.Model, e *model.Entry, r *plan.Region, try attempt) ([]piece, error) {
	if r.Rewrites != "" {
		compiled, failure, err := try(r.Start, r.End)
		if compiled != nil || err != nil {
			return []piece{{start: r.Start, end: r.End, context: compiled}}, err
		}
		m.Notes = append(m.Notes, model.Note{Rule: rulePlain, Warning: true, Sources: e.Graph.Nodes[r.Start].Sources,
			Text: fmt.Sprintf("An HTP region of entry %s goes without its rewrites for speed (%s), since with them %s.", e.Name, r.Rewrites, failure.Evidence())})
		r.Rewrites = ""
	}
	return settle(r.Start, r.End, try)
}

// replan makes the pieces the entry's regions, and stores their contexts.
func replan(m *model.Model, e *model.Entry, pieces map[int][]piece) error {
	var regions []plan.Region
	onCPU := func(start, end int) {
		if last := len(regions) - 1; last >= 0 && regions[last].Device == plan.CPU {
			regions[last].End = end
		} else {
			regions = append(regions, plan.Region{Device: plan.CPU, Start: start, End: end})
		}
	}
	for i, r := range e.Plan.Regions {
		if r.Device == plan.CPU {
			onCPU(r.Start, r.End)
		} else if r.Device != plan.HTP {
			regions = append(regions, r)
		}
		for _, p := range pieces[i] {
			if p.failure != nil {
				m.Notes = append(m.Notes, p.note(e))
			}
			if p.context == nil {
				e.Plan.Verdicts[p.start] = plan.Verdict{Device: plan.CPU, Rule: p.rule(), Reason: p.failure.Evidence(),
					Remedy: "Seam's table took this node, so please report it; ‹on-cpu› on it saves the search next time"}
				onCPU(p.start, p.end)
				continue
			}
			if err := contexts.Store(m, e, len(regions), p.context); err != nil {
				return err
			}
			regions = append(regions, plan.Region{Device: plan.HTP, Start: p.start, End: p.end, Rewrites: r.Rewrites})
		}
	}
	e.Plan.Regions = regions
	return nil
}

// rule is why a piece's node goes to the CPU.
func (p piece) rule() string {
	if p.failure.Wrong {
		return ruleWrong
	}
	return ruleRefused
}

func (p piece) note(e *model.Entry) model.Note {
	n := e.Graph.Nodes[p.start]
	if p.context == nil {
		return model.Note{Rule: p.rule(), Sources: n.Sources,
			Text: fmt.Sprintf("Moved %s (%s) of entry %s to the CPU: %s.", n.Label(), n.Op.Name(), e.Name, p.failure.Evidence())}
	}
	return model.Note{Rule: ruleSplit, Sources: n.Sources,
		Text: fmt.Sprintf("Split an HTP region of entry %s before %s (%s), since with the nodes before it %s.", e.Name, n.Label(), n.Op.Name(), p.failure.Evidence())}
}

// prepareShared compiles the first HTP regions of all entries together, then the second, and so on.
func (c *Compiler) prepareShared(ctx context.Context, m *model.Model) error {
	entries := slices.DeleteFunc(slices.Clone(m.Entries), func(e *model.Entry) bool { return htpRegions(e) == nil })
	if len(entries) == 0 {
		return nil
	}
	count := len(htpRegions(entries[0]))
	if slices.ContainsFunc(entries, func(e *model.Entry) bool { return len(htpRegions(e)) != count }) {
		return &vendorlib.Failure{Cause: "they have different numbers of HTP regions"}
	}
	shared := *m // m gets all of the contexts or none
	for k := range count {
		c.report("Preparing shared contexts with Qualcomm's compiler", k, count)
		graphs := make([]*ir.Graph, len(entries))
		for i, e := range entries {
			r := e.Plan.Regions[htpRegions(e)[k]]
			graphs[i], _, _ = e.Graph.Extract(r.Start, r.End, e.Graph.Users())
			speed.Region(graphs[i], r)
		}
		compiled, err := c.compile(ctx, m.Target, graphs...)
		for i := 0; err == nil && i < len(entries); i++ {
			err = contexts.Store(&shared, entries[i], htpRegions(entries[i])[k], compiled[i])
		}
		if err != nil {
			return err
		}
	}
	m.Attachments = shared.Attachments
	return nil
}
