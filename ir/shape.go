package ir

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Dim is the length of one axis: a number, a name, or unknown. Dims of one name are equal
// throughout a run.
type Dim struct {
	Size int    // negative when not known before the run
	Name string // only where Size is negative
	Max  int    // a named dimension's upper bound, or 0 for none
}

// Unknown is a dimension about which nothing is known before the run.
var Unknown = Dim{Size: -1}

// Fixed returns a dimension of length n.
func Fixed(n int) Dim { return Dim{Size: n} }

// Named returns a dimension that a run binds; limit is its upper bound, or 0 for none.
func Named(name string, limit int) Dim { return Dim{Size: -1, Name: name, Max: limit} }

// Known reports whether d is a number.
func (d Dim) Known() bool { return d.Size >= 0 }

// Conflicts reports whether d and e can never be equal.
func (d Dim) Conflicts(e Dim) bool { return d.Known() && e.Known() && d.Size != e.Size }

func (d Dim) String() string {
	switch {
	case d.Known():
		return strconv.Itoa(d.Size)
	case d.Name == "":
		return "?"
	case d.Max > 0:
		return fmt.Sprintf("%s<=%d", d.Name, d.Max)
	}
	return d.Name
}

// Shape lists a tensor's dimensions, outermost first.
type Shape []Dim

// ShapeOf returns the shape with the given lengths. A negative one is unknown.
func ShapeOf(sizes ...int) Shape {
	s := make(Shape, len(sizes))
	for i, n := range sizes {
		s[i] = Dim{Size: max(n, -1)}
	}
	return s
}

// Sizes returns the lengths, -1 for those not known, and whether all are known.
func (s Shape) Sizes() (sizes []int, static bool) {
	sizes, static = make([]int, len(s)), true
	for i, d := range s {
		sizes[i] = d.Size
		static = static && d.Known()
	}
	return sizes, static
}

// Bounds returns the largest length that each axis can have, 1 standing in for an axis
// without a bound, and whether all have one.
func (s Shape) Bounds() (sizes []int, bounded bool) {
	sizes, bounded = make([]int, len(s)), true
	for i, d := range s {
		switch {
		case d.Known():
			sizes[i] = d.Size
		case d.Max > 0:
			sizes[i] = d.Max
		default:
			sizes[i], bounded = 1, false
		}
	}
	return sizes, bounded
}

func (s Shape) String() string {
	words := make([]string, len(s))
	for i, d := range s {
		words[i] = d.String()
	}
	return "[" + strings.Join(words, ",") + "]"
}

// Count returns the product of sizes, saturating at math.MaxInt.
func Count(sizes []int) int {
	n := 1
	for _, size := range sizes {
		switch {
		case size <= 0:
			return 0
		case n|size >= 1<<15 && n > math.MaxInt/size:
			n = math.MaxInt
		default:
			n *= size
		}
	}
	return n
}

// Strides returns the distance in elements between neighbours on each row-major axis.
func Strides(sizes []int) []int {
	strides, step := make([]int, len(sizes)), 1
	for i := len(sizes) - 1; i >= 0; i-- {
		strides[i] = step
		step *= sizes[i]
	}
	return strides
}

// Axis resolves an axis that may count from the end.
func Axis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("axis %d is outside a tensor of rank %d", axis, rank)
	}
	return (axis + rank) % rank, nil
}

// Broadcast returns the shape that NumPy's rules give to a and b together.
func Broadcast(a, b Shape) (Shape, error) {
	long, short := a, b
	if len(long) < len(short) {
		long, short = short, long
	}
	out := append(Shape{}, long...)
	for i, d := range short {
		switch o := &out[len(long)-len(short)+i]; {
		case d.Size == 1 || d == *o:
		case o.Size == 1:
			*o = d
		case d.Conflicts(*o):
			return nil, fmt.Errorf("shapes %v and %v do not broadcast", a, b)
		case d.Known():
			*o = d
		case !o.Known():
			*o = Unknown
		}
	}
	return out, nil
}

// Around views a shape as [outer, length, inner] about a valid axis, which may count from the end.
func Around(shape []int, axis int) (outer, length, inner int) {
	axis = (axis + len(shape)) % len(shape)
	return Count(shape[:axis]), shape[axis], Count(shape[axis+1:])
}
