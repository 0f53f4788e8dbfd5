package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// foldedBytes is how large a fold's results may be, unless its operands were larger still.
// Without it, folding would expand broadcasts and quantized weights.
const foldedBytes = 4 << 20

// fold replaces a node on constants by constants. Large ones are computed when they are
// loaded, so that planning reads no weight.
func fold(_ *rewrite.Builder, n *ir.Node) []*ir.Value {
	if folded := ir.FoldSmall(n); folded != nil {
		return folded
	}
	if !foldable(n) {
		return nil
	}
	return ir.FoldLazily(n)
}

func foldable(n *ir.Node) bool {
	if _, control := n.Op.(ir.Control); control || !ir.Pure(n.Op) {
		return false
	}
	before, after := 0, 0
	for _, v := range n.In {
		if v == nil {
			continue
		}
		if !v.IsConst() {
			return false
		}
		before += v.Bytes()
	}
	for _, v := range n.Out {
		if !v.Static() {
			return false
		}
		after += v.Bytes()
	}
	// A half-precision weight that is widened at every run would be no smaller in memory.
	if _, cast := n.Op.(op.Cast); cast && n.In[0].DType.Size() >= 2 {
		return true
	}
	return after <= max(before, foldedBytes)
}

// foldKnownDims folds a choice among a shape's entries that meets only known ones.
func foldKnownDims(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if !ir.Is[op.Gather](n) && !ir.Is[op.Slice](n) {
		return nil
	}
	of := operandsOf(n.In[0], op.Shape{})
	if of == nil || of[0].Unranked {
		return nil
	}
	sizes, _ := of[0].Sizes()
	chosen := b.Emit(n.Op, append([]*ir.Value{op.Ints(sizes...)}, n.In[1:]...)...)
	if picked, ok := chosen.Ints(); !ok || slices.Contains(picked, -1) {
		return nil
	}
	return chosen
}

// inlineKnownBranch replaces an If on a constant by the branch that it takes.
func inlineKnownBranch(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	o, isIf := n.Op.(op.If)
	if !isIf {
		return nil
	}
	holds, known := n.In[0].Float()
	if !known {
		return nil
	}
	branch := o.Else
	if holds != 0 {
		branch = o.Then
	}
	outer := map[*ir.Value]*ir.Value{}
	for i, v := range branch.Inputs {
		outer[v] = n.In[1+i]
	}
	lookUp := func(v *ir.Value) *ir.Value {
		if v == nil || v.IsConst() {
			return v
		}
		return outer[v]
	}
	for _, m := range branch.Nodes {
		in := make([]*ir.Value, len(m.In))
		for i, v := range m.In {
			in[i] = lookUp(v)
		}
		b.Sources = m.Sources
		for i, v := range b.EmitN(len(m.Out), m.Op, in...) {
			if outer[m.Out[i]] = v; v.Def != nil {
				v.Name, v.DType, v.Quant = m.Out[i].Name, m.Out[i].DType, m.Out[i].Quant
			}
		}
	}
	results := make([]*ir.Value, len(branch.Outputs))
	for i, output := range branch.Outputs {
		results[i] = lookUp(output.Value)
	}
	if b.Err() != nil {
		return nil
	}
	return results
}
