package capability

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// ruleAngle warns of the nodes that turn a position or a time step into a sine or a cosine.
const ruleAngle = "precision.angle"

var angleHazard = Verdict{
	Supported: true, Rule: ruleAngle,
	Hazard: "it computes an angle from a position, and in fp16 the sine of an angle past 50 is several percent off",
	Remedy: "give the model its sines and cosines as inputs, or look them up in a constant table",
}

// angleDepth bounds the nodes between a position and its sine.
const angleDepth = 12

// Graph returns the verdicts that depend on a node's neighbours, and so override Node's.
func (ch *Checker) Graph(g *ir.Graph) map[*ir.Node]Verdict {
	found := map[*ir.Node]Verdict{}
	visited := map[*ir.Node]bool{}
	var fromPosition func(n *ir.Node, depth int) bool
	fromPosition = func(n *ir.Node, depth int) bool {
		if n == nil || depth == 0 || n.Out[0].Quant != nil {
			return false
		}
		if !visited[n] {
			visited[n] = true
			is := ir.Is[op.Cast](n) && n.In[0].DType.IsInteger()
			for _, v := range n.In {
				if v != nil && v.DType.IsFloat() && (depth == angleDepth || keepsAngle(n.Op)) {
					is = fromPosition(v.Def, depth-1) || is
				}
			}
			if is {
				found[n] = angleHazard
			}
		}
		return found[n] == angleHazard
	}
	for _, n := range g.Nodes {
		if u, is := n.Op.(op.Unary); is && (u == op.Sin || u == op.Cos) && ch.target.FP16 {
			fromPosition(n, angleDepth)
		}
	}
	markShapeArithmetic(g, found)
	markInputRounding(g, found)
	if ch.target.FP16 {
		markThresholds(g, found)
	}
	return found
}

var thresholdHazard = Verdict{
	Supported: true, Rule: "quantize.constant-ties",
	Hazard: "it compares dequantized data with a constant, and may misjudge the step nearest to it",
	Remedy: "keep the data in floating point, or compare its integers",
}

// markThresholds is no rule of the table, since rewriting the nodes before a comparison could
// change its verdict after placement.
func markThresholds(g *ir.Graph, found map[*ir.Node]Verdict) {
	for _, n := range g.Nodes {
		if op.Has(n.Op, op.Compares) && n.In[0].DType.IsFloat() &&
			(codedThreshold(n.In[0], n.In[1]) || codedThreshold(n.In[1], n.In[0])) {
			found[n] = thresholdHazard
		}
	}
}

// codedThreshold holds if x is dequantized, and the constant c has an element other than 0.
func codedThreshold(x, c *ir.Value) bool {
	if !c.IsConst() {
		return false
	}
	for x.Quant == nil && x.Def != nil && (x.Def.Op == op.Convert{} || x.Def.Op == op.Abs || op.Has(x.Def.Op, op.Moves)) {
		x = x.Def.In[0]
	}
	if x.Quant == nil {
		return false
	}
	values, small := c.Floats()
	return !small || slices.ContainsFunc(values, func(v float64) bool { return v != 0 })
}

var shapeArithmetic = Verdict{
	Rule: ruleDynamic, Reason: "it computes with a shape that is known only at run time, for nodes that the CPU runs",
	Remedy: "bind any named dimensions with ‹dim›; pad what depends on the data to a fixed size",
}

// markShapeArithmetic finds the integer nodes that read nothing but run-time shapes and constants.
// Each would be a region of its own, between the nodes whose shapes it works out.
func markShapeArithmetic(g *ir.Graph, found map[*ir.Node]Verdict) {
	ofShapes := map[*ir.Node]bool{}
	other := func(v *ir.Value) bool { return v != nil && !v.IsConst() && !ofShapes[v.Def] }
	for _, n := range g.Nodes {
		if _, is := n.Op.(op.Shape); is {
			ofShapes[n] = true
		} else if len(ofShapes) > 0 && len(n.Out) == 1 && n.Out[0].Static() && !n.Out[0].Plain().DType.IsFloat() && !slices.ContainsFunc(n.In, other) {
			ofShapes[n], found[n] = true, shapeArithmetic
		}
	}
}

func keepsAngle(o ir.Op) bool {
	switch o := o.(type) {
	case op.Binary:
		return o == op.Mul || o == op.Div || o == op.Add || o == op.Sub
	case op.Cast, op.MatMul, op.Linear:
		return true
	}
	return op.Has(o, op.Moves)
}

var angleOps = []string{"Mul", "Div", "Add", "Sub", "Cast", "MatMul", "Einsum", "Transpose", "Concat", "Reshape", "Unsqueeze", "Expand", "Slice"}

// positionAngle is Graph's search, for a Sin or Cos of the file.
func positionAngle(s *subject) bool {
	level := s.In[:1]
	for range angleDepth {
		var next []*ir.Value
		for _, v := range level {
			if s.source == nil || v == nil || !v.DType.IsFloat() {
				continue
			}
			if n := s.source.madeBy(v, angleOps...); n != nil {
				if n.Op == "Cast" && n.In[0].DType.IsInteger() {
					return true
				}
				next = append(next, n.In...)
			}
		}
		level = slices.Compact(next[:min(len(next), 64)])
	}
	return false
}
