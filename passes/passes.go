// Package passes rewrites graphs without regard to a target: it simplifies them, and fuses
// what exporters spell out. Its subpackages quantize, legalize and tile.
package passes

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/rewrite"
)

type pass struct {
	name  string
	run   func(*ir.Graph) error
	after string // a pass that must have run; a test checks the table's order against it
}

var pipeline = []pass{
	{name: "absorb", run: absorbQDQ},
	{name: "simplify", run: simplify, after: "absorb"}, // folding would expand quantized weights
	{name: "fuse", run: fuse, after: "simplify"},       // patterns look for constants
	{name: "merge", run: merge, after: "fuse"},         // a gate's activation must be one node
}

// Optimize runs every pass on g, in place, and verifies the graph after each.
func Optimize(g *ir.Graph) error { return applyAll(g, pipeline) }

// OptimizeApart is Optimize without the merging of layers, so that each keeps its own name and
// can get ranges of its own.
func OptimizeApart(g *ir.Graph) error {
	return applyAll(g, slices.DeleteFunc(slices.Clone(pipeline), func(p pass) bool { return p.name == "merge" }))
}

func applyAll(g *ir.Graph, list []pass) error {
	for _, p := range list {
		if err := p.apply(g); err != nil {
			return err
		}
	}
	return nil
}

// Simplify only folds constants, and drops dead and repeated nodes. Later stages tidy up
// with it.
func Simplify(g *ir.Graph) error { return pass{name: "simplify", run: simplify}.apply(g) }

func (p pass) apply(g *ir.Graph) error {
	if err := p.run(g); err != nil {
		return err
	}
	if err := ir.Verify(g); err != nil {
		return fmt.Errorf("internal error after pass %q: %w", p.name, err)
	}
	return nil
}

// simplifications returns the rules that make a graph smaller or more regular.
func simplifications() []rewrite.Rule {
	return []rewrite.Rule{
		fold, inlineKnownBranch, commonSubexpressions(),
		rewrite.One(foldKnownDims),
		rewrite.One(dropIdentity),
		rewrite.One(canonicalReshape),
		rewrite.One(mergeTransposes),
		rewrite.One(linearFromMatMul),
	}
}

func simplify(g *ir.Graph) error { return rewrite.Apply(g, simplifications()...) }

func fuse(g *ir.Graph) error {
	// Each stage would hide a part of the patterns of the one before it.
	stages := [][]func(*rewrite.Builder, *ir.Node) *ir.Value{
		{fuseGELU, fuseGatedActivation, fuseNormalization},
		{fuseNormAffine, fuseAttention},
		{fuseBias, fuseChannelAffine, fuseActivation, fuseDynamicActivation},
	}
	for _, stage := range stages {
		rules := simplifications()
		for _, rule := range stage {
			rules = append(rules, onFloats(rewrite.One(rule)))
		}
		if err := rewrite.Apply(g, rules...); err != nil {
			return err
		}
	}
	return nil
}
