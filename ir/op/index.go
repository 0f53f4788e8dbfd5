package op

import (
	"iter"

	"github.com/seam/seam/ir"
)

// coordinates yields each flat index of shape with its coordinates, in row-major order.
// The slice is reused.
func coordinates(shape []int) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		at := make([]int, len(shape))
		for i := range ir.Count(shape) {
			if !yield(i, at) {
				return
			}
			for axis := len(at) - 1; axis >= 0; axis-- {
				if at[axis]++; at[axis] < shape[axis] {
					break
				}
				at[axis] = 0
			}
		}
	}
}

// offset returns the flat index of the coordinates at.
func offset(at, strides []int) int {
	i := 0
	for axis, stride := range strides {
		i += at[axis] * stride
	}
	return i
}

// broadcastStrides returns the strides that read a tensor of shape from as one of shape to.
func broadcastStrides(from, to []int) []int {
	strides := make([]int, len(to))
	for axis, stride := range ir.Strides(from) {
		if from[axis] != 1 {
			strides[len(to)-len(from)+axis] = stride
		}
	}
	return strides
}

// stretch returns t broadcast to shape: t itself if it has as many elements already.
func stretch(t *ir.Tensor, shape []int) *ir.Tensor {
	if t.Len() == ir.Count(shape) {
		return t
	}
	out := ir.NewTensor(t.DType, shape...)
	copyStrided(out, t, 0, broadcastStrides(t.Shape, shape))
	return out
}

// copyStrided fills dst with the elements of src at start + coordinates·strides.
func copyStrided(dst, src *ir.Tensor, start int, strides []int) {
	shape, size := dst.Shape, dst.DType.Size()
	run := size
	if last := len(shape) - 1; last >= 0 && strides[last] == 1 {
		run, shape, strides = size*shape[last], shape[:last], strides[:last]
	}
	if run == 0 {
		return
	}
	for i, at := range coordinates(shape) {
		copy(dst.Data[i*run:][:run], src.Data[(start+offset(at, strides))*size:])
	}
}

// dot sums the products of a and the first len(a) elements of b.
func dot[A, B float32 | float64](a []A, b []B) float64 {
	b = b[:len(a)]
	sum := 0.0
	for i, x := range a {
		// The conversion forbids a fused multiply-add, so that folded constants are the
		// same on every host.
		sum += float64(float64(x) * float64(b[i]))
	}
	return sum
}
