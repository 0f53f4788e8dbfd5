// Package nest walks several strided arrays together, in as few and as long runs as it can.
package nest

import "slices"

// Offsets holds a count of elements for each array.
type Offsets [4]int

// Axis is one loop.
type Axis struct {
	Length  int
	Strides Offsets
}

// Nest is loops over the elements of a shape, outermost first. It has at least two.
type Nest []Axis

// New returns the loops over a shape, for arrays with the given strides. Axes that every array runs
// through as one are merged.
func New(shape []int, strides ...[]int) Nest {
	var n Nest
	for i, length := range shape {
		axis, whole := Axis{Length: length}, Offsets{}
		for array, s := range strides {
			axis.Strides[array], whole[array] = s[i], s[i]*length
		}
		switch last := len(n) - 1; {
		case length == 1:
		case last >= 0 && n[last].Strides == whole:
			n[last] = Axis{n[last].Length * length, axis.Strides}
		default:
			n = append(n, axis)
		}
	}
	if len(n) == 0 {
		n = Nest{{1, Offsets{1, 1, 1, 1}}}
	}
	if len(n) == 1 {
		n = Nest{{Length: 1}, n[0]}
	}
	return n
}

// Broadcast returns the strides that read a row-major array of shape from as one of shape to.
func Broadcast(from, to []int) []int {
	strides, stride := make([]int, len(to)), 1
	for i, length := range slices.Backward(from) {
		if length != 1 {
			strides[len(to)-len(from)+i] = stride
		}
		stride *= length
	}
	return strides
}

// Inner returns the innermost loop.
func (n Nest) Inner() Axis { return n[len(n)-1] }

// Rows returns the loop around the innermost.
func (n Nest) Rows() Axis { return n[len(n)-2] }

// Len returns the number of elements.
func (n Nest) Len() int {
	count := 1
	for _, axis := range n {
		count *= axis.Length
	}
	return count
}

// At returns where element i is in each array.
func (n Nest) At(i int) (at Offsets) {
	for _, axis := range slices.Backward(n) {
		index := i % axis.Length
		i /= axis.Length
		for array, stride := range axis.Strides {
			at[array] += index * stride
		}
	}
	return at
}

// Each covers the elements from first up to end with blocks of at most limit: some steps of the Rows
// loop, each of length steps of the Inner one.
func (n Nest) Each(first, end, limit int, visit func(at Offsets, rows, length int)) {
	width, height := n.Inner().Length, n.Rows().Length
	for first < end {
		left, rows := min(end-first, limit), 1
		length := min(width-first%width, left)
		if length == width {
			rows = min(height-first/width%height, left/width)
		}
		visit(n.At(first), rows, length)
		first += rows * length
	}
}
