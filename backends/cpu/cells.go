package cpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// cell is a step of an LSTM or a GRU: a Linear that gives several gates for each unit of its operand, and the
// Splits and element-wise ops that follow it. No unit depends on another after a product, so a thread takes
// its units through all that follows. A GRU that resets its state before it multiplies has a second Linear, whose
// weight and bias are constants of the body. The operands are the first Linear's three, and then the other inputs
// of the body. Only Optimize makes it.
type cell struct {
	body    *ir.Graph // whose first node is the Linear
	units   int
	weights int    // of all its products
	form    string // equal in cells that compute the same
}

const (
	mostGates     = 4
	mostCellNodes = 32
)

func (*cell) Name() string { return "cell" }

func (c *cell) MACs(n *ir.Node) int64 { return int64(n.In[0].Elements()/c.units) * int64(c.weights) }

func (c *cell) Infer(in []*ir.Value) (types []ir.Type, err error) {
	values := map[*ir.Value]*ir.Value{}
	for i, v := range c.body.Inputs {
		values[v] = in[i]
	}
	for _, n := range c.body.Nodes {
		operands := make([]*ir.Value, len(n.In))
		for i, v := range n.In {
			operands[i] = cmp.Or(values[v], v)
		}
		results, err := n.Op.Infer(operands)
		if err != nil {
			return nil, err
		}
		for i, t := range results {
			values[n.Out[i]] = &ir.Value{Type: t}
		}
	}
	for _, out := range c.body.Outputs {
		types = append(types, values[out.Value].Type)
	}
	return types, nil
}

func (c *cell) Eval(out, in []*ir.Tensor) error {
	results, err := ir.Interpreter{}.Run(context.Background(), c.body, in)
	for i, t := range results {
		copy(out[i].Data, t.Data)
	}
	return err
}

// cellFinder gathers the nodes of cells.
type cellFinder struct {
	users    map[*ir.Value][]*ir.Node
	position map[*ir.Node]int
	absorbed rewrite.Patch
	noBias   map[int]*ir.Value // by length
}

// fuseCells puts each cell in the place of its Linear.
func fuseCells(g *ir.Graph) {
	f := cellFinder{users: g.Users(), position: map[*ir.Node]int{}, absorbed: rewrite.Patch{}, noBias: map[int]*ir.Value{}}
	for i, n := range g.Nodes {
		f.position[n] = i
	}
	for _, n := range g.Nodes {
		if units := unitsOf(n); units > 0 && gatesOf(n.Out[0], units) > 1 {
			members := f.followers(n, units)
			if slices.ContainsFunc(members, ir.Is[op.Split]) && slices.ContainsFunc(members, chainable) {
				f.fuse(slices.Insert(members, 1, f.feedingSplits(members, units)...), units)
			}
		}
	}
	f.absorbed.Apply(g, "cpu.fuseCells")
}

// unitsOf returns the width of the operand of a Linear that may be in a cell, and else 0.
func unitsOf(n *ir.Node) int {
	if n.Op != ir.Op(op.Linear{}) || n.In[0].Rank() != 2 || !n.In[1].IsConst() || !holdsFloats(n.In[1]) || !plainFloats(n.In[:1], n.In[2:], n.Out) {
		return 0
	}
	if units := n.In[1].Dim(1).Size; gatesOf(n.Out[0], units) > 0 {
		return units
	}
	return 0
}

// gatesOf returns how many times a matrix is as wide as the units, or 0 if it is no fit for a cell.
func gatesOf(v *ir.Value, units int) int {
	if v.Rank() != 2 || !v.Dim(1).Known() || units < 1 || v.Dim(1).Size%units != 0 || v.Dim(1).Size > mostGates*units {
		return 0
	}
	return v.Dim(1).Size / units
}

// worksByUnit reports whether n keeps the units apart.
func worksByUnit(n *ir.Node, units int) bool {
	if slices.ContainsFunc(slices.Concat(n.In, n.Out), func(v *ir.Value) bool { return v == nil || gatesOf(v, units) == 0 }) {
		return false
	}
	if split, is := n.Op.(op.Split); is {
		return (split.Axis == 1 || split.Axis == -1) && plainFloats(n.In, n.Out)
	}
	return (ir.Is[op.Unary](n) || ir.Is[op.Binary](n)) && chainable(n) &&
		!slices.ContainsFunc(n.In, func(v *ir.Value) bool { return !likelySameSizes(v.Type, n.Out[0].Type) })
}

// multipliesReset reports whether n is the product of a state that has been multiplied by a gate.
func multipliesReset(n *ir.Node, state *ir.Value, units int) bool {
	return unitsOf(n) == units && gatesOf(n.Out[0], units) == 1 && (n.Operand(2) == nil || n.In[2].IsConst()) &&
		n.In[0].Def != nil && n.In[0].Def.Op == ir.Op(op.Mul) && slices.Contains(n.In[0].Def.In, state)
}

