package resident

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/kv"
)

// A copier is one worker's memory.
type copier struct {
	vec     *vec.Kernels
	scratch []float32
}

// clear stores zeros in a run of a layer's slots.
func (l *layer) clear(keys, values []byte, r run) {
	for head := range l.Heads {
		l.values.clear(values[(head*l.Slots+r.slot)*l.Dim*l.values.size():][:r.count*l.Dim*l.values.size()])
	}
	size := l.keys.size()
	first := keys[r.slot*size:]
	l.keys.clear(first[:r.count*size])
	moveRows(first, l.Slots*size, first, 0, r.count*size, l.Heads*l.Dim)
}

func (s Storage) clear(dst []byte) {
	switch {
	case s.Zero == 0:
		clear(dst)
	case s.size() == 1:
		vec.Fill(dst, byte(s.Zero))
	default:
		vec.Fill(vec.As[uint16](dst), uint16(s.Zero))
	}
}

// copy fills a run of a layer's slots from the layer's heads in the run's page.
func (c *copier) copy(l *layer, keys, values, heads []byte, r run) {
	n, most := r.count*l.Dim*l.Heads, kv.PageSize*l.Dim*l.Heads
	scratch := vec.Scratch(&c.scratch, 3*most)
	k, v, room := scratch[:n], scratch[most:][:n], scratch[2*most:][:n]
	switch {
	case r.page.Format == kv.F16:
		c.widen(l, k, v, vec.As[byte](room), heads, r)
	case r.page.Format == kv.Codes && !l.Half:
		c.decode(l, k, v, vec.As[byte](room), heads, r)
	default:
		c.load(l, k, v, room, heads, r)
	}
	size := l.keys.size()
	moveRows(keys[r.slot*size:], l.Slots*size, c.encode(l.keys.Storage, room, k), r.count*size, r.count*size, l.Heads*l.Dim)
	row := l.Dim * l.values.size()
	moveRows(values[r.slot*row:], l.Slots*row, c.encode(l.values.Storage, room, v), r.count*row, r.count*row, l.Heads)
}

// widen reads fp16 heads, as keys [Heads][Dim][count] and values [Heads][count][Dim].
func (c *copier) widen(l *layer, k, v []float32, room, heads []byte, r run) {
	half, size, part := vec.Encoding{Kind: vec.F16}, len(heads)/l.Heads, r.count*l.Dim
	for head := range l.Heads {
		moveRows(room[2*head*part:], 2*r.count, heads[head*size+2*(l.Dim*kv.PageSize+r.first):], 2*kv.PageSize, 2*r.count, l.Dim)
	}
	c.vec.Widen(half, k, room, vec.Run(len(k)))
	c.vec.Widen(half, v, heads[2*r.first*l.Dim:], vec.Block{N: part, Rows: l.Heads, DstStride: part, XStride: size / 2})
}

// decode is widen for kv.Codes.
func (c *copier) decode(l *layer, k, v []float32, room, heads []byte, r run) {
	at, part := kv.Codes.Fields(l.Dim), r.count*l.Dim
	for head := range l.Heads {
		from, keys := kv.Head{Format: kv.Codes, Dim: l.Dim, Data: heads[head*at.End:][:at.End]}, k[head*part:][:part]
		codes := func(scales, slot int) vec.Encoding {
			return vec.Encoding{Kind: vec.I8, Scale: from.Scale(scales + 2*slot)}
		}
		for i := range r.count {
			c.vec.Widen(codes(at.ValueScales, r.first+i), v[head*part+i*l.Dim:], from.Data[(r.first+i)*l.Dim:], vec.Run(l.Dim))
		}
		if r.count == 1 {
			vec.Gather(room[:l.Dim], from.Data[at.Keys+r.first:], kv.PageSize)
			c.vec.Widen(codes(at.KeyScales, r.first), keys, room, vec.Run(l.Dim))
			continue
		}
		scales := vec.As[float32](room)[:r.count]
		c.vec.Widen(vec.Encoding{Kind: vec.F16}, scales, from.Data[at.KeyScales+2*r.first:], vec.Run(r.count))
		c.vec.Widen(vec.Encoding{Kind: vec.I8, Scale: 1}, keys, from.Data[at.Keys+r.first:], vec.Block{N: r.count, Rows: l.Dim, DstStride: r.count, XStride: kv.PageSize})
		c.vec.CombineRows(vec.Mul, keys, keys, scales, vec.Pairing{Form: vec.Vectors, N: r.count, Rows: l.Dim, AStride: r.count})
	}
}

// load is widen for any format.
func (c *copier) load(l *layer, k, v, room []float32, heads []byte, r run) {
	size, part := len(heads)/l.Heads, r.count*l.Dim
	for head := range l.Heads {
		from := kv.Head{Format: r.page.Format, Dim: l.Dim, Data: heads[head*size:][:size]}
		for i := range r.count {
			from.Load(r.first+i, room[i*l.Dim:][:l.Dim], v[head*part+i*l.Dim:][:l.Dim])
		}
		c.vec.Transpose(k[head*part:], room, vec.Block{N: l.Dim, Rows: r.count, DstStride: r.count, XStride: l.Dim})
	}
	if withinHalf := (vec.Activation{Function: vec.Clip, Alpha: -kv.MaxHalf, Beta: kv.MaxHalf}); l.Half {
		c.vec.Apply(withinHalf, k, k)
		c.vec.Apply(withinHalf, v, v)
	}
}

// encode returns x as it is stored. It may use room.
func (c *copier) encode(s Storage, room, x []float32) []byte {
	if !s.Encoded {
		return vec.As[byte](x)
	}
	c.vec.Narrow(s.Encoding, vec.As[byte](room), x, vec.Run(len(x)))
	return vec.As[byte](room)
}

// moveRows copies rows of n bytes, whose starts lie the strides apart.
func moveRows(dst []byte, dstStride int, src []byte, srcStride, n, rows int) {
	switch {
	case n == 1 && srcStride == 1:
		vec.Scatter(dst, src[:rows], dstStride)
	case n == 2 && srcStride == 2 && dstStride%2 == 0 && len(dst)%2 == 0:
		vec.Scatter(vec.As[uint16](dst), vec.As[uint16](src)[:rows], dstStride/2)
	case n == 2 && dstStride == 2 && srcStride == 2*kv.PageSize:
		vec.Gather(vec.As[uint16](dst)[:rows], vec.As[uint16](src), srcStride/2)
	default:
		for r := range rows {
			copy(dst[r*dstStride:][:n], src[r*srcStride:])
		}
	}
}
