package capability

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
)

// sourceGraph is a file's graph once the runtime has folded constants, merged equal nodes and dropped
// those that do nothing.
type sourceGraph struct {
	nodes   []*ir.ONNXNode // nil where the file's node is gone
	kept    map[int]int    // for a node that is merged with an equal one, that one
	maker   map[*ir.Value]*ir.ONNXNode
	users   map[*ir.Value][]*ir.ONNXNode // a nil entry is a use as an output of the graph
	inner   map[*ir.Value]bool           // quantized values that stand for ones inside the graph
	rounded map[*ir.Value]bool           // quantized values that a QuantizeLinear makes of an input
}

func newSourceGraph(nodes []*ir.ONNXNode, outputs []*ir.Value) *sourceGraph {
	g := &sourceGraph{
		nodes: make([]*ir.ONNXNode, len(nodes)), maker: make(map[*ir.Value]*ir.ONNXNode, len(nodes)),
		users: make(map[*ir.Value][]*ir.ONNXNode, len(nodes)), inner: map[*ir.Value]bool{}, rounded: map[*ir.Value]bool{}, kept: map[int]int{},
	}
	for _, v := range outputs {
		g.users[v] = append(g.users[v], nil)
	}
	stands, twins, open := map[*ir.Value]*ir.Value{}, twins{}, openShapes{}
	for _, i := range runtimeOrder(nodes) {
		n := *nodes[i]
		n.In = slices.Clone(n.In)
		for k, v := range n.In {
			n.In[k] = cmp.Or(stands[v], v)
		}
		inner := !slices.ContainsFunc(n.Out, func(v *ir.Value) bool { return g.users[v] != nil })
		if folds(&n) {
			for _, v := range n.Out {
				if v != nil && !v.IsConst() {
					stands[v] = ir.ConstValue(v.Name, ir.LazyConstant(v.Type, unread))
				}
			}
			continue
		}
		if passed := passedOn(&n); inner && passed != nil {
			stands[n.Out[0]] = passed
			continue
		}
		if twin, found := twins.find(&n, g.nodes); inner && found {
			g.kept[i] = twin
			for k, v := range n.Out {
				stands[v] = g.nodes[twin].Out[k]
			}
			continue
		}
		n.Out = slices.Clone(n.Out)
		for k, v := range n.Out {
			if v != nil && inner {
				n.Out[k] = open.asInferred(&n, v)
				stands[v] = n.Out[k]
			}
		}
		twins.add(i, &n)
		g.add(i, &n)
	}
	return g
}

// runtimeOrder lists the nodes as the runtime visits them, which decides the one of several equal
// nodes that it keeps: depth first from the last, and of a node's operands the latest made first.
func runtimeOrder(nodes []*ir.ONNXNode) (order []int) {
	maker, read := make(map[*ir.Value]int, len(nodes)), make([]bool, len(nodes))
	before := make([][]int, len(nodes))
	for i, n := range nodes {
		for _, v := range n.In {
			if k, made := maker[v]; made && v != nil {
				before[i], read[k] = append(before[i], k), true
			}
		}
		slices.Sort(before[i])
		for _, v := range n.Out {
			maker[v] = i
		}
	}
	var stack []int // a node to enter, or the complement of one to leave
	for i := range nodes {
		if !read[i] {
			stack = append(stack, i)
		}
	}
	entered := make([]bool, len(nodes))
	for len(stack) > 0 {
		i := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if i < 0 {
			order = append(order, ^i)
		} else if !entered[i] {
			entered[i], stack = true, append(append(stack, ^i), before[i]...)
		}
	}
	return order
}

// twins finds the nodes that compute what an earlier one does, by their op and first operand.
type twins map[twinKey][]int

type twinKey struct {
	op    string
	first *ir.Value
}

// mostTwins bounds the nodes that one is compared with.
const mostTwins = 64

func (t twins) add(i int, n *ir.ONNXNode) {
	if len(n.In) > 0 && !isConversion(n) && !unforeseeable(n) {
		if key := (twinKey{n.Op, n.In[0]}); len(t[key]) < mostTwins {
			t[key] = append(t[key], i)
		}
	}
}

// find returns the place among nodes of one that equals n.
func (t twins) find(n *ir.ONNXNode, nodes []*ir.ONNXNode) (int, bool) {
	if len(n.In) == 0 {
		return 0, false
	}
	for _, i := range t[twinKey{n.Op, n.In[0]}] {
		if m := nodes[i]; m.Domain == n.Domain && slices.EqualFunc(m.In, n.In, sameOperand) && reflect.DeepEqual(m.Attrs, n.Attrs) &&
			slices.EqualFunc(m.Out, n.Out, func(a, b *ir.Value) bool { return (a == nil) == (b == nil) }) {
			return i, true
		}
	}
	return 0, false
}

// sharedElements bounds the constants that the runtime merges if they are equal.
const sharedElements = 8

func sameOperand(a, b *ir.Value) bool {
	if a == b || !a.IsConst() || !b.IsConst() || !a.Equal(b.Type) || a.Elements() > sharedElements {
		return a == b
	}
	x, known := a.Floats()
	y, _ := b.Floats()
	return known && slices.Equal(x, y)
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
	case n.Op == "DequantizeLinear", unforeseeable(n):
		return false
	}
	return !slices.ContainsFunc(n.In, func(v *ir.Value) bool { return v != nil && !v.IsConst() })
}

// unforeseeable holds for the ops that the runtime neither computes ahead nor merges.
func unforeseeable(n *ir.ONNXNode) bool {
	return strings.HasPrefix(n.Op, "Random") || slices.Contains([]string{"Bernoulli", "Multinomial", "If", "Loop", "Scan"}, n.Op)
}

// passedOn returns the operand that n gives back unchanged, if the runtime sees that and drops n.
func passedOn(n *ir.ONNXNode) *ir.Value {
	if len(n.In) == 0 || n.In[0] == nil || present(n.Out) != 1 || n.Out[0] == nil {
		return nil
	}
	s, x := subject{ONNXNode: n}, n.In[0]
	all := func(operand int, want float64) bool {
		values, known := s.operand(operand).Floats()
		return known && len(values) > 0 && !slices.ContainsFunc(values, func(v float64) bool { return v != want })
	}
	neutral := func(want float64) bool { return all(1, want) && n.In[1].Elements() == 1 && n.In[1].Rank() <= x.Rank() }
	var drops bool
	switch n.Op {
	case "Identity", "Dropout":
		drops = true
	case "Cast":
		drops = x.DType == n.Out[0].DType
	case "Expand":
		drops = s.operand(1).IsConst() && x.Static() && x.Equal(n.Out[0].Type)
	case "Slice":
		drops = all(1, 0) && all(2, math.MaxInt64) && (s.operand(4) == nil || all(4, 1))
	case "Add", "Sub":
		drops = neutral(0)
	case "Mul", "Div":
		drops = neutral(1)
	}
	if !drops {
		return nil
	}
	return x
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
