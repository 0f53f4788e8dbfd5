package capability

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func isConversion(n *ir.ONNXNode) bool { return n.Op == "QuantizeLinear" || n.Op == "DequantizeLinear" }

// unit returns n over the quantized values that the conversions around it stand for, and those
// conversions. A clamp before a QuantizeLinear belongs to the unit.
func (g *sourceGraph) unit(n *ir.ONNXNode) (unit *ir.ONNXNode, members []*ir.ONNXNode) {
	x := *n
	x.In, x.Out = slices.Clone(n.In), slices.Clone(n.Out)
	for i, v := range n.In {
		if dq := g.madeBy(v, "DequantizeLinear"); dq != nil {
			if coded, parts := g.encoded(dq, dq.In[0]); coded != nil {
				x.In[i], members = coded, append(members, parts...)
			}
		}
	}
	for i, v := range n.Out {
		var parts []*ir.ONNXNode
		if clamp := g.onlyReader(v, "Relu", "Clip"); clamp != nil && members != nil && g.onlyUser(clamp, "QuantizeLinear") != nil {
			v, parts = clamp.Out[0], append(parts, clamp)
		}
		if q := g.onlyReader(v, "QuantizeLinear"); q != nil && q.In[0] == v {
			if coded, _ := g.encoded(g.lastOfPairs(q), q.Out[0]); coded != nil {
				x.Out[i], members = coded, append(append(members, parts...), q)
			}
		}
	}
	return &x, members
}

// lastOfPairs returns the QuantizeLinear whose encoding q gets. The runtime merges two round trips in a
// row through one type into one, and the node before them then writes the narrower range.
func (g *sourceGraph) lastOfPairs(q *ir.ONNXNode) *ir.ONNXNode {
	next := g.onlyUser(g.onlyUser(q, "DequantizeLinear"), "QuantizeLinear")
	if g.onlyUser(next, "DequantizeLinear") != nil && next.Out[0].DType == q.Out[0].DType {
		return next
	}
	return q
}

// encoded returns a conversion's integers as a quantized value, if its parameters are constants,
// and the nodes that this takes.
func (g *sourceGraph) encoded(conversion *ir.ONNXNode, codes *ir.Value) (*ir.Value, []*ir.ONNXNode) {
	s, parts := subject{ONNXNode: conversion}, []*ir.ONNXNode{conversion}
	scale, zero := s.operand(1), s.operand(2)
	if scale == nil || !codes.DType.IsInteger() || (zero != nil && !zero.IsConst()) {
		return nil, nil
	}
	q := &ir.Quant{Block: conversion.Int("block_size", 0)}
	q.Axis, _ = ir.Axis(conversion.Int("axis", 1), codes.Rank())
	if inner := g.madeBy(scale, "DequantizeLinear"); inner != nil && len(inner.In) > 1 && inner.In[0].IsConst() {
		q.Steps, scale, parts = inner.In[0].Const, inner.In[1], append(parts, inner)
	}
	if !scale.IsConst() {
		return nil, nil
	}
	if q.Scale = parameter(scale, ir.F32); zero != nil {
		q.Zero = parameter(zero, ir.I32)
	}
	v := &ir.Value{Type: codes.Type, Name: codes.Name, Const: codes.Const}
	v.Quant, g.inner[v] = q, !g.isOuter(codes)
	if from := g.madeBy(codes, "QuantizeLinear"); from != nil {
		g.rounded[v] = g.maker[from.In[0]] == nil && !from.In[0].IsConst()
	}
	return v, parts
}

// parameter gives a scale or a zero point the type that ir.Quant wants; one of one element is a scalar.
func parameter(v *ir.Value, d ir.DType) *ir.Constant {
	t := v.WithDType(d)
	if v.Elements() == 1 {
		t.Shape = nil
	}
	return v.Converted(t).Const
}

// fusions each return the node that the provider makes of a pattern that starts at n, and the
// pattern's other nodes; or nil.
var fusions = []func(g *sourceGraph, n *ir.ONNXNode) (*ir.ONNXNode, []*ir.ONNXNode){erfGelu, windows, dynamicProduct}

// other returns the operand of a binary node that is not v.
func other(n *ir.ONNXNode, v *ir.Value) *ir.Value {
	switch {
	case n == nil || len(n.In) != 2:
		return nil
	case n.In[0] == v:
		return n.In[1]
	}
	return n.In[0]
}

func near(v *ir.Value, want float64) bool {
	x, ok := v.Float()
	return ok && math.Abs(x-want) < 2e-3
}

