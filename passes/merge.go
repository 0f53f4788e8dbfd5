package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// Merge makes one Linear of several that read the same value, so that it is read and
// quantized once: gate and up, and Q, K and V.
func Merge(g *ir.Graph) error { return Merger(func([]*ir.Value) {}).Merge(g) }

// A Merger is told of the weights that go into each stack, in order. The stack has the name of the first.
type Merger func(weights []*ir.Value)

// Merge is the package's Merge.
func (m Merger) Merge(g *ir.Graph) error {
	if _, err := rewrite.Sweep(g, rewrite.One(m.mergeGateAndUp)); err != nil {
		return err
	}
	g.Walk(m.mergeSiblings)
	return nil
}

// stackable reports whether n is a Linear on plain values whose weights can be stacked.
func stackable(n *ir.Node) bool {
	if n == nil {
		return false
	}
	if _, ok := n.Op.(op.Linear); !ok || n.In[0].Quant != nil || n.Out[0].Quant != nil {
		return false
	}
	return !slices.ContainsFunc(n.In[1:], func(v *ir.Value) bool { return !v.IsConst() || v.Quant != nil })
}

// stackKey is equal for stackable nodes that can be merged.
type stackKey struct {
	x      *ir.Value
	layout layout.Name
}

func keyOf(n *ir.Node) stackKey { return stackKey{n.In[0], n.In[1].Layout} }

// mergeGateAndUp turns act(gate(x)) * up(x) into one Linear and a GLU.
func (m Merger) mergeGateAndUp(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul {
		return nil
	}
	for _, pair := range eitherOrder(n.In) {
		gate, up := pair[0], pair[1]
		if !interior(b, gate) || !interior(b, up) || !stackable(gate.Def) || !stackable(up.Def) {
			continue
		}
		act := gate.Def.Op.(op.Linear).Act
		sameWidth := gate.Dim(-1).Known() && gate.Dim(-1) == up.Dim(-1)
		if act != (op.Unary{}) && up.Def.Op == (op.Linear{}) && keyOf(gate.Def) == keyOf(up.Def) && sameWidth {
			return b.Emit(op.GLU{Act: act}, b.Emit(op.Linear{}, m.stackedOperands([]*ir.Node{gate.Def, up.Def})...))
		}
	}
	return nil
}

// mergeSiblings puts a Linear and a Split in place of the first of each family of Linears.
func (m Merger) mergeSiblings(g *ir.Graph) {
	families := map[stackKey][]*ir.Node{}
	for _, n := range g.Nodes {
		if stackable(n) && n.Op == (op.Linear{}) && !n.In[0].Unranked {
			families[keyOf(n)] = append(families[keyOf(n)], n)
		}
	}
	patch := rewrite.Patch{}
	for _, family := range families {
		if len(family) > 1 {
			for _, n := range family {
				patch[n] = nil
			}
			patch[family[0]] = m.mergedFamily(family)
		}
	}
	patch.Apply(g, "passes.mergeSiblings")
}

func (m Merger) mergedFamily(family []*ir.Node) []*ir.Node {
	linear := &ir.Node{Op: op.Linear{}, In: m.stackedOperands(family)}
	split, sizes := &ir.Node{}, make([]int, len(family))
	for i, n := range family {
		linear.Sources = append(linear.Sources, n.Sources...)
		split.Out, sizes[i] = append(split.Out, n.Out[0]), n.In[1].Dim(0).Size
	}
	shape := slices.Clone(split.Out[0].Shape)
	shape[len(shape)-1] = linear.In[1].Dim(0)
	linear.Out = []*ir.Value{{Type: split.Out[0].WithShape(shape), Def: linear}}
	split.Op, split.In, split.Sources = op.Split{Axis: -1, Sizes: sizes}, slices.Clone(linear.Out), slices.Clone(linear.Sources)
	return []*ir.Node{linear, split}
}

// stackedOperands returns the operands of the Linear that computes all of layers' results.
func (m Merger) stackedOperands(layers []*ir.Node) []*ir.Value {
	var weights, biases []*ir.Constant
	var named []*ir.Value
	biased := false
	for _, n := range layers {
		w, bias := n.In[1], n.Operand(2)
		if biased = biased || bias != nil; bias == nil {
			bias = ir.Const(ir.NewTensor(w.DType, w.Dim(0).Size))
		}
		named, weights, biases = append(named, w), append(weights, w.Const), append(biases, bias.Const)
	}
	m(named)
	in := []*ir.Value{layers[0].In[0], ir.ConstValue(layers[0].In[1].Name, stack(weights))}
	if biased {
		in = append(in, ir.ConstValue("", stack(biases)))
	}
	return in
}

// stack joins constants of one type along their first axis, without decoding them.
func stack(parts []*ir.Constant) *ir.Constant {
	t := parts[0].Type
	t.Shape = slices.Clone(t.Shape)
	for _, part := range parts[1:] {
		t.Shape[0].Size += part.Type.Shape[0].Size
	}
	return ir.Derive(t, func(in []*ir.Tensor) (_ *ir.Tensor, err error) {
		out := &ir.Tensor{}
		matrices := make([]layout.Matrix, len(in))
		for i, part := range in {
			if matrices[i] = (layout.Matrix{Data: part.Data, Rows: part.Shape[0]}); t.Layout == "" {
				out.Data = append(out.Data, part.Data...)
			}
		}
		if t.Layout != "" {
			out.Data, err = layout.Concat(t.Layout, t.Shape[1].Size, matrices...)
		}
		return out, err
	}, parts...)
}
