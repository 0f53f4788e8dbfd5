package quantize

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/hidden"
)

// states is what the methods did to a language model's last hidden states: the input of its head.
type states struct {
	gain    *ir.Value // of the last norm, if the head took it over
	factors []float32 // that they were divided by
}

// makesLogits reports whether n is the head of the language model's graph g.
func (q *quantizer) makesLogits(g *ir.Graph, n *ir.Node) bool {
	return q.language && isLinear(n) && n.In[1].Dim(0) == g.Outputs[0].Value.Dim(-1) && lastNodes(g)[n]
}

// recordStates tells runtimes how to give the hidden states as the source has them.
func (q *quantizer) recordStates() error {
	if !q.language || q.Open == nil {
		return nil
	}
	b := hidden.Basis{Scale: q.states.factors, Rotated: q.applied[Rotation]}
	if q.states.gain != nil {
		gain, err := matrixOf(q.states.gain)
		if err != nil {
			return err
		}
		b.Gain = gain.Data
	}
	return b.Attach(q.model)
}
