package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// editReals finds a node that moves, pads, joins or clamps the integers that a QuantizeLinear made,
// as files with QLinearConv do between their layers. It does the same to the numbers that they stand
// for, and quantizes those again, so that the node can compute on quantized types. No code changes.
func editReals(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	count := editedOperands(n)
	maker := commonQuantizer(n.In[:count])
	if maker == nil {
		return nil
	}
	t, _ := activationType(maker)
	withParameters := func(o ir.Op, x *ir.Value) *ir.Value { return b.Emit(o, append([]*ir.Value{x}, maker.In[1:]...)...) }
	operands := slices.Clone(n.In)
	if o, pads := n.Op.(op.Pad); pads && o.Mode == op.PadConstant {
		code, known := n.Operand(2).Float()
		if !known && n.Operand(2) != nil {
			return nil
		}
		scale, zero, _ := t.Quant.Scalar()
		operands = []*ir.Value{n.In[0], n.In[1], ir.Const(ir.Scalar((float32(code) - float32(zero)) * scale)), n.Operand(3)}
	}
	b.Fold = false
	for i, v := range n.In[:count] {
		operands[i] = withParameters(op.DequantizeLinear{To: ir.F32}, v)
	}
	results := slices.Clone(b.EmitN(len(n.Out), n.Op, operands...))
	for i, v := range results {
		results[i] = withParameters(op.QuantizeLinear{To: t.DType}, v)
	}
	return results
}

// editedOperands returns how many of n's first operands are the data that it edits, or 0 for another op.
func editedOperands(n *ir.Node) int {
	switch n.Op.(type) {
	case op.Pad, op.Split:
		return 1
	case op.Concat:
		return len(n.In)
	}
	if selects(n) {
		return 1
	}
	if n.Op == op.Max || n.Op == op.Min {
		return len(n.In)
	}
	return 0
}

// commonQuantizer returns a QuantizeLinear, if such nodes of one encoding make all the values that are
// not constants.
func commonQuantizer(values []*ir.Value) (first *ir.Node) {
	var common ir.Type
	for _, v := range values {
		if v.IsConst() {
			continue
		}
		_, quantizes := ir.DefinedBy[op.QuantizeLinear](v)
		t, ok := activationType(v.Def)
		if !quantizes || !ok || (first != nil && !sameEncoding(t, common)) {
			return nil
		}
		first, common = v.Def, t
	}
	return first
}
