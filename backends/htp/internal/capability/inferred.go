package capability

import (
	"slices"

	"github.com/seam/seam/ir"
)

// openShapes holds the values of which the runtime knows the rank alone, though Seam's importer knows
// more. The provider goes by what the runtime infers, and that ends where a rank is lost.
type openShapes map[*ir.Value]bool

// shapeOperand gives the operand whose sizes settle the rank of an op's result.
var shapeOperand = map[string]int{"Reshape": 1, "Expand": 1, "ConstantOfShape": 0, "GatherND": 1}

// asInferred returns a result of a node that the runtime does not fold, as the runtime knows it.
func (open openShapes) asInferred(n *ir.ONNXNode, v *ir.Value) *ir.Value {
	decisive := n.In
	switch n.Op {
	case "Reshape":
		decisive = n.In[min(1, len(n.In)):]
	case "ScatterND", "ScatterElements":
		decisive = n.In[:min(1, len(n.In))]
	case "Size", "Range":
		decisive = nil
	}
	lost := slices.ContainsFunc(decisive, func(x *ir.Value) bool { return x != nil && x.Unranked })
	sizeless := slices.ContainsFunc(decisive, func(x *ir.Value) bool { return open[x] })
	at, shaped := shapeOperand[n.Op]
	switch {
	case v.Unranked:
		return v
	case lost && n.Op != "Shape" && n.Op != "NonZero", shaped && at < len(n.In) && open[n.In[at]]:
		return &ir.Value{Type: v.WithoutShape(), Name: v.Name}
	case v.Rank() > 0 && (lost || (sizeless && n.Op != "Shape")):
		known := &ir.Value{Type: v.WithShape(slices.Repeat(ir.Shape{ir.Unknown}, v.Rank())), Name: v.Name}
		open[known] = true
		return known
	case v.IsConst() && n.Op != "DequantizeLinear": // the importer follows sizes through Shape, and the runtime does not
		return &ir.Value{Type: v.Type, Name: v.Name}
	}
	return v
}
