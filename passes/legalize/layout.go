package legalize

import (
	"github.com/seam/seam/internal/compose"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// fenceLayout computes a node on a view of another rank, through which the runtime pushes no Transpose.
func fenceLayout(b *compose.Builder, n *ir.Node) *ir.Value {
	x, out := n.In[0], n.Out[0]
	if x.Rank() < 3 {
		return nil
	}
	switch o := n.Op.(type) {
	case op.Cast:
		return like(b, b.Emit(o, b.Reshape(x, -1, x.Dim(-1).Size)), out)
	case op.ArgMax:
		if _, converted := ir.DefinedBy[op.Convert](x); converted && x.Quant == nil {
			x = x.Def.In[0] // quantized data stays so, for a SoC without fp16
		}
		view := around(sizes(x), axisIn(o.Axis, x))
		if x.Rank() == len(view) {
			view = append([]int{1}, view...)
		}
		o.Axis = len(view) - 2
		return like(b, b.Emit(o, b.Reshape(x, view...)), out)
	}
	if side := x.Dim(-1).Size; op.KeepsBytes(n.Op) && x.Elements() == side*side {
		// Two Reshapes in a row would be joined again, so the rows are looked up between them.
		return like(b, b.Pick(b.Reshape(x, side, side), 0, side, func(row int) int { return row }), out)
	}
	return nil
}
