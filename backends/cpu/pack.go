package cpu

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// floatPanels maps the layout of a float weight to the one that the GEMM reads in place.
var floatPanels = map[layout.Name]layout.Name{"": layout.F32x32, layout.F16: layout.F16x32, layout.BF16: layout.BF16x32}

// Pack gives each float weight of a matrix product the layout that its kernel reads, so that loading
// an artifact copies nothing. It reads no weight and changes no value. A constant stays one constant
// for all its readers, so it is left alone if one of them could not read the new layout.
func Pack(m *model.Model) error {
	var operands []**ir.Value
	multiplied, pinned := map[*ir.Constant]bool{}, map[*ir.Constant]bool{}
	visit := func(g *ir.Graph) {
		for _, out := range g.Outputs {
			pinned[out.Value.Const] = true
		}
		for _, n := range g.Nodes {
			for i, v := range n.In {
				switch {
				case v == nil || v.Const == nil:
				case i == 1 && isProduct(n.Op):
					multiplied[v.Const] = true
					operands = append(operands, &n.In[i])
				case i == 0 && gathersRows(n):
					operands = append(operands, &n.In[i])
				default:
					pinned[v.Const] = true
				}
			}
		}
	}
	for _, e := range m.Entries {
		e.Graph.Walk(visit)
	}
	packed := map[*ir.Constant]*ir.Value{}
	for _, operand := range operands {
		v := *operand
		to, isFloat := floatPanels[v.Layout]
		if !isFloat || v.DType != ir.F32 || v.Rank() != 2 || v.Elements() == 0 || !multiplied[v.Const] || pinned[v.Const] {
			continue
		}
		if packed[v.Const] == nil {
			packed[v.Const] = ir.ConstValue(v.Name, inPanels(v.Const, to))
		}
		*operand = packed[v.Const]
	}
	return nil
}

func isProduct(o ir.Op) bool {
	switch o.(type) {
	case op.Linear, op.RoutedLinear:
		return true
	}
	return false
}

func gathersRows(n *ir.Node) bool {
	gather, ok := n.Op.(op.Gather)
	return ok && gather.ReadsRows(0)
}

func inPanels(c *ir.Constant, to layout.Name) *ir.Constant {
	t := c.Type
	t.Layout = to
	return ir.Derive(t, func(in []*ir.Tensor) (*ir.Tensor, error) {
		data, err := layout.Interleave(to, in[0].Data, in[0].Shape[0], in[0].Shape[1])
		return &ir.Tensor{Data: data}, err
	}, c)
}
