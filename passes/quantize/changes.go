package quantize

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/lora"
)

// change returns the record of what has been done to n's weight, which adapters must follow. Whatever edits
// the weight of a language model's linear layer, other than by rounding it, must say so there.
func (q *quantizer) change(n *ir.Node) *lora.Change {
	if q.Changes == nil || !isLinear(n) {
		return &lora.Change{}
	}
	name := n.In[1].Name
	if q.Changes[name] == nil {
		q.Changes[name] = &lora.Change{}
	}
	return q.Changes[name]
}

// recordTurnedInputs goes with turnInputs. gain may be nil.
func (q *quantizer) recordTurnedInputs(n *ir.Node, gain *ir.Value) {
	c := q.change(n)
	if c.TurnsCols = true; gain != nil && q.Open != nil {
		values, err := matrixOf(gain)
		if c.Gain = values.Data; err != nil {
			c.Refusal = "the gain of its norm could not be read"
		}
	}
}
