package quantize

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

// The scores of a classifier or a ranker often leave the range that calibration saw, and the
// best score is the first to be clipped. So a small last layer computes in float. Where that
// would take the CPU, it keeps 16 bits, over all that its weights can make of its input.

const (
	// A last layer is small if it has under cheapHead of the work, or at most fewScores outputs.
	cheapHead, fewScores = 0.01, 16
	// scoringShare is the most of the work that such layers may have together.
	scoringShare = 0.25
	// mostStretch bounds how much wider than its calibrated range an integer layer's is made.
	mostStretch = 128
)

// scoring is the small last layers of a graph, and the nodes after them.
type scoring struct {
	nodes   map[*ir.Node]bool
	inFloat bool
}

func (q *quantizer) findScoring(g *ir.Graph) scoring {
	if q.language || !q.Precision.Static() {
		return scoring{}
	}
	s, last, work := scoring{map[*ir.Node]bool{}, !q.IntegersOnly}, lastNodes(g), totalWork(g)
	room := scoringShare * work
	for _, n := range g.Nodes {
		switch {
		case !last[n]:
		case givesScores(n) && workOf(n) < room && (workOf(n) < cheapHead*work || n.In[1].Dim(0).Size <= fewScores):
			s.nodes[n], room = true, room-workOf(n)
		case n.MACs() == 0 && slices.ContainsFunc(n.In, func(v *ir.Value) bool { return v != nil && s.nodes[v.Def] }):
			s.nodes[n], s.inFloat = true, s.inFloat || needsOwnRange(n)
		}
	}
	return s
}

// givesScores reports whether n is a linear layer, or a convolution that stands for one.
func givesScores(n *ir.Node) bool {
	return isLinear(n) || (isWeighted(n) && !n.Out[0].Unranked &&
		!slices.ContainsFunc(n.Out[0].Shape[2:], func(d ir.Dim) bool { return d.Size != 1 }))
}

// needsOwnRange reports whether n's result would get a calibrated range, which could clip it.
func needsOwnRange(n *ir.Node) bool {
	_, fixed := fixedEncoding(n, wide)
	return roleOf(n) == computes && isReal(n.Out[0]) && !fixed
}

// reachable returns all that the layer n can make of an input in the given encoding.
func (e *emitter) reachable(n *ir.Node, input *ir.Value) (r stats.Range, err error) {
	w, err := matrixOf(n.In[1])
	if err != nil {
		return r, err
	}
	enc := encodingOf(input)
	_, top := input.DType.Range()
	lo, hi := -float32(enc.zero)*enc.scale, (float32(top)-float32(enc.zero))*enc.scale
	bias := w
	if bias.Data = make([]float32, w.Rows); n.Operand(2) != nil {
		if bias, err = matrixOf(n.In[2]); err != nil {
			return r, err
		}
	}
	for row := range w.Rows {
		least, most := bias.Data[row], bias.Data[row]
		for _, x := range w.Row(row) {
			least, most = least+min(x*lo, x*hi), most+max(x*lo, x*hi)
		}
		r = r.Union(stats.Extent([]float32{least, most}))
	}
	if act := activationOf(n); act == op.Relu {
		r.Lo = 0
	}
	limit := mostStretch * e.seen[n.Out[0].Name].values.Extent().Magnitude()
	return within(r, stats.Range{Lo: -limit, Hi: limit}), nil
}
