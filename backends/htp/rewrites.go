package htp

import (
	"context"
	"slices"
	"strings"

	"github.com/seam/seam/backends/qnn/speed"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// eachRegion visits the HTP regions that package speed may rewrite, each with its graph. A language
// model's step has its form from package specialize.
func eachRegion(m *model.Model, visit func(e *model.Entry, r *plan.Region, g *ir.Graph) error) error {
	for _, e := range m.Entries {
		if m.Steps(e) || !e.Plan.Offloads() {
			continue
		}
		placed, users := *e.Plan, e.Graph.Users()
		e.Plan, placed.Regions = &placed, slices.Clone(placed.Regions) // copies of the model share them
		for i, r := range placed.Regions {
			if r.Device != plan.HTP {
				continue
			}
			g, _, _ := e.Graph.Extract(r.Start, r.End, users)
			if err := visit(e, &placed.Regions[i], g); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseRewrites names in each region the rules that change it, and leave only nodes that the HTP runs rightly.
func (c *compiler) chooseRewrites(m *model.Model) error {
	return eachRegion(m, func(_ *model.Entry, r *plan.Region, g *ir.Graph) error {
		var wanted []string
		for _, rule := range c.rules() {
			if !rule.Optional {
				wanted = append(wanted, rule.Name)
			}
		}
		_, chosen, safe := c.rewritten(g, wanted)
		if !safe {
			wanted, chosen = chosen, nil
			for _, name := range wanted {
				if _, more, safe := c.rewritten(g, append(slices.Clone(chosen), name)); safe {
					chosen = more
				}
			}
		}
		r.Rewrites = strings.Join(chosen, " ")
		return nil
	})
}

// rules leaves out those that would undo the rounding of gains that older Hexagons need.
func (c *compiler) rules() []speed.Rule {
	return slices.DeleteFunc(speed.Rules(), func(r speed.Rule) bool { return r.ChangesGains && c.target.Arch < wideGainsArch })
}

// rewritten returns a copy of g after the named rules, those that changed it, and whether the HTP runs it.
func (c *compiler) rewritten(g *ir.Graph, names []string) (_ *ir.Graph, fired []string, safe bool) {
	g = g.Clone()
	fired = speed.Apply(g, names...)
	return g, fired, fired == nil || !slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return !c.supports(n) })
}

// Tune implements device.Tuner. It simulates each region untouched, as chosen, and with each rule
// switched over in turn, and keeps whatever gains.
func (c *compiler) Tune(ctx context.Context, m *model.Model, s device.Simulator, progress func(string, int64, int64)) error {
	return eachRegion(m, func(e *model.Entry, r *plan.Region, g *ir.Graph) error {
		rules := c.rules()
		search := tuning{compiler: c, graph: g, tried: map[string]bool{}}
		simulate := func(g *ir.Graph) (target.Simulation, error) { return s(ctx, m.Target, g) }
		task := "Tuning " + e.Name + " with Qualcomm's compiler"
		progress(task, 0, int64(len(rules)))
		if err := search.start(strings.Fields(r.Rewrites), simulate); err != nil {
			return err
		}
		for i, rule := range rules {
			names := slices.DeleteFunc(slices.Clone(search.best), func(name string) bool { return name == rule.Name })
			if len(names) == len(search.best) {
				names = append(names, rule.Name)
			}
			_ = search.try(names, simulate) // a form that the compiler refuses is only no gain
			progress(task, int64(i+1), int64(len(rules)))
		}
		r.Rewrites = strings.Join(search.best, " ")
		return ctx.Err()
	})
}

// tuning is the search for one region's rules.
type tuning struct {
	*compiler
	graph *ir.Graph
	tried map[string]bool
	best  []string
	least *target.Simulation
}

type simulation = func(*ir.Graph) (target.Simulation, error)

// start fails only if neither the untouched region nor the chosen form can be simulated.
func (t *tuning) start(chosen []string, simulate simulation) error {
	err := t.try(nil, simulate)
	if _ = t.try(chosen, simulate); t.least == nil {
		return err
	}
	return nil
}

func (t *tuning) try(names []string, simulate simulation) error {
	g, fired, safe := t.rewritten(t.graph, names)
	key := strings.Join(fired, " ")
	if !safe || t.tried[key] {
		return nil
	}
	t.tried[key] = true
	cost, err := simulate(g)
	// A form with more ops that have no price may only seem faster.
	if err == nil && (t.least == nil || cost.Cycles < t.least.Cycles && cost.UnpricedOps <= t.least.UnpricedOps) {
		t.best, t.least = fired, &cost
	}
	return err
}
