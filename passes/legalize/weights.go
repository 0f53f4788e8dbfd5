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
	if _, lookUp := n.Op.(op.Gather); lookUp || (!slices.ContainsFunc(n.In, isFloat) && !isFloat(n.Out[0])) {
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

// integerBias gives a quantized product the one kind of bias that the HTP reads rightly.
func integerBias(b *compose.Builder, n *ir.Node) *ir.Value {
	switch n.Op.(type) {
	case op.Linear, op.Conv:
	default:
		return nil
	}
	weight, bias := n.In[1], n.Operand(2)
	step, _, quantized := n.In[0].Quant.Scalar()
	if !quantized || n.Out[0].Quant == nil || weight.Quant == nil || weight.Quant.Block > 0 || weight.Quant.Axis != 0 || !bias.IsConst() ||
		(bias.DType == ir.I32 && bias.Quant.Scale.Type.Equal(weight.Quant.Scale.Type)) {
		return nil
	}
	t := bias.WithDType(ir.I32)
	t.Quant = &ir.Quant{Scale: ir.Derive(weight.Quant.Scale.Type, func(in []*ir.Tensor) (*ir.Tensor, error) {
		scales := in[0].Clone()
		for i := range scales.Len() {
			ir.View[float32](scales)[i] *= step
		}
		return scales, nil
	}, weight.Quant.Scale)}
	return b.Emit(n.Op, n.In[0], weight, ir.ConstValue(bias.Name, ir.Derive(t, func(in []*ir.Tensor) (*ir.Tensor, error) {
		plain, err := in[0].Plain()
		if err != nil {
			return nil, err
		}
		return ir.Quantize(plain, ir.I32, t.Quant)
	}, bias.Const)))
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
