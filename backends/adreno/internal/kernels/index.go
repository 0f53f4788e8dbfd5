package kernels

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// index is an integer in a kernel: a sum of variables times constants. Knowing that form lets divisions
// cancel, and shows which loads are contiguous and aligned.
type index struct {
	terms []term
	base  int
	// With a lane other than 0 it is a vector of width integers, which are that far apart.
	lane, width int
}

// term is coef times a variable, which is at least 0 and under size.
type term struct {
	name       string
	coef, size int
	// A remainder knows the division that it came from.
	of *division
}

type division struct {
	whole    index
	divisor  int
	quotient string
}

const unbounded = 1 << 31

func fixed(n int) index { return index{base: n} }

func variable(name string, size int) index {
	if size == 1 {
		return index{}
	}
	return index{terms: []term{{name: name, coef: 1, size: size}}}
}

func (e index) times(k int) index {
	if k == 0 {
		return index{}
	}
	e.terms, e.base, e.lane = slices.Clone(e.terms), e.base*k, e.lane*k
	for i := range e.terms {
		e.terms[i].coef *= k
	}
	return e
}

func (e index) plus(o index) index {
	sum := index{terms: slices.Clone(e.terms), base: e.base + o.base, lane: e.lane + o.lane, width: max(e.width, o.width)}
	for _, t := range o.terms {
		if i := slices.IndexFunc(sum.terms, func(u term) bool { return u.name == t.name }); i >= 0 {
			sum.terms[i].coef += t.coef
		} else {
			sum.terms = append(sum.terms, t)
		}
	}
	for _, r := range sum.terms {
		pairs := func(q term) bool { return r.of != nil && q.name == r.of.quotient && q.coef == r.coef*r.of.divisor }
		if slices.ContainsFunc(sum.terms, pairs) {
			sum.terms = slices.DeleteFunc(sum.terms, func(t term) bool { return t.name == r.name || pairs(t) })
			return sum.plus(r.of.whole.times(r.coef))
		}
	}
	return sum
}

// spread returns the vector of the width integers from e*width on.
func (e index) spread(width int) index {
	if e = e.times(width); width > 1 {
		e.lane, e.width = 1, width
	}
	return e
}

// at returns one lane.
func (e index) at(lane int) index {
	return index{terms: e.terms, base: e.base + lane*e.lane}
}

func (e index) lanes() int {
	if e.lane == 0 {
		return 1
	}
	return e.width
}

// multipleOf reports whether the first lane always is one.
func (e index) multipleOf(n int) bool {
	return e.base%n == 0 && !slices.ContainsFunc(e.terms, func(t term) bool { return t.coef%n != 0 })
}

// over divides the first lane, which must be a multiple of n.
func (e index) over(n int) index {
	q := index{terms: slices.Clone(e.terms), base: e.base / n}
	for i := range q.terms {
		q.terms[i].coef /= n
	}
	return q
}

func (e index) greatest() int {
	most := e.base + e.lane*(e.lanes()-1)
	for _, t := range e.terms {
		most += t.coef * (t.size - 1)
	}
	return most
}

// String is the first lane in C, without brackets.
func (e index) String() string {
	var words []string
	for _, t := range e.terms {
		if t.coef == 1 {
			words = append(words, t.name)
		} else {
			words = append(words, fmt.Sprintf("%s * %d", t.name, t.coef))
		}
	}
	if e.base != 0 || words == nil {
		words = append(words, strconv.Itoa(e.base))
	}
	return strings.Join(words, " + ")
}

// divide returns the quotient and the remainder of an index that is never negative. It fails if their
// lanes would not be evenly spaced.
func (b *body) divide(e index, divisor int) (q, r index, ok bool) {
	if divisor == 1 {
		return e, index{}, true
	}
	if e.base < 0 || e.lane < 0 || slices.ContainsFunc(e.terms, func(t term) bool { return t.coef < 0 }) {
		if e.lane != 0 {
			return q, r, false
		}
		e = b.integer(unbounded, "%v", e)
	}
	q, r = index{base: e.base / divisor, width: e.width}, index{base: e.base % divisor, width: e.width}
	for _, t := range e.terms {
		if t.coef%divisor == 0 {
			t.coef /= divisor
			q.terms = append(q.terms, t)
		} else {
			r.terms = append(r.terms, t)
		}
	}
	if e.lane%divisor == 0 {
		q.lane = e.lane / divisor
	} else {
		r.lane = e.lane
	}
	if r.greatest() < divisor {
		return q, r, true
	}
	width := r.lanes()
	if r.lane > 1 || divisor%width != 0 || !r.multipleOf(width) {
		return q, r, false
	}
	whole, divisor := r.over(width), divisor/width
	if divisor == 1 {
		return q.plus(whole), index{}.spread(width), true
	}
	high := b.integer(whole.greatest()/divisor+1, "(uint)(%v) / %d", whole, divisor)
	low := b.integer(divisor, "(uint)(%v) %% %d", whole, divisor)
	low.terms[0].of = &division{whole, divisor, high.String()}
	return q.plus(high), low.spread(width), true
}

// unravel returns the coordinates of a row-major index. It fails as divide does, and so never for a scalar.
func (b *body) unravel(flat index, shape []int) (at []index, ok bool) {
	at, ok = make([]index, len(shape)), true
	first := slices.IndexFunc(shape, func(size int) bool { return size > 1 })
	for axis := len(shape) - 1; axis > first && first >= 0 && ok; axis-- {
		flat, at[axis], ok = b.divide(flat, shape[axis])
	}
	if first >= 0 {
		at[first] = flat
	}
	return at, ok
}

// coordinates is unravel for a scalar.
func (b *body) coordinates(flat index, shape ...int) []index {
	at, _ := b.unravel(flat, shape)
	return at
}

func offsetOf(at []index, strides []int) (sum index) {
	for axis := range at {
		sum = sum.plus(at[axis].times(strides[axis]))
	}
	return sum
}

func lanesOf(at []index) int {
	width := 1
	for _, e := range at {
		width = max(width, e.lanes())
	}
	return width
}

func replaced[T any](list []T, i int, with T) []T {
	list = slices.Clone(list)
	list[i] = with
	return list
}

// dividing returns the greatest power of two, up to most, that divides n.
func dividing(n, most int) int { return min(n&-n, most) }