// erfGelu finds x * (1 + Erf(x / sqrt 2)) * c, in any order. The provider never looks at c, which
// the fused node carries as its attribute "factor".
func erfGelu(g *sourceGraph, erf *ir.ONNXNode) (*ir.ONNXNode, []*ir.ONNXNode) {
	if erf.Op != "Erf" || len(erf.In) != 1 {
		return nil, nil
	}
	inner, add := g.madeBy(erf.In[0], "Div", "Mul"), g.onlyUser(erf, "Add")
	first := g.onlyUser(add, "Mul")
	if inner == nil || first == nil || !near(other(add, erf.Out[0]), 1) {
		return nil, nil
	}
	x := inner.In[0]
	if !near(other(inner, x), map[string]float64{"Div": math.Sqrt2, "Mul": 1 / math.Sqrt2}[inner.Op]) {
		return nil, nil
	}
	factors := []*ir.Value{other(first, add.Out[0])}
	if scaled := g.madeBy(factors[0], "Mul"); scaled != nil && factors[0] != x {
		factors = scaled.In
	} else {
		factors = append(factors, other(g.onlyUser(first, "Mul"), first.Out[0]))
	}
	factor, constant := other(&ir.ONNXNode{In: factors}, x).Float()
	if !constant || !slices.Contains(factors, x) {
		return nil, nil
	}
	return &ir.ONNXNode{Op: "Gelu", In: erf.In, Out: erf.Out, Attrs: map[string]ir.Attr{"factor": ir.FloatAttr(float32(factor))}}, nil
}

// The orders in which exporters spell SpaceToDepth and DepthToSpace.
var blockOrders = [][]int{{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}, {0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}}

// windows finds a Transpose of rank 6 between two Reshapes, which the provider takes if the first
// axis has length 1 and stays, or if the three move blocks of an image.
func windows(g *sourceGraph, split *ir.ONNXNode) (*ir.ONNXNode, []*ir.ONNXNode) {
	if split.Op != "Reshape" {
		return nil, nil
	}
	transpose := g.onlyUser(split, "Transpose")
	merge := g.onlyUser(transpose, "Reshape")
	if merge == nil || split.In[0] == nil || split.Out[0].Rank() != 6 || !split.Out[0].Static() {
		return nil, nil
	}
	perm := transpose.Attrs["perm"].Ints
	blocks := slices.IndexFunc(blockOrders, func(order []int) bool { return slices.Equal(order, perm) })
	image := blocks >= 0 && split.In[0].Rank() == 4 && merge.Out[0].Rank() == 4
	if !image && (len(perm) != 6 || perm[0] != 0 || split.Out[0].Dim(0).Size != 1 || blocks == 0) {
		return nil, nil
	}
	return &ir.ONNXNode{Op: "Transpose", In: split.In[:1], Out: merge.Out, Attrs: map[string]ir.Attr{"windows": ir.IntAttr(1)}}, []*ir.ONNXNode{transpose, merge}
}

// dynamicProduct finds a DynamicQuantizeLinear that feeds integer products with constant weights,
// which the provider runs in floating point.
func dynamicProduct(g *sourceGraph, n *ir.ONNXNode) (*ir.ONNXNode, []*ir.ONNXNode) {
	if n.Op != "DynamicQuantizeLinear" || len(n.In) == 0 || len(n.Out) == 0 || g.users[n.Out[0]] == nil {
		return nil, nil
	}
	products := g.users[n.Out[0]]
	for _, p := range products {
		if g.onlyUser(g.onlyUser(p, "Cast"), "Mul") == nil || (p.Op != "MatMulInteger" && p.Op != "ConvInteger") || len(p.In) < 2 || !p.In[1].IsConst() {
			return nil, nil
		}
	}
	return &ir.ONNXNode{Op: "Mul", In: n.In, Out: n.In}, products
}

// squaresForNorm holds for the square in a spelled-out RMS or L2 norm. The runtime fuses the one in
// a LayerNorm, which subtracts the mean first.
func squaresForNorm(s *subject) bool {
	g := s.source
	if g == nil || len(s.In) != 2 || (s.Op == "Mul" && s.In[0] != s.In[1]) || (s.Op == "Pow" && !near(s.In[1], 2)) {
		return false
	}
	if centred := g.madeBy(s.In[0], "Sub"); centred != nil && s.Op == "Pow" && g.madeBy(other(centred, centred.In[0]), "ReduceMean") != nil {
		return false
	}
	sum := g.onlyUser(s.ONNXNode, "ReduceMean", "ReduceSum")
	return g.onlyUser(sum, "Sqrt", "Pow") != nil || g.onlyUser(g.onlyUser(sum, "Add", "Max", "Clip"), "Sqrt", "Pow") != nil
}
