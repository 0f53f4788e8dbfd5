package capability

import (
	"slices"
	"strings"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
)

// AsIs checks the nodes of a file as ONNX Runtime's QNN provider meets them: after the runtime has
// folded constants and dropped what does nothing, and with the provider's QDQ units and fusions.
// It returns one verdict for each node. outputs are the graph's.
func (ch *Checker) AsIs(nodes []*ir.ONNXNode, outputs []*ir.Value) []Verdict {
	if !ch.target.HasHTP() {
		return slices.Repeat([]Verdict{noHTP}, len(nodes))
	}
	g := newSourceGraph(nodes, outputs)
	found := make(map[*ir.ONNXNode]Verdict, len(nodes))
	for _, n := range g.nodes {
		if _, settled := found[n]; settled || n == nil || isConversion(n) {
			continue
		}
		v, members := ch.group(g, n)
		found[n] = v
		if v.Supported {
			v = accepted // a hazard is reported once, on the node that it is about
		}
		for _, member := range members {
			if old, seen := found[member]; !seen || old.Supported {
				found[member] = v
			}
		}
	}
	verdicts := make([]Verdict, len(nodes))
	for i, n := range g.nodes {
		v, settled := found[n]
		switch {
		case n == nil:
			v = Verdict{Supported: true, Folded: true}
		case !settled:
			v = ch.conversion(g, n, found)
		}
		verdicts[i] = v
	}
	for i, twin := range g.kept {
		verdicts[i] = verdicts[twin]
		verdicts[i].MergedInto = nodes[twin]
	}
	return verdicts
}

// conversion checks a QuantizeLinear or DequantizeLinear that is in no unit.
func (ch *Checker) conversion(g *sourceGraph, n *ir.ONNXNode, found map[*ir.ONNXNode]Verdict) Verdict {
	s := &subject{ONNXNode: n, source: g}
	// Having tried the integers as plain ones, the provider cannot take them as quantized too.
	if maker := found[g.maker[s.operand(0)]]; n.Op == "DequantizeLinear" && maker.Rule == ruleType {
		maker.Reason = "it follows a node that is refused, because " + maker.Reason
		return maker
	}
	return ch.asWritten(s)
}

// group checks n together with the other nodes that the provider fuses it with, and returns those.
func (ch *Checker) group(g *sourceGraph, n *ir.ONNXNode) (Verdict, []*ir.ONNXNode) {
	for _, fusion := range fusions {
		if fused, members := fusion(g, n); fused != nil {
			return ch.asWritten(&subject{ONNXNode: fused, source: g}), members
		}
	}
	unit, members := g.unit(n)
	s := &subject{ONNXNode: unit, source: g, written: n}
	if v := ch.asWritten(s); s.class.quantized() || members == nil {
		return v, members
	}
	return ch.asWritten(&subject{ONNXNode: n, source: g}), nil
}

func (ch *Checker) asWritten(s *subject) Verdict {
	if s.Domain != "" && (s.Domain != export.Microsoft || !slices.Contains(contributed, s.Op)) {
		return noBuilder(s.Domain + "." + s.Op)
	}
	if ch.table.rows[s.Op] == nil || len(s.values()) == 0 {
		return noBuilder(s.Op)
	}
	if v := staticShapes(s.values()); !v.Supported {
		return v
	}
	return ch.unit(s)
}

// contributed lists the ops of ONNX Runtime's own domain that the table's rows speak of.
var contributed = strings.Fields("Gelu QuickGelu FusedMatMul MatMulNBits QuantizeLinear DequantizeLinear GridSample")
