package capability

import (
	"github.com/seam/seam/ir"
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
	for ; v != nil && v.Def != nil && (v.Def.Op == op.Convert{} || op.Has(v.Def.Op, op.Moves)); v = v.Def.In[0] {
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
	return !op.Has(n.Op, op.PiecewiseLinear) && (n.Op != op.Div || !n.In[1].IsConst())
}

// roundedAsWritten holds for a value that the file quantizes from one of its inputs.
func roundedAsWritten(s *subject, v *ir.Value) []string {
	return yes(s.source != nil && s.source.rounded[v])
}
