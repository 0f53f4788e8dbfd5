package capability

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/seam/seam/internal/spell"
	"github.com/seam/seam/ir"
)

// AsIs judges the nodes of a file as ONNX Runtime's QNN provider meets them: after the runtime has
// folded constants and dropped what does nothing, and with the provider's QDQ units and fusions.
// It returns one verdict for each node. outputs are the graph's.
func (j *Judge) AsIs(nodes []*ir.ONNXNode, outputs []*ir.Value) []Verdict {
	if !j.target.HasHTP() {
		return slices.Repeat([]Verdict{noHTP}, len(nodes))
	}
	g := newSourceGraph(nodes, outputs)
	found := make(map[*ir.ONNXNode]Verdict, len(nodes))
	for _, n := range g.nodes {
		if _, settled := found[n]; settled || n == nil || isConversion(n) {
			continue
		}
		v, members := j.group(g, n)
		found[n] = v
		if v.Supported {
			v = taken // a hazard is reported once, on the node that it is about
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
			v = j.conversion(g, n, found)
		}
		verdicts[i] = v
	}
	return verdicts
}

// conversion judges a QuantizeLinear or DequantizeLinear that is in no unit.
func (j *Judge) conversion(g *sourceGraph, n *ir.ONNXNode, found map[*ir.ONNXNode]Verdict) Verdict {
	s := &subject{ONNXNode: n, source: g}
	// Having tried the integers as plain ones, the provider cannot take them as quantized too.
	if maker := found[g.maker[s.operand(0)]]; n.Op == "DequantizeLinear" && maker.Rule == ruleType {
		maker.Reason = "it follows a node that is refused, because " + maker.Reason
		return maker
	}
	return j.asWritten(s)
}

// group judges n together with the other nodes that the provider fuses it with, and returns those.
func (j *Judge) group(g *sourceGraph, n *ir.ONNXNode) (Verdict, []*ir.ONNXNode) {
	for _, fusion := range fusions {
		if fused, members := fusion(g, n); fused != nil {
			return j.asWritten(&subject{ONNXNode: fused, source: g}), members
		}
	}
	unit, members := g.unit(n)
	s := &subject{ONNXNode: unit, source: g}
	if v := j.asWritten(s); s.class.quantized() || members == nil {
		return v, members
	}
	return j.asWritten(&subject{ONNXNode: n, source: g}), nil
}

func (j *Judge) asWritten(s *subject) Verdict {
	if s.Domain != "" && (s.Domain != spell.Microsoft || !slices.Contains(contributed, s.Op)) {
		return noBuilder(s.Domain + "." + s.Op)
	}
	if j.table.rows[s.Op] == nil || len(s.values()) == 0 {
		return noBuilder(s.Op)
	}
	if v := staticShapes(s.values()); !v.Supported {
		return v
	}
	return j.unit(s)
}

// contributed lists the ops of ONNX Runtime's own domain that the table's rows speak of.
var contributed = strings.Fields("Gelu QuickGelu FusedMatMul MatMulNBits QuantizeLinear DequantizeLinear GridSample")

// sourceGraph is a file's graph once the runtime has folded it.
type sourceGraph struct {
	nodes []*ir.ONNXNode // nil where the file's node is gone
	maker map[*ir.Value]*ir.ONNXNode
	users map[*ir.Value][]*ir.ONNXNode // a nil entry is a use as an output of the graph
	inner map[*ir.Value]bool           // quantized values that stand for ones inside the graph
}

func newSourceGraph(nodes []*ir.ONNXNode, outputs []*ir.Value) *sourceGraph {
	g := &sourceGraph{
		nodes: make([]*ir.ONNXNode, len(nodes)), maker: make(map[*ir.Value]*ir.ONNXNode, len(nodes)),
		users: make(map[*ir.Value][]*ir.ONNXNode, len(nodes)), inner: map[*ir.Value]bool{},
	}
	for _, v := range outputs {
		g.users[v] = append(g.users[v], nil)
	}
	stands := map[*ir.Value]*ir.Value{}
	for i, written := range nodes {
		n := *written
		n.In = slices.Clone(n.In)
		for k, v := range n.In {
			n.In[k] = cmp.Or(stands[v], v)
		}
		switch {
		case folds(&n):
			for _, v := range n.Out {
				if v != nil && !v.IsConst() {
					stands[v] = ir.ConstValue(v.Name, ir.LazyConstant(v.Type, unread))
				}
			}
		case doesNothing(&n) && g.users[n.Out[0]] == nil:
			stands[n.Out[0]] = n.In[0]
		default:
			g.add(i, &n)
		}
	}
	return g
}

func unread() ([]byte, error) { return nil, errors.New("the runtime computes this constant") }

func (g *sourceGraph) add(i int, n *ir.ONNXNode) {
	g.nodes[i] = n
	for _, v := range n.In {
		if v != nil {
			g.users[v] = append(g.users[v], n)
		}
	}
	for _, v := range n.Out {
		if v != nil {
			g.maker[v] = n
		}
	}
}

// folds reports whether the runtime computes n when it loads the file.
func folds(n *ir.ONNXNode) bool {
	switch {
	case n.Op == "Shape":
		return len(n.In) == 1 && n.In[0] != nil && n.In[0].Static()
	case strings.HasPrefix(n.Op, "Random"), slices.Contains([]string{"DequantizeLinear", "Bernoulli", "Multinomial", "If", "Loop", "Scan"}, n.Op):
		return false
	}
	return !slices.ContainsFunc(n.In, func(v *ir.Value) bool { return v != nil && !v.IsConst() })
}

func doesNothing(n *ir.ONNXNode) bool {
	if len(n.In) == 0 || n.In[0] == nil || present(n.Out) != 1 || n.Out[0] == nil {
		return false
	}
	return n.Op == "Identity" || n.Op == "Dropout" || ((n.Op == "Cast" || n.Op == "Expand") && n.In[0].Equal(n.Out[0].Type))
}

// isOuter reports whether v is an input or an output of the graph.
func (g *sourceGraph) isOuter(v *ir.Value) bool {
	return !v.IsConst() && !g.inner[v] && (g.maker[v] == nil || slices.Contains(g.users[v], nil))
}

// madeBy returns the node that makes v, if it is one of the ops.
func (g *sourceGraph) madeBy(v *ir.Value, ops ...string) *ir.ONNXNode {
	if n := g.maker[v]; n != nil && slices.Contains(ops, n.Op) && len(n.In) > 0 && n.In[0] != nil {
		return n
	}
	return nil
}

// onlyUser returns the one node that reads n's first result, if it is one of the ops. n may be nil.
func (g *sourceGraph) onlyUser(n *ir.ONNXNode, ops ...string) *ir.ONNXNode {
	if n == nil || len(n.Out) == 0 {
		return nil
	}
	return g.onlyReader(n.Out[0], ops...)
}

func (g *sourceGraph) onlyReader(v *ir.Value, ops ...string) *ir.ONNXNode {
	if users := g.users[v]; len(users) == 1 && users[0] != nil && slices.Contains(ops, users[0].Op) && present(users[0].Out) > 0 {
		return users[0]
	}
	return nil
}