// followers returns a Linear, and in order the nodes that need nothing but its results, each other's, and what
// was made before it.
func (f *cellFinder) followers(linear *ir.Node, units int) []*ir.Node {
	members := []*ir.Node{linear}
	late := func(v *ir.Value) bool {
		return v != nil && v.Def != nil && f.position[v.Def] > f.position[linear] && !slices.Contains(members, v.Def)
	}
	for i := 0; i < len(members); i++ {
		for _, v := range members[i].Out {
			for _, n := range f.users[v] {
				_, taken := f.absorbed[n]
				if n != nil && !taken && len(members) < mostCellNodes && !slices.Contains(members, n) &&
					(worksByUnit(n, units) || multipliesReset(n, linear.In[0], units)) && !slices.ContainsFunc(n.In, late) {
					members = append(members, n)
				}
			}
		}
	}
	return members
}

// feedingSplits returns the Splits that serve only the members after the Linear.
func (f *cellFinder) feedingSplits(members []*ir.Node, units int) (splits []*ir.Node) {
	for _, n := range members[1:] {
		for _, v := range n.In[:min(len(n.In), 2)] {
			if s := v.Def; s != nil && ir.Is[op.Split](s) && !slices.Contains(members, s) && !slices.Contains(splits, s) && worksByUnit(s, units) &&
				!slices.ContainsFunc(s.Out, func(v *ir.Value) bool { return f.readOutside(v, members[1:]) }) {
				splits = append(splits, s)
			}
		}
	}
	return splits
}

func (f *cellFinder) readOutside(v *ir.Value, members []*ir.Node) bool {
	return slices.ContainsFunc(f.users[v], func(n *ir.Node) bool { return !slices.Contains(members, n) })
}

// fuse turns the Linear, which is the first of the members, into their cell.
func (f *cellFinder) fuse(members []*ir.Node, units int) {
	linear, body, inner := members[0], &ir.Graph{}, map[*ir.Value]*ir.Value{}
	c := &cell{body: body, units: units}
	fused := &ir.Node{Op: c, Sources: ir.SourcesOf(members)}
	take := func(v *ir.Value) {
		inner[v] = &ir.Value{Type: v.Type}
		fused.In, body.Inputs = append(fused.In, v), append(body.Inputs, inner[v])
	}
	for _, n := range members {
		if ir.Is[op.Linear](n) {
			n.In, c.weights = []*ir.Value{n.In[0], n.In[1], f.biasOf(n)}, c.weights+n.In[1].Elements()
		}
	}
	for _, v := range linear.In {
		take(v)
	}
	for _, n := range members {
		twin := &ir.Node{Op: n.Op}
		for i, v := range n.In {
			if n != linear && i > 0 && ir.Is[op.Linear](n) {
				twin.In = append(twin.In, v)
				continue
			}
			if inner[v] == nil {
				take(v)
			}
			twin.In = append(twin.In, inner[v])
		}
		for _, v := range n.Out {
			inner[v] = &ir.Value{Type: v.Type, Def: twin}
			if twin.Out = append(twin.Out, inner[v]); f.readOutside(v, members) {
				fused.Out, body.Outputs, v.Def = append(fused.Out, v), append(body.Outputs, ir.Output{Value: inner[v]}), fused
			}
		}
		body.Nodes, f.absorbed[n] = append(body.Nodes, twin), nil
	}
	c.form = formOf(body)
	f.absorbed[linear], f.position[fused] = []*ir.Node{fused}, f.position[linear]
}

// formOf spells out a graph's ops, its widths, its constants and what reads what.
func formOf(g *ir.Graph) string {
	var form []byte
	values := slices.Clone(g.Inputs)
	list := func(some ...*ir.Value) {
		for _, v := range some {
			form = fmt.Appendf(form, "%d %d %p ", slices.Index(values, v), v.Dim(-1).Size, v.Const)
		}
	}
	for _, n := range g.Nodes {
		form = fmt.Append(form, n.Op, len(n.Out), " ")
		values = append(values, n.Out...)
		list(n.In...)
		list(n.Out...)
	}
	for _, out := range g.Outputs {
		list(out.Value)
	}
	return string(form)
}

func (f *cellFinder) biasOf(linear *ir.Node) *ir.Value {
	if bias := linear.Operand(2); bias != nil {
		return bias
	}
	length := linear.In[1].Dim(0).Size
	if f.noBias[length] == nil {
		f.noBias[length] = ir.Const(ir.NewTensor(ir.F32, length))
	}
	return f.noBias[length]
}
