package tile

import (
	"slices"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
)

// run is neighbouring axes of a reshape's operand and of its result that hold
// the same elements. A part of it is a range of them that is a box on both sides.
type run struct {
	from, to axes
	// units are the multiples to which a range is tried rounded, finest first.
	units []int
}

// axes are some axes of a shape, from number first on.
type axes struct {
	first            int
	lengths, strides []int
}

func newAxes(shape []int, first, end int) axes {
	return axes{first, shape[first:end], ir.Strides(shape[first:end])}
}

func runsOf(from, to []int) (runs []run) {
	for i, o := 0, 0; i < len(from) && o < len(to); {
		firstIn, firstOut, left, right := i, o, from[i], to[o]
		for i, o = i+1, o+1; left != right; {
			if left < right {
				left, i = left*from[i], i+1
			} else {
				right, o = right*to[o], o+1
			}
		}
		r := run{from: newAxes(from, firstIn, i), to: newAxes(to, firstOut, o), units: []int{left}}
		for _, a := range r.from.strides {
			for _, b := range r.to.strides {
				r.units = append(r.units, a/gcd(a, b)*b)
			}
		}
		slices.Sort(r.units)
		r.units = slices.Compact(r.units)
		runs = append(runs, r)
	}
	return runs
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// flat returns the range from the first element of box to its last.
func (a axes) flat(box Box) Span {
	s := Span{0, 1}
	for i, stride := range a.strides {
		s.Lo += box[a.first+i].Lo * stride
		s.Hi += (box[a.first+i].Hi - 1) * stride
	}
	return s
}

// set makes box the range s, and reports whether that range is a box at all.
func (a axes) set(box Box, s Span) bool {
	count := 1
	for i, stride := range a.strides {
		span := Span{s.Lo / stride % a.lengths[i], (s.Hi-1)/stride%a.lengths[i] + 1}
		box[a.first+i], count = span, count*max(span.Hi-span.Lo, 0)
	}
	return count == s.Hi-s.Lo
}

// widen grows a box of the result, in place, until the operand has a like one.
// It leaves that in operand.
func (r run) widen(result, operand Box) {
	wanted := r.to.flat(result)
	for _, unit := range r.units {
		s := Span{wanted.Lo / unit * unit, arith.RoundUp(wanted.Hi, unit)}
		if r.to.set(result, s) && r.from.set(operand, s) {
			return
		}
	}
}
