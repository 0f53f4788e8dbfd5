package legalize

import (
	"github.com/seam/seam/internal/compose"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// A fence parts two nodes that are right alone, and go wrong when the runtime or the compiler joins them.

// fenceReshape keeps Qualcomm's compiler from joining a Reshape to rank 5 with the node before it,
// by a Max that changes no finite fp16 number, or for unsigned codes by a product with 1.
func fenceReshape(b *compose.Builder, n *ir.Node) *ir.Value {
	x, out := n.In[0], n.Out[0]
	if !op.KeepsBytes(n.Op) || out.Rank() != highestRank || x.Def == nil || op.Is(x, op.Max) || (op.Is(x, op.Mul) && x.Quant != nil) {
		return nil
	}
	rows := b.Reshape(x, -1, out.Dim(-1).Size)
	switch {
	case x.DType.IsFloat():
		return b.Reshape(b.With(op.Max, rows, -highestHalf), sizes(out)...)
	case x.Quant != nil && x.DType.IsUnsigned():
		return b.Reshape(b.Encode(b.Mul(rows, compose.Exact(x, 1)), x), sizes(out)...)
	}
	return nil
}

// fenceActivation keeps Qualcomm's compiler from fusing a float Sigmoid or Tanh into the Conv before
// it, by a Max that changes no finite fp16 number.
func fenceActivation(b *compose.Builder, n *ir.Node) *ir.Value {
	if _, follows := ir.DefinedBy[op.Conv](n.In[0]); !follows || (n.Op != op.Sigmoid && n.Op != op.Tanh) || n.In[0].Quant != nil {
		return nil
	}
	return b.Emit(n.Op, b.With(op.Max, n.In[0], -highestHalf))
}

// fenceScale keeps Qualcomm's compiler from joining a float Mul by a constant with the sum before it.
func fenceScale(b *compose.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul {
		return nil
	}
	x, factor := n.In[0], n.In[1]
	if x.IsConst() {
		x, factor = factor, x
	}
	if !factor.IsConst() || !x.DType.IsFloat() || op.Is(x, op.Max) {
		return nil
	}
	return b.Mul(b.With(op.Max, x, -highestHalf), factor)
}

// fenceSoftmax puts a node before a Softmax that the provider does not fold into it: a Max, or for
// quantized data the addition of one step, into an encoding that spans at least -0.25 to 0.25.
func fenceSoftmax(b *compose.Builder, n *ir.Node) *ir.Value {
	x := n.In[0]
	if _, is := n.Op.(op.Softmax); !is || op.Is(x, op.Max) {
		return nil
	}
	if x.Quant == nil {
		return b.Emit(n.Op, b.With(op.Max, x, -highestHalf))
	}
	scale, zero, perTensor := x.Quant.Scalar()
	if !perTensor || !x.DType.IsUnsigned() {
		return nil
	}
	storage := &ir.Value{Type: x.Type}
	if _, most := x.DType.Range(); float64(scale)*most < 0.25 {
		storage.Quant = ir.PerTensor(float32(0.5/most), int32(most+1)/2)
	} else {
		storage.Quant = ir.PerTensor(scale, max(zero-1, 0))
	}
	return b.Emit(n.Op, b.Encode(b.Add(x, compose.Exact(x, float64(scale))), storage))
}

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
