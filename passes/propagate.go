package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// carriesCodes holds for the nodes past which ONNX Runtime moves a conversion. Doing the same here
// lets placement check the QDQ units that the provider will meet.
func carriesCodes(n *ir.Node) bool {
	switch n.Op.(type) {
	case op.Transpose, op.Slice, op.MaxPool, op.Reshape, op.Squeeze, op.Unsqueeze:
		return len(n.Out) == 1 && n.Out[0].DType == ir.F32 && !n.In[0].IsConst()
	}
	return false
}

func storedAs(v *ir.Value, codes ir.Type) ir.Type {
	t := v.Type
	t.DType, t.Quant = codes.DType, codes.Quant
	return t
}

// dequantizeLater moves integers, not floats, where a node only rearranges what was dequantized.
func dequantizeLater(g *ir.Graph) {
	users, patch := g.Users(), rewrite.Patch{}
	for _, n := range g.Nodes {
		if _, between := quantizedResults(n, users); between || !carriesCodes(n) || codesOf(n.In[0]) == nil {
			continue
		}
		codes := codesOf(n.In[0])
		if _, _, perTensor := codes.Quant.Scalar(); perTensor {
			patch[n] = rewrite.After(n, func(y *ir.Value) []*ir.Node { return []*ir.Node{rewrite.Node(n, op.Convert{}, y.Type, y)} })
			n.In[0], n.Out[0].Type = codes, storedAs(n.Out[0], codes.Type)
		}
	}
	patch.Apply(g, "passes.dequantizeLater")
}

// quantizeSooner puts a round trip before a node that only rearranges what is then quantized.
func quantizeSooner(g *ir.Graph) {
	users, patch := g.Users(), rewrite.Patch{}
	for _, n := range slices.Backward(g.Nodes) {
		types, quantized := quantizedResults(n, users)
		if !quantized || !carriesCodes(n) || codesOf(n.In[0]) != nil || len(users[n.In[0]]) != 1 {
			continue
		}
		x := n.In[0]
		there := rewrite.Node(n, op.Convert{}, storedAs(x, types[0]), x)
		back := rewrite.Node(n, op.Convert{}, x.Type, there.Out[0])
		n.In[0], users[x], patch[n] = back.Out[0], []*ir.Node{there}, []*ir.Node{there, back, n}
	}
	patch.Apply(g, "passes.quantizeSooner")
}
