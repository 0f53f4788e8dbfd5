package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// splitLinear is a Linear of floats that writes the parts of a Split of its last axis, which are whole panels.
// Only Optimize makes it.
type splitLinear struct {
	op.Linear
	split op.Split
}

func (s splitLinear) Infer(in []*ir.Value) ([]ir.Type, error) {
	types, err := s.Linear.Infer(in)
	if err != nil {
		return nil, err
	}
	return s.split.Infer([]*ir.Value{{Type: types[0]}})
}

func (splitLinear) MACs(n *ir.Node) int64 {
	return int64(n.In[0].Elements()) * int64(n.In[1].Dim(0).Size)
}

func (s splitLinear) Eval(out, in []*ir.Tensor) error {
	all, err := evaluate(s.Linear, in...)
	if err != nil {
		return err
	}
	return s.split.Eval(out, []*ir.Tensor{all})
}

// fuseSplits spares the copy that parts the results of merged layers.
func fuseSplits(g *ir.Graph) {
	users, absorbed := g.Users(), rewrite.Patch{}
	for _, n := range g.Nodes {
		split, is := n.Op.(op.Split)
		if !is || len(n.In) != 1 {
			continue
		}
		all := n.In[0]
		linear, is := ir.DefinedBy[op.Linear](all)
		if !is || all.Unranked || len(users[all]) != 1 || split.Axis != -1 && split.Axis != all.Rank()-1 || len(split.Sizes) != len(n.Out) ||
			slices.ContainsFunc(split.Sizes, func(size int) bool { return size%gemm.PanelRows != 0 }) {
			continue
		}
		if in := all.Def.In; in[1].IsConst() && holdsFloats(in[1]) && functionOf(linear.Act).scalar == nil && plainFloats(in[:1], in[2:], n.In, n.Out) {
			n.Op, n.In, n.Sources, absorbed[all.Def] = splitLinear{linear, split}, in, slices.Concat(all.Def.Sources, n.Sources), nil
		}
	}
	absorbed.Apply(g, "cpu.fuseSplits")
}

func init() { bind(bindSplitLinear) }

func bindSplitLinear(b *Backend, n *ir.Node, o splitLinear) (Kernel, error) {
	act := functionOf(o.Act).Activation
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		groups, err := b.realGroups(n.In[1], in[1], 1)
		if err != nil {
			return nil, err
		}
		weights, shape := groups[0], out[0].Shape
		grid := b.divide(ir.Count(shape[:len(shape)-1]), weights.Rows, weights.Depth, 1, false)
		return []job{{grid.Parts(), ownTask, func(t *task, i, _ int) {
			part, first := grid.Part(i), 0
			for result, width := range o.split.Sizes {
				if from, to := max(part.Column-first, 0), min(part.Column+part.Columns-first, width); from < to {
					t.gemm.Multiply(&gemm.Product{
						A: floatsOf(t.in[0]), AStride: weights.Depth, B: weights.From(first, width), Act: act,
						Bias: fromColumn(floatsOf(ir.Optional(t.in, 2)), first), C: floatsOf(t.out[result]), CStride: width,
					}, gemm.Part{Row: part.Row, Rows: part.Rows, Column: from, Columns: to - from})
				}
				first += width
			}
		}}}, nil
	}), nil
}
