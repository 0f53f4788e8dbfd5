package quantize

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/score"
)

// comparison scores one output against the source's, over all the samples of a trial.
type comparison struct {
	// decides says that the output is choices, such as classes, and not amounts.
	decides bool
	// Numbers of this magnitude and more are fills. They are scored apart, since they would hide
	// any error in the rest.
	fillsFrom float32

	amounts, fills     score.Signal
	decisions, changed int
	lostInfinity       bool
}

// isDecision reports whether v holds truth values, or integers that were chosen by comparing reals.
func isDecision(v *ir.Value) bool {
	seen := map[*ir.Value]bool{}
	var chosen func(v *ir.Value) bool
	chosen = func(v *ir.Value) bool {
		if v == nil || v.Def == nil || v.Plain().DType.IsFloat() || seen[v] {
			return false
		}
		seen[v] = true
		readsReals := slices.ContainsFunc(v.Def.In, func(in *ir.Value) bool { return in != nil && in.Plain().DType.IsFloat() })
		return v.DType == ir.Bool || (readsReals && !ir.Is[op.Cast](v.Def) && !ir.Is[op.Shape](v.Def)) || slices.ContainsFunc(v.Def.In, chosen)
	}
	return chosen(v)
}

// add counts one run. An output whose size depends on the data may come out longer or shorter.
func (c *comparison) add(want, got []float32) {
	if c.decides {
		common := min(len(want), len(got))
		c.decisions += max(len(want), len(got))
		c.changed += max(len(want), len(got)) - common
		for i := range common {
			if want[i] != got[i] {
				c.changed++
			}
		}
		return
	}
	if missing := len(want) - len(got); missing != 0 {
		want, got = slices.Concat(want, make([]float32, max(-missing, 0))), slices.Concat(got, make([]float32, max(missing, 0)))
	}
	from := 0
	for i, x := range want {
		if max(x, -x) >= c.fillsFrom {
			c.amounts.Add(want[from:i], got[from:i])
			c.fills.Add(want[i:i+1], got[i:i+1])
			c.lostInfinity = c.lostInfinity || (math.IsInf(float64(x), 0) && got[i] != x)
			from = i + 1
		}
	}
	c.amounts.Add(want[from:], got[from:])
}

// sqnr returns the output's figure in dB. The share of decisions that noise changes grows with
// its amplitude, so that share stands for one: 25 dB is 5.6% of them, and 15 dB is 18%.
func (c *comparison) sqnr() float64 {
	switch {
	case c.lostInfinity:
		return -score.Limit
	case c.changed > 0:
		return 20 * math.Log10(float64(c.decisions)/float64(c.changed))
	}
	return min(c.amounts.SQNR(), c.fills.SQNR())
}

// numbersOf returns a copy of a result's elements, without padded positions.
func numbersOf(t *ir.Tensor, padding *Padding) (numbers []float32) {
	if t.Items != nil {
		for _, item := range t.Items {
			numbers = append(numbers, numbersOf(item, padding)...)
		}
		return numbers
	}
	if len(t.Data) == 0 {
		return nil
	}
	plain := t
	if t.DType != ir.F32 {
		plain = ir.FromFloats(ir.F32, t.Floats(), t.Len())
	}
	padding.Spans(t.Shape, func(from, to int) { numbers = append(numbers, ir.View[float32](plain)[from:to]...) })
	return numbers
}
