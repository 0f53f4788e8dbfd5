package cpu

import "github.com/seam/seam/ir"

// Optimize returns a graph that computes what g does, in the form that the kernels run fastest. Images
// stay channels-last from one convolution to the next, attention reads heads where their projections
// left them, additions and activations join the node before, and what is left of element-wise ops runs in
// chains. It reads no weight, and leaves g as it is.
func Optimize(g *ir.Graph) *ir.Graph {
	g = chooseOrders(g)
	dropUnwantedRows(g)
	fuseEpilogues(g)
	fuseChains(g)
	return g
}
