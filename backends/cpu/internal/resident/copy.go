package resident

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/kv"
)

// slots are a run's place in one head of a block: columns of the keys, and rows of the values.
type slots struct {
	layer        *layer
	keys, values []byte
	count        int
}

func (s slots) clear() {
	l := s.layer
	l.values.clear(s.values[:s.count*l.Dim*l.values.size()])
	size := l.keys.size()
	l.keys.clear(s.keys[:s.count*size])
	moveRows(s.keys, l.Slots*size, s.keys, 0, s.count*size, l.Dim)
}

// clear stores zeros.
func (s Storage) clear(dst []byte) {
	switch {
	case s.Zero == 0:
		clear(dst)
	case s.size() == 1:
		Fill(dst, byte(s.Zero))
	default:
		Fill(vec.As[uint16](dst), uint16(s.Zero))
	}
}

// Fill sets every element, at the speed of a copy.
func Fill[T any](dst []T, x T) {
	if len(dst) > 0 {
		dst[0] = x
	}
	for done := 1; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}

// A copier is one worker's memory.
type copier struct {
	vec     *vec.Kernels
	scratch []float32
}

// copy fills slots from a head's positions, beginning with first.
func (c *copier) copy(to slots, from kv.Head, first int) {
	l, n := to.layer, to.count*from.Dim
	most := kv.PageSize * from.Dim
	scratch := vec.Scratch(&c.scratch, 3*most)
	keys, values, room := scratch[:n], scratch[most:][:n], scratch[2*most:][:n]
	stored := vec.As[byte](room)
	if half := (vec.Encoding{Kind: vec.F16}); from.Format == kv.F16 {
		moveRows(stored, 2*to.count, from.Data[2*(from.Dim*kv.PageSize+first):], 2*kv.PageSize, 2*to.count, from.Dim)
		c.vec.Widen(half, keys, stored, vec.Run(n))
		c.vec.Widen(half, values, from.Data[2*first*from.Dim:], vec.Run(n))
	} else {
		for i := range to.count {
			from.Load(first+i, room[i*from.Dim:][:from.Dim], values[i*from.Dim:][:from.Dim])
		}
		c.vec.Transpose(keys, room, vec.Block{N: from.Dim, Rows: to.count, DstStride: to.count, XStride: from.Dim})
		if l.Half {
			c.vec.Apply(withinHalf, keys, keys)
			c.vec.Apply(withinHalf, values, values)
		}
	}
	c.encode(l.values.Storage, to.values, values)
	c.encode(l.keys.Storage, stored, keys)
	size := l.keys.size()
	moveRows(to.keys, l.Slots*size, stored, to.count*size, to.count*size, from.Dim)
}

var withinHalf = vec.Activation{Function: vec.Clip, Alpha: -kv.MaxHalf, Beta: kv.MaxHalf}

func (c *copier) encode(s Storage, dst []byte, x []float32) {
	if s.Encoded {
		c.vec.Narrow(s.Encoding, dst, x, vec.Run(len(x)))
	} else {
		copy(dst, vec.As[byte](x))
	}
}

// moveRows copies rows of n bytes, whose starts lie the strides apart.
func moveRows(dst []byte, dstStride int, src []byte, srcStride, n, rows int) {
	switch n {
	case 1:
		for r := range rows {
			dst[r*dstStride] = src[r*srcStride]
		}
	case 2:
		for r := range rows {
			*(*[2]byte)(dst[r*dstStride:]) = [2]byte(src[r*srcStride:])
		}
	default:
		for r := range rows {
			copy(dst[r*dstStride:][:n], src[r*srcStride:])
		}
	}
}
