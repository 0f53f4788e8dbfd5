package paged

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/kv"
)

func (a *Attention) store(worker, head int) { a.storeHeads(a.workers[worker], head, head+1) }

func (a *Attention) storeHeads(s *scratch, first, end int) {
	dim := a.HeadDim
	for row, position := range a.Positions {
		if position < 0 {
			continue
		}
		sequence, from, to := int(a.Sequences[row]), (row*a.KVHeads+first)*dim, (row*a.KVHeads+end)*dim
		k, v := a.K[from:to], a.V[from:to]
		page, slot := a.Cache.Tables[sequence][position/kv.PageSize], int(position%kv.PageSize)
		if page.Format == kv.Codes {
			for i := range end - first {
				a.storeCodes(s, kv.Head{Format: kv.Codes, Dim: dim, Data: a.head(page, first+i)}, slot, k[i*dim:][:dim], v[i*dim:][:dim])
			}
			continue
		}
		if page.Format != kv.F16 {
			for i := range end - first {
				a.Cache.StoreHead(a.Layer, first+i, sequence, int(position), k[i*dim:][:dim], v[i*dim:][:dim])
			}
			continue
		}
		if a.storeLate {
			a.fetch(a.head(page, first)) // the key touches every line, and attention reads the rest next
		}
		keys, values := a.narrow(&s.halves[0], k, s), a.narrow(&s.halves[1], v, s)
		for i := range end - first {
			data := vec.As[uint16](a.head(page, first+i))
			copy(data[slot*dim:], values[i*dim:][:dim])
			vec.Scatter(data[dim*kv.PageSize+slot:], keys[i*dim:][:dim], kv.PageSize)
		}
	}
}

func (a *Attention) storeCodes(s *scratch, h kv.Head, slot int, k, v []float32) {
	round := func(codes []byte, x []float32, scales int) {
		if scale := h.FitCodes(scales+2*slot, a.vec.Min(x), a.vec.Max(x)); scale > 0 {
			a.vec.Narrow(vec.Encoding{Kind: vec.I8, Scale: scale}, codes, x, vec.Run(len(x)))
		} else {
			clear(codes)
		}
	}
	at, key := &a.fields[kv.Codes], vec.As[byte](s.spare)[:h.Dim]
	round(h.Data[slot*h.Dim:][:h.Dim], v, at.ValueScales)
	round(key, k, at.KeyScales)
	vec.Scatter(h.Data[at.Keys+slot:], key, kv.PageSize)
}

// narrow returns x in fp16, in a reusable buffer.
func (a *Attention) narrow(buffer *[]uint16, x []float32, s *scratch) []uint16 {
	halves, clipped := vec.Scratch(buffer, len(x)), vec.Scratch(&s.clipped, len(x))
	a.vec.Apply(vec.Activation{Function: vec.Clip, Alpha: -kv.MaxHalf, Beta: kv.MaxHalf}, clipped, x)
	a.vec.Narrow(vec.Encoding{Kind: vec.F16}, vec.As[byte](halves), clipped, vec.Run(len(x)))
	return halves
}
