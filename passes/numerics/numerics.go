// Package numerics makes a graph's float nodes fit for fp16, from the graph alone. It may change in any
// release.
//
// Stabilize makes the rewrites that are right at any precision. Narrow makes those that hold only within
// fp16's range. Hazards names the nodes that no rewrite can save, which must stay in fp32. What depends
// on the data is left to the entry's envelope.
package numerics

import (
	"maps"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/rewrite"
	"github.com/seam/seam/passes"
	"github.com/seam/seam/passes/internal/ranges"
)

// mostWhole is the last of the whole numbers that all have a form in fp16.
const mostWhole = 2048

// Kept gives, by source node, the reason why it must not run on the HTP.
type Kept map[string]plan.Verdict

// Add keeps the nodes, under a rule. An earlier reason stands. It returns how many source nodes are new.
func (k Kept) Add(rule, reason, remedy string, nodes ...*ir.Node) (added int) {
	for _, name := range ir.SourcesOf(nodes) {
		if _, kept := k[name]; !kept {
			k[name] = plan.Verdict{Device: plan.CPU, Supported: true, Rule: rule, Reason: reason, Hazard: reason, Remedy: remedy}
			added++
		}
	}
	return added
}

func (k Kept) has(n *ir.Node) bool {
	return slices.ContainsFunc(n.Sources, func(name string) bool { _, kept := k[name]; return kept })
}

// Stabilize rewrites g so that no result overflows on the way to one that would not, and so that fp16
// holds its factors. With weights, it reads those of the layers too. It returns notes on what it did.
func Stabilize(g *ir.Graph, weights bool) (notes []model.Note, err error) {
	note := model.Note{Rule: "numerics.stable-form", Text: "gave exponentials, logarithms and norms the forms that do not overflow"}
	if note.Sources, err = sweep(g, stableForms...); err != nil {
		return nil, err
	}
	notes = append(notes, note)
	note = model.Note{Rule: "numerics.rescale", Text: "moved powers of two out of constants that fp16 cannot hold"}
	note.Sources, err = rescale(g, weights)
	return withSources(append(notes, note)), err
}

// Narrowed is the outcome of Narrow.
type Narrowed struct {
	Notes []model.Note // none if the graph is as it was
	// Switches are the real inputs that were taken to be masks of zeros and ones, and Masks those that are added to
	// scores by way of the CPU, and may hold anything.
	Switches, Masks []*ir.Value
}

// Narrow returns a copy of g whose attention masks, and the floors under its norms, are rewritten where fp16 would
// lose them. It adds the copy's hazards to kept, and rewrites no node that is kept.
func Narrow(g *ir.Graph, kept Kept) (*ir.Graph, Narrowed, error) {
	for {
		copied, before := g.Clone(), maps.Clone(kept)
		n, err := narrow(copied, kept)
		if err != nil {
			return nil, n, err
		}
		keepHazards(copied, kept)
		inVain := func(note model.Note) bool {
			rewritten := &ir.Node{Sources: slices.DeleteFunc(slices.Clone(note.Sources), func(name string) bool { _, old := before[name]; return old })}
			return kept.has(rewritten)
		}
		if !slices.ContainsFunc(n.Notes, inVain) {
			return copied, n, nil
		}
	}
}

func narrow(g *ir.Graph, kept Kept) (n Narrowed, err error) {
	m := newMasks(g, kept)
	masks := model.Note{Rule: "numerics.mask", Text: "gave attention masks a form in which a fully masked row survives fp16"}
	if masks.Sources, err = m.narrow(); err != nil {
		return n, err
	}
	floors := model.Note{Rule: "numerics.floor", Text: "raised the floors under norms and counts to what fp16 holds",
		Bound: "a norm under 6.1e-5 is taken for that"}
	a := ranges.Analyze(g)
	floors.Sources, err = sweep(g, func(b *rewrite.Builder, n *ir.Node) *ir.Value {
		if kept.has(n) {
			return nil
		}
		return raiseFloor(b, n, a)
	})
	return Narrowed{withSources([]model.Note{masks, floors}), m.switches, m.hostInputs}, err
}

// keepHazards adds to kept the nodes of g that would be wrong in fp16 or in 32-bit integers, whatever the data.
func keepHazards(g *ir.Graph, kept Kept) {
	a := ranges.Analyze(g)
	keepExact(g, a, kept)
	keepGuards(g, a, kept)
	keepConstants(g, a, kept)
}

// Exact lists the source nodes of g whose numbers must not be rounded at all, nor quantized.
func Exact(g *ir.Graph) Kept {
	kept := Kept{}
	keepCounts(g, ranges.Analyze(g), kept)
	return kept
}

func withSources(notes []model.Note) []model.Note {
	return slices.DeleteFunc(notes, func(n model.Note) bool { return len(n.Sources) == 0 })
}

// sweep offers the float nodes of g, but not of its subgraphs, to the rules once. It returns the sources of
// those that were replaced.
func sweep(g *ir.Graph, rules ...func(*rewrite.Builder, *ir.Node) *ir.Value) ([]string, error) {
	outermost := make(map[*ir.Node]bool, len(g.Nodes))
	for _, n := range g.Nodes {
		outermost[n] = true
	}
	var replaced []*ir.Node
	_, err := rewrite.Sweep(g, func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		for i := 0; i < len(rules) && outermost[n] && inFloat(n); i++ {
			if v := rewrite.One(rules[i])(b, n); v != nil {
				replaced = append(replaced, n)
				return v
			}
		}
		return nil
	})
	if err != nil || replaced == nil {
		return nil, err
	}
	return labels(replaced), passes.Simplify(g)
}

func labels(nodes []*ir.Node) []string {
	if names := ir.SourcesOf(nodes); len(names) > 0 || len(nodes) == 0 {
		return names
	}
	return []string{nodes[0].Label()}
}

// inFloat reports whether the HTP would compute n in fp16 where the source has fp32.
func inFloat(n *ir.Node) bool {
	floats := false
	for _, v := range slices.Concat(n.In, n.Out) {
		if v != nil && !v.IsConst() {
			if v.Quant != nil || v.Sequence {
				return false
			}
			floats = floats || v.DType == ir.F32
		}
	}
	return floats && len(n.Out) > 0
}
