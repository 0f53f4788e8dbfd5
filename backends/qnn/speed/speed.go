// Package speed rewrites an HTP region into the form that Qualcomm's compiler makes fastest. It may
// change in any release.
//
// Each rule computes the same real numbers in another way, and its conditions are on shapes and number
// formats alone. They come from Qualcomm's simulation of v73, for which docs/results.md has the figures.
//
// The rules are applied when a region is exported or handed to Qualcomm's runtime. A model keeps the plain
// graph, which suits the other engines and keeps each layer's name and meaning, and names in each region
// the rules that the compiler has found safe there. This package knows no limit of the HTP.
package speed

import (
	"cmp"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/rewrite"
)

// Rule is one rewrite.
type Rule struct {
	// Name is stored in artifacts.
	Name string
	// Optional marks a rule that wins on too few graphs to be used without a simulation.
	Optional bool
	// ChangesGains marks a rule that gives quantized products new scales.
	ChangesGains bool

	sweeps []recipe
}

// A recipe builds n's results from what precedes n, or returns nil.
type recipe func(b builder, n *ir.Node) []*ir.Value

func one(build func(builder, *ir.Node) *ir.Value) recipe {
	return func(b builder, n *ir.Node) []*ir.Value {
		if len(n.Out) == 1 {
			if v := build(b, n); v != nil {
				return []*ir.Value{v}
			}
		}
		return nil
	}
}

// Rules lists the rules in the order in which they are applied. An optional one comes before the rule
// whose nodes it takes.
func Rules() []Rule {
	return []Rule{
		{Name: "pixel-shuffle", sweeps: []recipe{one(pixelShuffle), one(pixelUnshuffle)}},
		{Name: "channel-shuffle", sweeps: []recipe{one(absorbShuffle), shuffleByProduct}},
		{Name: "stem", sweeps: []recipe{one(stem)}},
		{Name: "dense-groups", Optional: true, sweeps: []recipe{one(denseGroups)}},
		{Name: "whole-groups", sweeps: []recipe{one(wholeGroups)}},
		{Name: "averages", ChangesGains: true, sweeps: []recipe{one(averageByProduct)}},
		{Name: "time-as-height", Optional: true, sweeps: []recipe{one(timeAsHeight)}},
		{Name: "bytes-as-height", sweeps: []recipe{one(bytesAsHeight)}},
		{Name: "fold-time", sweeps: []recipe{one(foldTime)}},
		{Name: "time-as-rows", sweeps: []recipe{one(timeAsRows)}},
		{Name: "levels", sweeps: []recipe{one(scoresByLevel), one(boxesByLevel)}},
		{Name: "projections", sweeps: []recipe{splitProjection}},
		{Name: "scales", ChangesGains: true, sweeps: []recipe{one(foldScale)}},
		{Name: "heads", sweeps: []recipe{one(splitHeads)}},
	}
}

// Apply rewrites a region's graph in place by the named rules, and returns the names of those that
// changed it. It passes over names that it does not know, and reads no weight.
func Apply(g *ir.Graph, names ...string) (fired []string) {
	if len(names) > 0 {
		sweep(g, unfuseAttention) // as the export would
	}
	for _, r := range Rules() {
		changed := false
		for i := 0; i < len(r.sweeps) && slices.Contains(names, r.Name); i++ {
			changed = sweep(g, r.sweeps[i]) || changed
		}
		if changed {
			fired = append(fired, r.Name)
		}
	}
	return fired
}

// Region applies to a region's graph the rules that the region names. It returns g.
func Region(g *ir.Graph, r plan.Region) *ir.Graph {
	Apply(g, strings.Fields(r.Rewrites)...)
	return g
}

// Entry returns e, or a copy in which every region is rewritten.
func Entry(e *model.Entry) *model.Entry {
	if !e.Plan.Offloads() {
		return e
	}
	whole, g := *e, e.Graph.Clone()
	whole.Graph, whole.Plan = &ir.Graph{Inputs: g.Inputs, Outputs: g.Outputs}, &plan.Plan{}
	users := g.Users()
	for _, r := range e.Plan.Regions {
		nodes, verdicts := g.Nodes[r.Start:r.End], e.Plan.Verdicts[r.Start:r.End]
		if r.Rewrites != "" {
			part, in, out := g.Extract(r.Start, r.End, users)
			nodes = reconnect(Region(part, r), in, out)
			verdicts = slices.Repeat([]plan.Verdict{{Device: r.Device, Supported: true}}, len(nodes))
		}
		r.Start, r.End, r.Rewrites = len(whole.Graph.Nodes), len(whole.Graph.Nodes)+len(nodes), ""
		whole.Graph.Nodes = append(whole.Graph.Nodes, nodes...)
		whole.Plan.Verdicts, whole.Plan.Regions = append(whole.Plan.Verdicts, verdicts...), append(whole.Plan.Regions, r)
	}
	return &whole
}

// reconnect returns the nodes of an extracted graph, made to read and write the values of the whole.
func reconnect(part *ir.Graph, in, out []*ir.Value) []*ir.Node {
	outer := map[*ir.Value]*ir.Value{}
	for i, v := range in {
		outer[part.Inputs[i]] = v
	}
	for i, v := range out {
		outer[part.Outputs[i].Value], v.Def = v, part.Outputs[i].Value.Def
	}
	for _, n := range part.Nodes {
		for _, values := range [][]*ir.Value{n.In, n.Out} {
			for i, v := range values {
				values[i] = cmp.Or(outer[v], v)
			}
		}
	}
	return part.Nodes
}

// builder is what a recipe builds with.
type builder struct {
	*decompose.Builder
	users map[*ir.Value][]*ir.Node
}

// sweep offers each node to a recipe. All see the graph as it was before the sweep.
func sweep(g *ir.Graph, r recipe) (changed bool) {
	users, patch := g.Users(), rewrite.Patch{}
	for _, n := range g.Nodes {
		if len(n.In) == 0 || len(n.Out) == 0 || n.In[0] == nil {
			continue
		}
		if parts := decompose.Try(n, func(b *decompose.Builder, n *ir.Node) []*ir.Value { return r(builder{b, users}, n) }); parts != nil {
			patch[n] = parts
		}
	}
	if len(patch) > 0 {
		patch.Apply(g, "")
		rewrite.DropDead(g)
	}
	return len(patch) > 0
}

func unfuseAttention(b builder, n *ir.Node) []*ir.Value {
	if _, is := n.Op.(op.Attention); !is {
		return nil
	}
	return decompose.Unfuse(b.Builder, n)
}

// readOnce reports whether v has one reader, and is no output.
func (b builder) readOnce(v *ir.Value) bool { return len(b.users[v]) == 1 && b.users[v][0] != nil }

// as emits a node whose result is stored as like is.
func (b builder) as(like *ir.Value, o ir.Op, in ...*ir.Value) *ir.Value {
	return b.Encode(b.Emit(o, in...), like)
}

// lanes is the width of the HTP's matrix unit, and the number of channels that it stores together.
const lanes = 32

func sizes(v *ir.Value) []int { return decompose.Sizes(v) }

// bits is the width at which the HTP holds v.
func bits(v *ir.Value) int { return min(v.DType.Bits(), 16) }
