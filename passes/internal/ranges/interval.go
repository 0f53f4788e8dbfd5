package ranges

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

// Range bounds the elements of a value. An end may be infinite.
type Range struct {
	Low, High float64
	// Whole says that every element is a whole number.
	Whole bool
}

var (
	anything    = Range{Low: math.Inf(-1), High: math.Inf(1)}
	notNegative = Range{High: math.Inf(1)}
	zero        = Range{Whole: true}
)

// Peak is the largest magnitude.
func (r Range) Peak() float64 { return max(-r.Low, r.High) }

// Within reports whether every element lies between two numbers.
func (r Range) Within(low, high float64) bool { return r.Low >= low && r.High <= high }

func (r Range) union(s Range) Range {
	return Range{min(r.Low, s.Low), max(r.High, s.High), r.Whole && s.Whole}
}

func (r Range) real() Range { return Range{Low: r.Low, High: r.High} }

// spanning returns the range of some numbers, which are not taken to be whole.
func spanning(numbers ...float64) Range {
	if len(numbers) == 0 {
		return Range{}
	}
	if slices.ContainsFunc(numbers, math.IsNaN) {
		return anything
	}
	return Range{Low: slices.Min(numbers), High: slices.Max(numbers)}
}

func ofType(d ir.DType) Range {
	if d.IsFloat() {
		return anything
	}
	low, high := d.Range()
	return Range{low, high, true}
}

func (r Range) plus(s Range) Range {
	sum := spanning(r.Low+s.Low, r.High+s.High)
	sum.Whole = r.Whole && s.Whole
	return sum
}

func (r Range) negated() Range { return Range{-r.High, -r.Low, r.Whole} }

func (r Range) times(s Range) Range {
	// An infinite end stands for finite numbers, whose product with zero is zero.
	product := func(a, b float64) float64 {
		if a == 0 || b == 0 {
			return 0
		}
		return a * b
	}
	p := spanning(product(r.Low, s.Low), product(r.Low, s.High), product(r.High, s.Low), product(r.High, s.High))
	p.Whole = r.Whole && s.Whole
	return p
}

func (r Range) inverse() Range {
	switch {
	case r.Low > 0 || r.High < 0:
		return spanning(1/r.Low, 1/r.High)
	case r.Low == 0:
		return Range{Low: 1 / math.Abs(r.High), High: math.Inf(1)}
	}
	return anything
}

func (r Range) magnitudes() Range { return Range{max(r.Low, -r.High, 0), r.Peak(), r.Whole} }

// through applies a monotonic function.
func (r Range) through(f func(float64) float64) Range { return spanning(f(r.Low), f(r.High)) }

// summed is the range of a sum of from least to most elements.
func (r Range) summed(least, most float64) Range { return r.times(Range{least, most, true}) }
