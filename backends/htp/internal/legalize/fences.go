package legalize

import (
	"math"
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// A fence parts two nodes that are right alone, and go wrong when the runtime or the compiler joins them.

// idle returns x after an op that changes no finite fp16 number: a Max, or for unsigned codes a
// product with 1. It returns nil for plain integers.
func idle(b *decompose.Builder, x *ir.Value) *ir.Value {
	switch {
	case x.DType.IsFloat():
		return b.With(op.Max, x, -ir.MaxHalf)
	case x.Quant != nil && x.DType.IsUnsigned():
		return b.Encode(b.Mul(x, decompose.Exact(x, 1)), x)
	case decompose.Unsigned(x) != nil:
		return b.Encode(b.Emit(op.Max, x, storedLike(decompose.Number(x, -math.MaxFloat32), x)), x)
	}
	return nil
}

// mayFence holds for a result that is not an idle op's already.
func mayFence(x *ir.Value) bool {
	return x.Def != nil && !op.Is(x, op.Max) && (!op.Is(x, op.Mul) || x.Quant == nil)
}

// fenceReshape keeps Qualcomm's compiler from joining a Reshape with the node before it.
func fenceReshape(b *decompose.Builder, n *ir.Node) *ir.Value {
	x, out := n.In[0], n.Out[0]
	if !op.KeepsBytes(n.Op) || out.Rank() < 2 || !mayFence(x) {
		return nil
	}
	if rows := idle(b, b.Reshape(x, -1, out.Dim(-1).Size)); rows != nil {
		return b.Reshape(rows, sizes(out)...)
	}
	return nil
}

// fenceColumn takes a Reshape from rank 5 by way of one row.
func fenceColumn(b *decompose.Builder, n *ir.Node) *ir.Value {
	root := n.In[0]
	for root.Def != nil && op.KeepsBytes(root.Def.Op) && root.Rank() != highestRank {
		root = root.Def.In[0]
	}
	if !op.KeepsBytes(n.Op) || root.Rank() != highestRank || root.Dim(-1).Size != 1 || n.Out[0].Rank() >= highestRank {
		return nil
	}
	if row := idle(b, b.Reshape(n.In[0], 1, -1)); row != nil {
		return b.Reshape(row, sizes(n.Out[0])...)
	}
	return nil
}

// fenceInput keeps Qualcomm's compiler from joining a product or a clamp with the Reshape or the Slice
// before it.
func fenceInput(b *decompose.Builder, n *ir.Node) *ir.Value {
	switch n.Op.(type) {
	case op.Linear, op.Conv:
	default:
		if !op.Has(n.Op, op.Clamps) {
			return nil
		}
	}
	if x := n.In[0]; x.Def != nil && op.Has(x.Def.Op, op.Moves) {
		if x = idle(b, x); x != nil {
			return b.Emit(n.Op, append([]*ir.Value{x}, n.In[1:]...)...)
		}
	}
	return nil
}

// constantFirst swaps the operands of a quantized sum, so that Qualcomm's compiler does not take the
// constant for the bias of the node before it.
func constantFirst(b *decompose.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Add || n.In[0].Quant == nil || n.In[0].IsConst() || !n.In[1].IsConst() {
		return nil
	}
	return b.Add(n.In[1], n.In[0])
}

// expandFirst gives the first operand of a quantized Mul or Pow the result's shape.
func expandFirst(b *decompose.Builder, n *ir.Node) *ir.Value {
	x, out := n.In[0], n.Out[0]
	if (n.Op != op.Mul && n.Op != op.Pow) || x.Quant == nil || x.Elements() == out.Elements() || tooHigh(out) {
		return nil
	}
	return b.Emit(n.Op, b.Emit(op.Expand{}, x, op.Ints(sizes(out)...)), n.In[1])
}

// fenceActivation keeps Qualcomm's compiler from fusing a float activation into the layer before it. The
// layer takes the Clip in its place, at no cost. A SiLU reads it twice, so that the layer has one result.
func fenceActivation(b *decompose.Builder, n *ir.Node) *ir.Value {
	x := n.In[0]
	if !slices.Contains([]ir.Op{op.Sigmoid, op.Tanh, op.SiLU, op.Gelu, op.GeluTanh}, n.Op) || x.Quant != nil || x.Def == nil || op.Is(x, export.WholeRange) {
		return nil
	}
	return b.Emit(n.Op, b.Emit(export.WholeRange, x))
}

// fenceSplit keeps Qualcomm's compiler from joining a float Split with the activation before it.
func fenceSplit(b *decompose.Builder, n *ir.Node) []*ir.Value {
	if !ir.Is[op.Split](n) || !n.In[0].DType.IsFloat() || n.In[0].Def == nil || op.Is(n.In[0], export.WholeRange) {
		return nil
	}
	return b.EmitN(len(n.Out), n.Op, b.Emit(export.WholeRange, n.In[0]))
}

// fenceScale keeps Qualcomm's compiler from joining a float Mul by a constant with the sum before it.
func fenceScale(b *decompose.Builder, n *ir.Node) *ir.Value {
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
	return b.Mul(b.With(op.Max, x, -ir.MaxHalf), factor)
}

// fenceSoftmax puts a node before a Softmax that the provider does not fold into it: a Max, or for
// quantized data the addition of one step, into an encoding that spans at least -0.25 to 0.25.
func fenceSoftmax(b *decompose.Builder, n *ir.Node) *ir.Value {
	x := n.In[0]
	if _, is := n.Op.(op.Softmax); !is || op.Is(x, op.Max) {
		return nil
	}
	if x.Quant == nil {
		return b.Emit(n.Op, b.With(op.Max, x, -ir.MaxHalf))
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
	return b.Emit(n.Op, b.Encode(b.Add(x, decompose.Exact(x, float64(scale))), storage))
}

// fenceLayout computes a node on a view of another rank, through which the runtime pushes no Transpose.
func fenceLayout(b *decompose.Builder, n *ir.Node) *ir.Value {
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
