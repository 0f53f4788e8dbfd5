// Package passes rewrites graphs without regard to a target: it simplifies them, and fuses
// what exporters spell out. It also runs any pass of the pipeline. It may change in any release.
package passes

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/rewrite"
)

// Optimize runs the passes that need nothing but a graph, and verifies it.
func Optimize(g *ir.Graph) error {
	for _, pass := range []func(*ir.Graph) error{Absorb, Simplify, Fuse, Merge} {
		if err := pass(g); err != nil {
			return err
		}
	}
	return ir.Verify(g)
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

// Simplify folds constants, and drops dead and repeated nodes. Later passes tidy up with it.
func Simplify(g *ir.Graph) error { return rewrite.Apply(g, simplifications()...) }

// Fuse makes one node of each pattern that exporters write out in several.
func Fuse(g *ir.Graph) error {
	// Each stage would hide a part of the patterns of the one before it.
	stages := [][]func(*rewrite.Builder, *ir.Node) *ir.Value{
		{fuseGELU, fuseGatedActivation, fuseNormalization},
		{fuseNormAffine, fuseAttention},
		{liftChannelFactor, fuseGroupAffine, fuseBias, fuseChannelAffine, fuseActivation, fuseDynamicActivation},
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
