package export

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// The HTP holds a matrix in blocks of 32 columns. Taking such blocks costs nothing, while giving the
// heads an axis of their own moves every element twice. From manyRows rows on, that is the dearer way.
const blockColumns, manyRows = 32, 64

// KeepsRoPE reports whether n is a language model's RoPE that should be quantized as one node, so that
// its export can go head by head.
func KeepsRoPE(n *ir.Node) bool {
	o, is := n.Op.(op.RoPE)
	if !is || o.Interleaved || o.HeadDim%(2*blockColumns) != 0 || 2*n.In[1].Dim(-1).Size != o.HeadDim {
		return false
	}
	return n.In[0].Rank() == 2 && ir.Is[op.RoPETable](n.In[1].Def)
}

// rotateCodes is a quantized RoPE whose tables cover whole heads.
var rotateCodes = decompose.One(func(b *decompose.Builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.RoPE)
	if !is || !n.Out[0].Static() || n.Out[0].Rank() != 2 || n.In[0].Quant == nil || n.Out[0].Quant == nil || o.Interleaved || 2*n.In[1].Dim(-1).Size != o.HeadDim {
		return nil
	}
	x, cos, sin, out := n.In[0], n.In[1], n.In[2], n.Out[0]
	rows, width, half := x.Dim(0).Size, x.Dim(1).Size, o.HeadDim/2
	// A product with a table is no larger than the operand or, where the table has a gain, the result.
	_, most := out.DType.Range()
	products := &ir.Value{Type: ir.Type{DType: out.DType, Quant: ir.PerTensor(float32(2*max(reach(x), reach(out))/most), int32(most+1)/2)}}
	rotate := func(x *ir.Value, first int) []*ir.Value {
		low, high := b.Slice(x, -1, first, first+half), b.Slice(x, -1, first+half, first+2*half)
		times := func(x, table *ir.Value) *ir.Value { return b.Encode(b.Mul(x, table), products) }
		return []*ir.Value{b.Encode(b.Sub(times(low, cos), times(high, sin)), out), b.Encode(b.Add(times(low, sin), times(high, cos)), out)}
	}
	if rows < manyRows {
		cos, sin = b.Reshape(cos, rows, 1, half), b.Reshape(sin, rows, 1, half)
		return b.Reshape(b.Concat(2, rotate(b.Reshape(x, rows, -1, o.HeadDim), 0)...), rows, width)
	}
	var halves []*ir.Value
	for first := 0; first < width; first += o.HeadDim {
		halves = append(halves, rotate(x, first)...)
	}
	return b.Concat(1, halves...)
})

// normalizesHeads reports whether n is a quantized RMS norm of each head of a matrix of many rows.
func normalizesHeads(n *ir.Node) bool {
	o, is := n.Op.(op.RMSNorm)
	if !is || (o.Axis != -1 && o.Axis != 2) || (n.Operand(1) != nil && n.In[1].Rank() != 1) {
		return false
	}
	x := n.In[0]
	return x.Quant != nil && x.Static() && x.Rank() == 3 && x.Dim(0).Size >= manyRows && x.Dim(2).Size%blockColumns == 0 &&
		ir.Is[op.Reshape](x.Def) && x.Def.In[0].Rank() == 2 && x.Def.In[0].Dim(0) == x.Dim(0)
}

// normalizeByHead works on the matrix. Qualcomm's compiler drops the Reshapes that then cancel.
var normalizeByHead = decompose.One(func(b *decompose.Builder, n *ir.Node) *ir.Value {
	if !normalizesHeads(n) {
		return nil
	}
	sizes, norm := decompose.Sizes(n.In[0]), op.RMSNorm{Axis: -1, Eps: n.Op.(op.RMSNorm).Eps}
	x, heads := b.Reshape(n.In[0], sizes[0], -1), make([]*ir.Value, sizes[1])
	for i := range heads {
		heads[i] = b.Encode(b.Emit(norm, b.Slice(x, 1, i*sizes[2], (i+1)*sizes[2]), n.Operand(1)), n.Out[0])
	}
	return b.Reshape(b.Concat(1, heads...), sizes...)
})

// reach is the largest magnitude that a quantized value can hold.
func reach(v *ir.Value) float64 {
	scale, zero, _ := v.Quant.Scalar()
	least, most := v.DType.Range()
	return float64(scale) * math.Max(most-float64(zero), float64(zero)-least)
}
