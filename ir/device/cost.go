package device

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// handOffMicros is the time of a region's call, and of the tensors that enter and leave it.
func handOffMicros(c Compiler, g *ir.Graph, r plan.Region, users map[*ir.Value][]*ir.Node) float64 {
	_, in, out := g.Extract(r.Start, r.End, users)
	micros := c.Overheads().CallMicros
	for _, v := range slices.Concat(in, out) {
		micros += c.Transfer(v, users[v][0])
	}
	return micros
}

// Micros is the time of a placed graph, which placement makes least. rates price the CPU.
func (cs Compilers) Micros(g *ir.Graph, p *plan.Plan, rates *target.Rates) (total float64) {
	users := g.Users()
	for _, r := range p.Regions {
		cost := rates.CPUMicros
		if c := cs.Of(r.Device); c != nil {
			cost, total = c.Cost, total+handOffMicros(c, g, r, users)
		}
		for _, n := range g.Nodes[r.Start:r.End] {
			total += cost(n)
		}
	}
	return total
}

// Weights lists each weight of the nodes once, and gives the bytes in which a device holds them.
func Weights(c Compiler, nodes []*ir.Node) (weights []*ir.Value, bytes int64) {
	held := map[*ir.Constant]bool{}
	for _, n := range nodes {
		for _, w := range target.Weights(n) {
			if !held[w.Const] {
				held[w.Const] = true
				weights, bytes = append(weights, w), bytes+int64(c.Bytes(w))
			}
		}
	}
	return weights, bytes
}
