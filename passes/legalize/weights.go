package legalize

import (
	"slices"

	"github.com/seam/seam/internal/compose"
	"github.com/seam/seam/internal/spell"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// weights remembers re-encoded constants, so that the entries of a model go on sharing them.
type weights map[*ir.Constant]*ir.Value

func (w weights) once(v *ir.Value, t ir.Type, compute func(stored *ir.Tensor) (*ir.Tensor, error)) *ir.Value {
	if w[v.Const] == nil {
		w[v.Const] = ir.ConstValue(v.Name, ir.Derive(t, func(in []*ir.Tensor) (*ir.Tensor, error) { return compute(in[0]) }, v.Const))
	}
	return w[v.Const]
}

// reencode stores a Linear's block weights as 8-bit blocks, which hold every other type most nearly,
// or as fp16 if a row is not a whole number of blocks.
func (w weights) reencode(b *compose.Builder, n *ir.Node) []*ir.Value {
	if _, linear := n.Op.(op.Linear); !linear {
		return nil
	}
	weight := n.In[1]
	if _, blocked := layout.FormatOf(weight.Layout); !blocked || weight.Quant != nil || spell.TakesBlocks(weight) {
		return nil
	}
	t, rows, columns := weight.Type, weight.Dim(0).Size, weight.Dim(1).Size
	if t.Layout = layout.Q8; columns%layout.BlockCols != 0 {
		t.Layout = layout.F16
	}
	return b.EmitN(1, n.Op, n.In[0], w.once(weight, t, func(stored *ir.Tensor) (*ir.Tensor, error) {
		read, err := stored.Rows()
		if err != nil {
			return nil, err
		}
		data, err := layout.Pack(t.Layout, rows, columns, read)
		return &ir.Tensor{Data: data}, err
	}), n.Operand(2))
}

// dequantize gives a node that computes in floating point its quantized constants as floats. An
// embedding table is left as it is: looking it up on the CPU costs less than its growth would.
func (w weights) dequantize(b *compose.Builder, n *ir.Node) []*ir.Value {
	isFloat := func(v *ir.Value) bool { return v != nil && v.Quant == nil && v.DType.IsFloat() }
	if _, lookUp := n.Op.(op.Gather); lookUp || !(slices.ContainsFunc(n.In, isFloat) || isFloat(n.Out[0])) {
		return nil
	}
	operands := slices.Clone(n.In)
	for i, v := range operands {
		if v.IsConst() && v.Quant != nil {
			operands[i] = w.once(v, v.Plain(), (*ir.Tensor).Plain)
		}
	}
	if slices.Equal(operands, n.In) {
		return nil
	}
	return b.EmitN(len(n.Out), n.Op, operands...)
}

func dropRounding(b *compose.Builder, n *ir.Node) *ir.Value {
	switch o := n.Op.(type) {
	case op.DynamicLinear:
		return b.Emit(o.Linear, n.In...)
	case op.DynamicConv:
		return b.Emit(o.Conv, n.In...)
	}
	return nil
}
