package partition

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition/internal/cut"
)

// wiring builds the tensors of a cut.Problem from nodes given in order.
type wiring struct {
	cut.Problem
	rates   *target.Rates
	tensors map[*ir.Value]int
}

func newWiring(t *target.Target, nodes int) *wiring {
	return &wiring{
		Problem: cut.Problem{Call: t.Rates.CallMicros, Nodes: make([]cut.Node, 0, nodes), Tensors: make([]cut.Tensor, 0, nodes)},
		rates:   &t.Rates, tensors: make(map[*ir.Value]int, nodes),
	}
}

func (w *wiring) tensor(v *ir.Value, producer int) *cut.Tensor {
	k, ok := w.tensors[v]
	if !ok {
		k, w.tensors[v] = len(w.Tensors), len(w.Tensors)
		w.Tensors = append(w.Tensors, cut.Tensor{Producer: producer, Cross: w.rates.CrossingMicros(v)})
	}
	return &w.Tensors[k]
}

func (w *wiring) add(n cut.Node, in, out []*ir.Value) {
	for _, v := range in {
		if v != nil && !v.IsConst() {
			t := w.tensor(v, cut.Host)
			t.Consumers = append(t.Consumers, len(w.Nodes))
		}
	}
	for _, v := range out {
		if v != nil {
			w.tensor(v, len(w.Nodes))
		}
	}
	w.Nodes = append(w.Nodes, n)
}

// problem prices g. parts holds what each node would run as on the HTP, or nil.
func (p *Placer) problem(g *ir.Graph, parts [][]*ir.Node) *cut.Problem {
	w := newWiring(p.target, len(g.Nodes))
	w.Cap = p.target.MemoryCap
	weights := map[*ir.Constant]int{}
	lastStateful := cut.Host
	for i, n := range g.Nodes {
		node := cut.Node{CPU: w.rates.CPUMicros(n), Eligible: parts[i] != nil}
		for _, part := range parts[i] {
			node.HTP += w.rates.HTPMicros(part)
		}
		for _, v := range weightsOf(parts[i]) {
			if _, ok := weights[v.Const]; !ok {
				weights[v.Const] = len(w.Weights)
				w.Weights = append(w.Weights, int64(target.WholeBytes(v)))
			}
			node.Weights = append(node.Weights, weights[v.Const])
		}
		w.add(node, n.In, n.Out)
		if _, ok := n.Op.(op.Convert); ok && !n.In[0].IsConst() {
			// A float that is only quantized never becomes fp16.
			if t := w.tensor(n.In[0], cut.Host); len(t.Consumers) == 1 {
				_, convert := w.rates.HandOffMicros(n.In[0])
				t.Cross -= convert
			}
		}
		if _, ok := n.Op.(ir.Stateful); ok {
			// Nodes that touch the KV cache keep their order.
			w.Tensors = append(w.Tensors, cut.Tensor{Producer: lastStateful, Consumers: []int{i}})
			lastStateful = i
		}
	}
	for _, o := range g.Outputs {
		w.tensor(o.Value, cut.Host).Output = true
	}
	return &w.Problem
}

func deviceOf(r cut.Region) plan.Device {
	if r.HTP {
		return plan.HTP
	}
	return plan.CPU
}
