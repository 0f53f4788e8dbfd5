package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// encodeConstant makes a dequantized weight a constant of a quantized type.
func encodeConstant(b *rewrite.Builder, n *ir.Node) *ir.Value {
	o, ok := n.Op.(op.DequantizeLinear)
	if !ok || !n.In[0].IsConst() || !isSingleOrHalf(o.To) {
		return nil
	}
	q := encodingOf(n.In[0].Type, n.In[1], n.Operand(2), o.Axis, o.Block)
	if q == nil {
		return nil
	}
	if o.To != ir.F32 {
		return b.Emit(op.Cast{To: o.To}, encoded(n.In[0], q))
	}
	return encoded(n.In[0], q)
}

// transposeEncoded keeps folding from expanding a quantized matrix that is transposed.
func transposeEncoded(_ *rewrite.Builder, n *ir.Node) *ir.Value {
	o, ok := n.Op.(op.Transpose)
	if w := n.Operand(0); ok && w.IsConst() && w.Quant != nil && w.Quant.Steps == nil && slices.Equal(o.Order(w.Rank()), []int{1, 0}) {
		return ir.ConstValue(w.Name, transposed(w.Const))
	}
	return nil
}

// widenAroundWeight computes in F32 a product or a look-up whose quantized weight is cast to
// half precision, so that the weight is never expanded.
func widenAroundWeight(b *rewrite.Builder, n *ir.Node) *ir.Value {
	var slot int
	switch n.Op.(type) {
	case op.MatMul, op.Linear:
		slot = 1
	case op.Gather:
	default:
		return nil
	}
	half := op.Cast{To: n.Out[0].DType}
	stored := operandsOf(n.In[slot], half)
	if stored == nil || !stored[0].IsConst() || stored[0].Quant == nil || !isSingleOrHalf(half.To) {
		return nil
	}
	in := slices.Clone(n.In)
	for i, v := range in {
		if i == slot {
			in[i] = stored[0]
		} else if v != nil && v.DType.IsFloat() {
			in[i] = b.Emit(op.Cast{To: ir.F32}, v)
		}
	}
	return b.Emit(half, b.Emit(n.Op, in...))
}

// blockPacker returns a rule that moves a weight in blocks, under a Linear on floats, into the
// layout that the block kernels read. The numbers stay the same.
func blockPacker() func(*rewrite.Builder, *ir.Node) *ir.Value {
	packed := map[*ir.Constant]*ir.Constant{}
	return func(b *rewrite.Builder, n *ir.Node) *ir.Value {
		w := n.Operand(1)
		if _, ok := n.Op.(op.Linear); !ok || n.In[0].Quant != nil || !w.IsConst() || w.Quant == nil {
			return nil
		}
		if packed[w.Const] == nil {
			packed[w.Const] = inBlocks(w.Const)
		}
		if packed[w.Const] == nil {
			return nil
		}
		return b.Emit(n.Op, n.In[0], ir.ConstValue(w.Name, packed[w.Const]), n.Operand(2))
	}
}

// inBlocks returns nil unless w's rows are quantized in blocks that a layout can hold.
func inBlocks(w *ir.Constant) *ir.Constant {
	q, d := w.Type.Quant, w.Type.DType
	if q.Block == 0 || q.Axis != 1 || q.Steps != nil || d.Size() != 1 || w.Type.Layout != "" {
		return nil
	}
	matrix := layout.Affine{
		Rows: w.Type.Dim(0).Size, Cols: w.Type.Dim(1).Size, Bits: d.Bits(), Group: q.Block,
		Symmetric: q.Zero == nil && !d.IsUnsigned(),
	}
	t := w.Type.Plain()
	var err error
	if t.Layout, err = matrix.Layout(); err != nil {
		return nil
	}
	least, _ := d.Range()
	lift := int32(-least) // makes codes unsigned
	return ir.Derive(t, func(in []*ir.Tensor) (*ir.Tensor, error) {
		groups := in[1].Shape[1]
		data, err := matrix.Pack(func(r int, codes []uint8, scales, zeros []float32) {
			for i, code := range in[0].Data[r*matrix.Cols:][:matrix.Cols] {
				codes[i] = code + uint8(lift)
			}
			copy(scales, ir.View[float32](in[1])[r*groups:][:groups])
			for g := range groups {
				if zeros[g] = float32(lift); in[2] != nil {
					zeros[g] += float32(ir.View[int32](in[2])[r*groups+g])
				}
			}
		})
		return &ir.Tensor{Data: data}, err
	}, w, q.Scale, q.Zero)
}
