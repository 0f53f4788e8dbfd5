package quantize

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// A stack of experts is quantized as one linear layer: each row of each expert has its own scale, and all
// share the encodings of the input and of the result. So an expert that calibration never chose has them too.

// isRouted reports whether n multiplies by a constant stack of experts.
func isRouted(n *ir.Node) bool {
	return ir.Is[op.RoutedLinear](n) && !n.In[0].IsConst() && n.In[1].IsConst() && isReal(n.In[1])
}

// isProjection reports whether n is a linear layer or a stack of them.
func isProjection(n *ir.Node) bool { return isLinear(n) || isRouted(n) }

// hasBias is for a node with a weight.
func hasBias(n *ir.Node) bool { return n.Operand(2) != nil && !isRouted(n) }

// sharesInputs reports whether all of n's experts read the same channels, so that one set of moments serves them.
func sharesInputs(n *ir.Node) bool { return isRouted(n) && n.In[0].Rank() == 2 }

// routers returns the layers that score experts, and the steps from there to the choice. An error
// in them sends a token to another expert, and they have next to no weights.
func routers(g *ir.Graph) map[*ir.Node]bool {
	found := map[*ir.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if v := varying(n); v != nil && v.Def != nil && (ir.Is[op.Route](n) || found[n] && op.Has(n.Op, op.Elementwise)) {
			found[v.Def] = true
		}
	}
	return found
}

// mixes returns the operand and the result of a step that sums the experts' results by their shares, which
// treats all channels alike. For any other node it returns nil.
func mixes(n *ir.Node) []*ir.Value {
	if isOp(n, "mul") && isRouted(n.In[0].Def) && n.In[1].Dim(-1) == ir.Fixed(1) {
		return []*ir.Value{n.In[0], n.Out[0]}
	}
	if reduce, is := n.Op.(op.Reduce); is && reduce.Fn == op.ReduceSum && n.In[0].Def != nil && mixes(n.In[0].Def) != nil {
		if axes, known := op.ReducedAxes(n); known && !axes[len(axes)-1] {
			return []*ir.Value{n.In[0], n.Out[0]}
		}
	}
	return nil
}
