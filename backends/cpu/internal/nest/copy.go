package nest

import (
	"math"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
)

// Copy moves elements from one strided array to another.
type Copy struct {
	nest     Nest // of the destination, then the source
	size     int  // of an element, in bytes
	to, from int  // where element 0 is
}

// NewCopy plans the copy of a shape of elements of 1, 2, 4 or 8 bytes. The element at coordinates x goes
// from position from + x·fromStrides to position to + x·toStrides, which are not negative.
func NewCopy(size int, shape []int, to int, toStrides []int, from int, fromStrides []int) *Copy {
	n := New(shape, toStrides, fromStrides)
	// A transposition reads the source's own rows in the loop around the innermost.
	if i := slices.IndexFunc(n, func(a Axis) bool { return a.Strides[1] == 1 }); i >= 0 && n.Inner().Strides[1] > 1 {
		axis := n[i]
		n = slices.Insert(slices.Delete(n, i, i+1), len(n)-2, axis)
		// Threads share the longer of the two, so that each has whole tiles.
		if last := len(n) - 1; n[last].Strides[0] == 1 && n[last].Length > axis.Length {
			n[last-1], n[last] = n[last], axis
		}
	}
	return &Copy{n, size, to, from}
}

// Len returns the number of elements.
func (c *Copy) Len() int { return c.nest.Len() }

// Run copies the elements from first up to end, in an order of the Copy's choosing.
func (c *Copy) Run(k *vec.Kernels, dst, src []byte, first, end int) {
	c.nest.Each(first, end, math.MaxInt, func(at Offsets, rows, length int) {
		b := block{c.to + at[0], c.from + at[1], rows, length, c.nest.Rows().Strides, c.nest.Inner().Strides}
		if b.strides[1] == 1 && b.rowStrides[0] == 1 && b.rowStrides[1] > 1 {
			b = block{b.to, b.from, length, rows, b.strides, b.rowStrides}
		}
		switch c.size {
		case 1:
			copyBlock(b, dst, src)
		case 2:
			copyBlock(b, vec.As[uint16](dst), vec.As[uint16](src))
		case 4:
			copyWords(k, b, vec.As[float32](dst), vec.As[float32](src))
		default:
			copyBlock(b, vec.As[uint64](dst), vec.As[uint64](src))
		}
	})
}

type block struct {
	to, from, rows, length int
	rowStrides, strides    Offsets
}

func (b block) transposes() bool {
	return b.strides[0] == 1 && b.rowStrides[1] == 1 && b.strides[1] > 1
}

func (b block) transposition() vec.Block {
	return vec.Block{N: b.rows, Rows: b.length, DstStride: b.rowStrides[0], XStride: b.strides[1]}
}

func (b block) runs() bool { return b.strides[0] == 1 && b.strides[1] == 1 }

func copyWords(k *vec.Kernels, b block, dst, src []float32) {
	switch {
	case b.transposes():
		k.Transpose(dst[b.to:], src[b.from:], b.transposition())
	case b.runs() && b.rowStrides[1] >= 0:
		k.Copy(dst[b.to:], src[b.from:], vec.Block{N: b.length, Rows: b.rows, DstStride: b.rowStrides[0], XStride: b.rowStrides[1]})
	default:
		copyBlock(b, dst, src)
	}
}

func copyBlock[T vec.Number](b block, dst, src []T) {
	if b.transposes() {
		vec.TransposeAny(dst[b.to:], src[b.from:], b.transposition())
		return
	}
	for r := range b.rows {
		to, from := b.to+r*b.rowStrides[0], b.from+r*b.rowStrides[1]
		if b.runs() {
			copy(dst[to:][:b.length], src[from:])
			continue
		}
		for range b.length {
			dst[to] = src[from]
			to, from = to+b.strides[0], from+b.strides[1]
		}
	}
}
