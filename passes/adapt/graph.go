package adapt

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

func input(g *ir.Graph, name string) *ir.Value {
	return g.Inputs[slices.IndexFunc(g.Inputs, func(v *ir.Value) bool { return v.Name == name })]
}

// insert puts an op.Adapt after each site.
func (t *Tracker) insert(g *ir.Graph) {
	users, patch := g.Users(), rewrite.Patch{}
	sequences, wanted := input(g, model.InputSequences), input(g, model.InputLogitRows)
	var ofWanted *ir.Value
	for _, n := range g.Nodes {
		if !ir.Is[op.Linear](n) {
			continue
		}
		site, isSite := t.sites[n.In[1].Name]
		if !isSite {
			continue
		}
		var before []*ir.Node
		act, last, owners := op.ActivationOf(n.Op), n, sequences
		if n.Out[0].Dim(0) == wanted.Dim(0) {
			if ofWanted == nil {
				before = []*ir.Node{rewrite.Node(n, op.Gather{}, wanted.Type, sequences, wanted)}
				ofWanted = before[0].Out[0]
			}
			owners = ofWanted
		}
		// After a residual sum, the CPU's kernel still adds that itself, and gives other rows the same bits.
		if next := users[n.Out[0]]; act == (op.Unary{}) && before == nil && len(next) == 1 && isPlainSum(next[0], n.Out[0]) && patch[next[0]] == nil {
			last = next[0]
		}
		n.Op = op.Linear{}
		patch[last] = append(before, rewrite.After(last, func(y *ir.Value) []*ir.Node {
			nodes := []*ir.Node{rewrite.Node(n, op.Adapt{Site: site}, y.Type, y, n.In[0], owners)}
			if act != (op.Unary{}) {
				nodes = append(nodes, rewrite.Node(n, act, y.Type, nodes[0].Out[0]))
			}
			return nodes
		})...)
	}
	patch.Apply(g, "adapt.insert")
}

func isPlainSum(n *ir.Node, term *ir.Value) bool {
	return n != nil && n.Op == op.Add && n.In[0] != n.In[1] && term.Quant == nil && n.Out[0].Equal(term.Type)
}

// lower replaces each op.Adapt by products with the results of read. Those are in fp16 at any precision,
// since no range is known for what lies between the two.
func lower(g *ir.Graph, read op.AdapterRead) {
	source := &ir.Node{Op: read, In: []*ir.Value{input(g, model.InputSequences)}}
	types, _ := read.Infer(source.In)
	for i, t := range types {
		source.Out = append(source.Out, &ir.Value{Type: t, Name: fmt.Sprintf("lora_%c_%d", "ab"[i%2], i/2), Def: source})
	}
	patch, floats := rewrite.Patch{}, map[*ir.Value]*ir.Value{}
	for _, n := range g.Nodes {
		o, is := n.Op.(op.Adapt)
		if !is {
			continue
		}
		emit := func(o ir.Op, t ir.Type, in ...*ir.Value) *ir.Value {
			patch[n] = append(patch[n], rewrite.Node(n, o, t, in...))
			return patch[n][len(patch[n])-1].Out[0]
		}
		y, x := n.In[0], n.In[1]
		if x.Quant != nil {
			if floats[x] == nil {
				floats[x] = emit(op.Convert{}, x.Plain(), x)
			}
			x = floats[x]
		}
		for _, matrix := range source.Out[2*o.Site:][:2] {
			wide := emit(op.Cast{To: ir.F32}, matrix.WithDType(ir.F32), matrix)
			x = emit(op.MatMul{}, x.WithShape(ir.Shape{x.Dim(0), matrix.Dim(1)}), x, wide)
		}
		if y.Quant != nil {
			x = emit(op.Convert{}, y.Type, x)
		}
		emit(op.Add, y.Type, y, x)
		patch[n][len(patch[n])-1].Out = n.Out
	}
	if len(patch) == 0 {
		return
	}
	// The host's other reads stay first.
	first := g.Nodes[slices.IndexFunc(g.Nodes, func(n *ir.Node) bool { return !op.Has(n.Op, op.StepInput) })]
	patch[first] = []*ir.Node{source, first}
	patch.Apply(g, "adapt.lower")
	rewrite.DropDead(g)
}
