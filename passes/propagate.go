package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// carriesCodes holds for the nodes past which ONNX Runtime moves a conversion. Doing the same here
// lets placement judge the QDQ units that the provider will meet.
func carriesCodes(n *ir.Node) bool {
	switch n.Op.(type) {
	case op.Transpose, op.Slice, op.MaxPool, op.Reshape, op.Squeeze, op.Unsqueeze:
		return len(n.Out) == 1 && n.Out[0].DType == ir.F32 && !n.In[0].IsConst()
	}
	return false
}

func conversion(from, to *ir.Value, sources []string) *ir.Node {
	to.Def = &ir.Node{Op: op.Convert{}, In: []*ir.Value{from}, Out: []*ir.Value{to}, Sources: slices.Clone(sources)}
	return to.Def
}

func storedAs(v *ir.Value, t ir.Type) *ir.Value {
	codes := &ir.Value{Type: v.Type}
	codes.DType, codes.Quant = t.DType, t.Quant
	return codes
}

// dequantizeLater moves integers, not floats, where a node only rearranges what was dequantized.
func dequantizeLater(g *ir.Graph) {
	users, nodes := g.Users(), make([]*ir.Node, 0, len(g.Nodes))
	for _, n := range g.Nodes {
		nodes = append(nodes, n)
		if _, between := quantizedResults(n, users); between || !carriesCodes(n) || codesOf(n.In[0]) == nil {
			continue
		}
		codes, y := codesOf(n.In[0]), n.Out[0]
		if _, _, perTensor := codes.Quant.Scalar(); perTensor {
			n.In[0], n.Out[0] = codes, storedAs(y, codes.Type)
			n.Out[0].Def = n
			nodes = append(nodes, conversion(n.Out[0], y, n.Sources))
		}
	}
	g.Nodes = nodes
}

// quantizeSooner puts a round trip before a node that only rearranges what is then quantized.
func quantizeSooner(g *ir.Graph) {
	users, nodes := g.Users(), make([]*ir.Node, 0, len(g.Nodes))
	for _, n := range slices.Backward(g.Nodes) {
		nodes = append(nodes, n)
		types, quantized := quantizedResults(n, users)
		if !quantized || !carriesCodes(n) || codesOf(n.In[0]) != nil || len(users[n.In[0]]) != 1 {
			continue
		}
		x := n.In[0]
		there := conversion(x, storedAs(x, types[0]), n.Sources)
		n.In[0], users[x] = &ir.Value{Type: x.Type}, []*ir.Node{there}
		nodes = append(nodes, conversion(there.Out[0], n.In[0], n.Sources), there)
	}
	slices.Reverse(nodes)
	g.Nodes = nodes
}
