package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

// Region is the op of a node that stands for a whole offloaded region.
type Region struct {
	Index int // in the entry's plan

	results []ir.Type
	run     func(ctx context.Context, out, in []*ir.Tensor) error
}

// Name implements ir.Op.
func (Region) Name() string { return "htp_region" }

// Infer implements ir.Op.
func (r Region) Infer([]*ir.Value) ([]ir.Type, error) { return r.results, nil }

// Eval implements ir.Op.
func (Region) Eval(_, _ []*ir.Tensor) error { return errors.New("a region is run by its offloader") }

// Opaque implements ir.Opaque.
func (Region) Opaque() {}

// lowering copies an entry's graph, and spells out what its plan means for execution.
type lowering struct {
	graph   ir.Graph
	copies  map[*ir.Value]*ir.Value
	rounded map[*ir.Value]*ir.Value // a copy, to the same at fp16
}

// lowerRegions returns a graph in which each HTP region is one node, or else rounds to
// fp16 wherever the HTP would. origins maps its values back to the entry's.
func lowerRegions(entry *model.Entry, offloader model.Offloader) (_ *ir.Graph, origins map[*ir.Value]*ir.Value, _ error) {
	g, regions := entry.Graph, []plan.Region{{Device: plan.CPU, End: len(entry.Graph.Nodes)}}
	if entry.Plan != nil {
		regions = entry.Plan.Regions
	}
	l := lowering{copies: map[*ir.Value]*ir.Value{}, rounded: map[*ir.Value]*ir.Value{}}
	l.graph.Inputs = g.Inputs
	var users map[*ir.Value][]*ir.Node
	if offloader != nil {
		users = g.Users()
	}
	for i, r := range regions {
		if r.Device == plan.CPU || offloader == nil {
			for _, n := range g.Nodes[r.Start:r.End] {
				l.add(n, r.Device == plan.HTP)
			}
			continue
		}
		part, in, out := g.Extract(r.Start, r.End, users)
		run, err := offloader.Prepare(entry, i, part)
		if err != nil {
			return nil, nil, fmt.Errorf("HTP region %d: %w", i, err)
		}
		region := Region{Index: i, run: run}
		for _, v := range out {
			region.results = append(region.results, v.Plain())
		}
		l.add(&ir.Node{Op: region, In: in, Out: out, Sources: []string{fmt.Sprintf("HTP region %d", i)}}, false)
	}
	for _, o := range g.Outputs {
		l.graph.Outputs = append(l.graph.Outputs, ir.Output{Name: o.Name, Value: l.copyOf(o.Value)})
	}
	origins = make(map[*ir.Value]*ir.Value, len(l.copies))
	for original, copied := range l.copies {
		origins[copied] = original
	}
	return &l.graph, origins, nil
}

func (l *lowering) copyOf(v *ir.Value) *ir.Value {
	if copied, ok := l.copies[v]; ok {
		return copied
	}
	return v
}

func (l *lowering) add(n *ir.Node, half bool) {
	// A quantized graph's floats are only its way in and out.
	if _, converts := n.Op.(op.Convert); converts {
		half = false
	}
	m := &ir.Node{Op: n.Op, Sources: n.Sources}
	for _, v := range n.In {
		if v = l.copyOf(v); half {
			v = l.round(v, n)
		}
		m.In = append(m.In, v)
	}
	l.graph.Nodes = append(l.graph.Nodes, m)
	for _, v := range n.Out {
		copied := &ir.Value{Type: v.Type, Name: v.Name, Def: m}
		m.Out = append(m.Out, copied)
		if half && keepsNumbers(n) {
			l.rounded[copied] = copied
		}
		if half {
			copied = l.round(copied, n)
		}
		l.copies[v] = copied
	}
}

// round returns v at fp16. Constants stay as they are stored.
func (l *lowering) round(v *ir.Value, user *ir.Node) *ir.Value {
	if v == nil || v.IsConst() || v.DType != ir.F32 || v.Sequence {
		return v
	}
	if l.rounded[v] == nil {
		n := &ir.Node{Op: cpu.RoundHalf{}, In: []*ir.Value{v}, Sources: user.Sources}
		n.Out = []*ir.Value{{Type: v.Type, Name: v.Name, Def: n}}
		l.graph.Nodes = append(l.graph.Nodes, n)
		l.rounded[v], l.rounded[n.Out[0]] = n.Out[0], n.Out[0]
	}
	return l.rounded[v]
}

// keepsNumbers reports whether n only moves the elements of an operand that has been rounded.
func keepsNumbers(n *ir.Node) bool {
	switch n.Op.(type) {
	case op.Reshape, op.Squeeze, op.Unsqueeze, op.Transpose, op.Split, op.Slice, op.Expand, op.Tile, op.MaxPool:
		return !n.In[0].IsConst()
	}
	return false
}
