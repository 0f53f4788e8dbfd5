package probe

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
)

// narrowSpread is a variation that fp16 cannot follow, and leastSpread one that it can.
const narrowSpread, leastSpread = 0x1p-10, 0x1p-3

// part gives the length of the runs into which a tensor is cut.
type part func(t *ir.Tensor) int

func element(*ir.Tensor) int { return 1 }

func row(t *ir.Tensor) int {
	if len(t.Shape) == 0 {
		return 1
	}
	return t.Shape[len(t.Shape)-1]
}

func halfOfTheRows(t *ir.Tensor) int { return max(t.Len()/2/row(t), 1) * row(t) }

// partLimits finds whether the rows of some inputs, or their very elements, must each reach the least level that the
// whole must, which is a fraction of the draws' own.
func (w *walk) partLimits(inputs []int, fraction float64) (limits []envelope.Limit) {
	// A guard may hide the very faintest, so several depths are tried.
	depths := []float64{0x1p-12}
	if w.thorough {
		depths = append(depths, 0x1p-7, 0x1p-3)
	}
	holdsAt := func(p part, depth float64) bool {
		return w.holdsWith(inputs, func(t *ir.Tensor) *ir.Tensor {
			run := p(t)
			return changed(t, func(at int, x float64) float64 { return x * math.Pow(fraction*depth, float64(at/run%2)) })
		})
	}
	for i, p := range []part{element, row, halfOfTheRows} {
		if !slices.ContainsFunc(depths, func(depth float64) bool { return !holdsAt(p, depth) }) {
			continue
		}
		measure, zero := envelope.Rows, holdsAt(p, 0)
		if i == 0 {
			measure, zero, fraction = envelope.Elements, zero && holdsAt(row, 0), fraction/4
		}
		for _, input := range inputs {
			limits = append(limits, envelope.Limit{Value: w.inputs[input], Measure: measure, Low: fraction * level(w.draws[0][input]), OrZero: zero})
		}
		break
	}
	return limits
}

// spreadLimits finds the inputs that must not be nearly constant, as they must not where a model takes their mean away.
func (w *walk) spreadLimits() (limits []envelope.Limit) {
	flattened := func(t *ir.Tensor) *ir.Tensor {
		centre := level(t)
		return changed(t, func(_ int, x float64) float64 { return centre + narrowSpread*x })
	}
	for _, group := range w.groups() {
		if !w.holdsWith(group, flattened) {
			for _, i := range group {
				limits = append(limits, envelope.Limit{Value: w.inputs[i], Measure: envelope.Spread, Low: leastSpread})
			}
		}
	}
	return limits
}
