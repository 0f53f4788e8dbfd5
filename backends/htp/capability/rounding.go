package capability

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

var roundingHazard = Verdict{
	Supported: true, Rule: "quantize.input-rounding",
	Hazard: "the HTP may round an input that lies near a tie one step off, and the node that reads it magnifies an 8-bit step",
	Remedy: "give the model this input as integers, or quantize it to 16 bits",
}

// markInputRounding finds the conversions of a model's inputs to 8 bits whose last step matters. Such
// a conversion is cheap on the CPU, and the nodes after it can still be offloaded.
func markInputRounding(g *ir.Graph, found map[*ir.Node]Verdict) {
	for _, n := range g.Nodes {
		for _, v := range n.In {
			if conversion := roundedInput(v); conversion != nil && magnifies(n) {
				found[conversion] = roundingHazard
			}
		}
	}
}

// roundedInput returns the node that quantizes an input to 8 bits, if v holds that node's numbers.
func roundedInput(v *ir.Value) *ir.Node {
	for ; v != nil && v.Def != nil && (v.Def.Op == op.Convert{} || decompose.Moves(v.Def.Op)); v = v.Def.In[0] {
		from := v.Def.In[0]
		for from.Def != nil && op.KeepsBytes(from.Def.Op) {
			from = from.Def.In[0]
		}
		if v.Quant != nil && v.DType.Bits() == 8 && from.Quant == nil && from.Def == nil && !from.IsConst() {
			return v.Def
		}
	}
	return nil
}

// magnifies holds unless an op is known to pass on a small change of its operands as a small one.
func magnifies(n *ir.Node) bool {
	switch o := n.Op.(type) {
	case op.Unary:
		_, _, clamps := decompose.Clamp(o)
		return !clamps && o != op.Abs && o != op.Neg && o.Fn != op.FnLeakyRelu
	case op.Binary:
		scales := o == op.Div && n.In[1].IsConst()
		return !scales && !slices.Contains([]op.Binary{op.Add, op.Sub, op.Mul, op.Max, op.Min, op.PRelu}, o)
	case op.Reduce:
		return o.Fn == op.ReduceProd
	case op.Convert, op.Conv, op.ConvTranspose, op.Linear, op.MatMul, op.MaxPool, op.AveragePool, op.Resize, op.Pad, op.Where,
		op.BatchNorm, op.GatherElements, op.GatherND, op.ScatterElements, op.ScatterND:
		return false
	}
	return !decompose.Moves(n.Op)
}

// roundedAsWritten holds for a value that the file quantizes from one of its inputs.
func roundedAsWritten(s *subject, v *ir.Value) []string {
	return yes(s.source != nil && s.source.rounded[v])
}
