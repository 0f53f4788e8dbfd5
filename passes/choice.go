package passes

import (
	"slices"

	"github.com/seam/seam/ir"
)

// decidedChoice returns the operand of a Where that a constant condition takes throughout, or nil.
func decidedChoice(n *ir.Node) *ir.Value {
	if !n.In[0].IsConst() || n.In[0].Bytes() > foldedBytes {
		return nil
	}
	condition, err := n.In[0].Const.Load()
	if err != nil {
		return nil
	}
	holds := ir.View[bool](condition)
	for i, rival := range []bool{false, true} {
		if x := n.In[1+i]; !slices.Contains(holds, rival) && sameShape(x, n.Out[0]) {
			return x
		}
	}
	return nil
}
