package cpu

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// dropUnwantedRows moves a language model's choice of the rows that need logits as early as it can go.
// The last layer's products after attention then see one row of a prompt, not all.
func dropUnwantedRows(g *ir.Graph) {
	for _, n := range slices.Clone(g.Nodes) {
		if n.Op == ir.Op(op.Gather{}) && n.In[1].Name == model.InputLogitRows && n.In[1].Rank() == 1 && n.In[0].Rank() == 2 {
			chooseEarlier(g, n)
		}
	}
}

func chooseEarlier(g *ir.Graph, choice *ir.Node) {
	at, users := slices.Index(g.Nodes, choice), g.Users()
	narrowed := map[*ir.Node]bool{choice: true}
	onlyFeedsChoice := func(v *ir.Value) bool {
		return len(users[v]) > 0 && !slices.ContainsFunc(users[v], func(user *ir.Node) bool { return !narrowed[user] })
	}
	for _, n := range slices.Backward(g.Nodes[:at]) {
		narrowed[n] = worksByRow(n) && onlyFeedsChoice(n.Out[0])
	}
	if !narrowed[choice.In[0].Def] {
		return
	}
	narrow := func(v *ir.Value) ir.Type { return v.WithShape(append(ir.Shape{choice.In[1].Dim(0)}, v.Shape[1:]...)) }
	patch := rewrite.Patch{choice: nil}
	for _, n := range g.Nodes[:at] {
		if !narrowed[n] {
			continue
		}
		for i, v := range n.In {
			if v != nil && !v.IsConst() && !narrowed[v.Def] {
				gather := rewrite.Node(choice, choice.Op, narrow(v), v, choice.In[1])
				patch[n], n.In[i] = append(patch[n], gather), gather.Out[0]
			}
		}
		patch[n], n.Out[0].Type = append(patch[n], n), narrow(n.Out[0])
	}
	choice.In[0].Def.Out[0] = choice.Out[0]
	patch.Apply(g, "cpu.dropUnwantedRows")
}

// worksByRow reports whether n makes each row of its one matrix from constants that all rows share,
// and the same row of its other operands.
func worksByRow(n *ir.Node) bool {
	if len(n.Out) != 1 || n.Out[0].Rank() != 2 || !plainFloats(n.Out) {
		return false
	}
	isRows := func(v *ir.Value) bool { return !v.IsConst() && v.Rank() == 2 && v.Dim(0) == n.Out[0].Dim(0) }
	varies := func(v *ir.Value) bool { return v != nil && !v.IsConst() }
	switch o := n.Op.(type) {
	case op.Binary:
		return !slices.ContainsFunc(n.In, func(v *ir.Value) bool { return !isRows(v) && (varies(v) || v.Rank() > 1) })
	case op.Adapt:
		return true
	case op.RMSNorm:
		return o.Axis != 0 && o.Axis != -2 && isRows(n.In[0]) && !slices.ContainsFunc(n.In[1:], varies)
	case op.Linear, op.GLU, op.Unary, RoundHalf:
		return isRows(n.In[0]) && !slices.ContainsFunc(n.In[1:], varies)
	}
	return false
}
