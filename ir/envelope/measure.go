package envelope

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

// Summary is what most measures need to know of some numbers. A NaN among them makes Energy NaN.
type Summary struct{ Min, Max, Energy float64 }

// Summarizer gives the Summary of at least one number. An engine passes its tuned one.
type Summarizer func(x []float32) Summary

// Summarize is the plain Summarizer.
func Summarize(x []float32) Summary { return summarize(x) }

// SummaryOf summarizes a tensor of any type. Its extremes are those of the numbers that are not NaN.
func SummaryOf(t *ir.Tensor) Summary {
	if t.DType == ir.F32 {
		return summarize(ir.View[float32](t))
	}
	return summarize(t.Floats())
}

func summarize[T float32 | float64](x []T) Summary {
	s := Summary{Min: math.Inf(1), Max: math.Inf(-1)}
	for _, v := range x {
		if s.Energy += float64(v) * float64(v); !math.IsNaN(float64(v)) {
			s.Min, s.Max = min(s.Min, float64(v)), max(s.Max, float64(v))
		}
	}
	return s
}

// Peak is the largest magnitude.
func (s Summary) Peak() float64 { return max(-s.Min, s.Max) }

// Test returns the first breach of limits that are all on the value that t holds, or nil. For F32
// it allocates nothing unless there is one.
func Test(limits []Limit, t *ir.Tensor, tuned Summarizer) *Breach {
	if len(limits) == 0 || t.Items != nil || t.Len() == 0 {
		return nil
	}
	if t.DType == ir.F32 {
		return test(limits, ir.View[float32](t), t.Shape, tuned)
	}
	return test(limits, t.Floats(), t.Shape, summarize[float64])
}

func test[T float32 | float64](limits []Limit, x []T, shape []int, summarize func([]T) Summary) *Breach {
	n := numbers[T]{x: x, Summary: summarize(x), width: len(x), summarize: summarize}
	if len(shape) > 0 {
		n.width = shape[len(shape)-1]
	}
	for _, l := range limits {
		if reason := n.outside(l); reason != "" {
			return &Breach{Value: l.Value.Label(), Measure: l.Measure, Reason: reason}
		}
	}
	return nil
}

type numbers[T float32 | float64] struct {
	Summary
	x         []T
	width     int
	summarize func([]T) Summary
}

// outside says how the numbers break a limit, or returns "".
func (n *numbers[T]) outside(l Limit) string {
	if math.IsNaN(n.Energy) {
		return "holds a NaN"
	}
	switch l.Measure {
	case Range:
		if (n.Min < l.Low || n.Max > l.High) && (l.Slack == 0 || !(n.clipped(l) <= l.Slack*n.Energy) || math.IsInf(n.Energy, 0)) {
			return fmt.Sprintf("runs from %.4g to %.4g, outside the envelope's %.4g to %.4g", n.Min, n.Max, l.Low, l.High)
		}
	case Level:
		if level := math.Sqrt(n.Energy / float64(len(n.x))); level > l.High || (level < l.Low && (!l.OrZero || n.Peak() != 0)) {
			return fmt.Sprintf("has a root mean square of %.4g, outside the envelope's %.4g to %.4g", level, l.Low, l.High)
		}
	case Spread:
		if spread := n.Max - n.Min; spread > 0 && spread < l.Low*n.Peak() {
			return fmt.Sprintf("varies by only %.4g around %.4g, less than the envelope's precision can follow", spread, n.Max)
		}
	case Elements:
		for _, v := range n.x {
			if (v != 0 || !l.OrZero) && math.Abs(float64(v)) < l.Low {
				return fmt.Sprintf("holds %.4g, nearer to zero than the envelope's %.4g", v, l.Low)
			}
		}
	case Rows, Mask:
		return n.rowOutside(l)
	}
	return ""
}

func (n *numbers[T]) rowOutside(l Limit) string {
	for start := 0; start < len(n.x); start += n.width {
		switch row := n.summarize(n.x[start:][:n.width]); {
		case l.Measure == Mask && row.Max < l.Low:
			return "masks a whole row, which is outside the envelope"
		case l.Measure == Rows && (row.Peak() != 0 || !l.OrZero) && row.Peak() < l.Low:
			return fmt.Sprintf("has a row that reaches only %.4g, under the envelope's %.4g", row.Peak(), l.Low)
		}
	}
	return ""
}

// clipped returns the energy that is lost outside a limit's range. Few pieces of a tensor have any.
func (n *numbers[T]) clipped(l Limit) (lost float64) {
	for piece := range slices.Chunk(n.x, 256) {
		if s := n.summarize(piece); s.Min < l.Low || s.Max > l.High {
			lost += energyOutside(piece, l.Low, l.High)
		}
	}
	return lost
}

func energyOutside[T float32 | float64](x []T, low, high float64) (lost float64) {
	for _, element := range x {
		if v := float64(element); v < low {
			lost += (low - v) * (low - v)
		} else if v > high {
			lost += (v - high) * (v - high)
		}
	}
	return lost
}

// Clipped returns the share of x's energy that is lost if it is clipped to a range.
func Clipped(x []float32, low, high float64) float64 {
	if lost := energyOutside(x, low, high); lost > 0 {
		return lost / Summarize(x).Energy
	}
	return 0
}
