package cpu

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// Optimize returns a graph that computes what g does, in the form that the kernels run fastest. Images
// stay channels-last from one convolution to the next, attention reads heads where their projections
// left them, a recurrent layer becomes one node, additions and activations join the node before, and what is
// left of element-wise ops runs in chains. It reads no weight, and leaves g as it is.
func Optimize(g *ir.Graph) *ir.Graph {
	g = chooseOrders(g)
	mergeTransposes(g)
	expandFormulas(g)
	dropUnwantedRows(g)
	fuseCells(g)
	rollCells(g)
	replaceCellLoops(g)
	pairSequences(g)
	fuseLayers(g)
	fuseEpilogues(g)
	fuseExpansions(g)
	fuseExcitations(g)
	packAttention(g)
	fuseSplits(g)
	fuseChains(g)
	return g
}

// expandFormulas computes each function that has no vector kernel by its formula, if it has one.
func expandFormulas(g *ir.Graph) {
	patch := rewrite.Patch{}
	for _, n := range g.Nodes {
		if f, is := n.Op.(op.Unary); is && functionOf(f).scalar != nil && n.In[0].Plain().DType == ir.F32 {
			if parts := decompose.Try(n, decompose.ByFormula); parts != nil {
				patch[n] = parts
			}
		}
	}
	patch.Apply(g, "")
}
