// Package scan computes op.Scan for one head at a time, in chunks of kv.Recent rows.
//
// Within a chunk the state stands still. One product reads it for all the chunk's queries and keys, another
// gives their products with one another, and what the rows write to each other is worked out from those. A third
// product later folds the whole chunk into the state. So the state is read twice and written once for each chunk.
// A step may end inside a chunk and the next go on in it, with the same results to the bit.
package scan

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

const (
	chunk = kv.Recent
	// faint is the factor below which a row counts as forgotten, so that no product is subnormal, and slow.
	faint = 1e-18
)

// Worker is one thread's scratch memory.
type Worker struct {
	multiplier                     vec.Multiplier
	probes, seen, columns, weighed []float32
	dots                           [2 * chunk * chunk]float32
	decays, factors                [chunk]float32
}

func times(a, b float32) float32 {
	if a*b < faint {
		return 0
	}
	return a * b
}

// Advance does a stage for one head, up to its rows.
func (w *Worker) Advance(k *vec.Kernels, o op.Scan, s *kv.Stage, head int) op.ScanHead {
	h, n, width := o.Head(s, head), s.FoldTo-s.FoldFrom, o.ValueDim
	if s.Clear {
		clear(h.Matrix)
	}
	if n > 0 {
		weighed, kept := vec.Scratch(&w.weighed, n*width), float32(1)
		for row := s.FoldTo - 1; row >= s.FoldFrom; row-- {
			k.Scale(weighed[(row-s.FoldFrom)*width:], h.Written[row*width:][:width], kept)
			kept = times(kept, h.Decays[row])
		}
		k.Multiply(&w.multiplier, h.Matrix, kept, h.Keys[s.FoldFrom*o.KeyDim:], weighed,
			vec.Product{Rows: o.KeyDim, N: width, Depth: n, DstStride: width, ARow: 1, AColumn: o.KeyDim, BStride: width})
	}
	copy(h.Save, h.Matrix)
	return h
}

// Compute writes one head's results for a stage's rows to y, and adds those rows to its journal.
func (w *Worker) Compute(k *vec.Kernels, o op.Scan, h op.ScanHead, s *kv.Stage, head int, y []float32, in []*ir.Tensor) {
	n, width := s.Rows, o.ValueDim
	seen := w.read(k, o, h, w.gather(k, o, h, s, head, in))
	// mix sets a row of seen to keep times itself, plus the first rows of from under w.factors.
	mix := func(row int, keep float32, from []float32, rows int) []float32 {
		dst := seen[row*width:][:width]
		k.Multiply(&w.multiplier, dst, keep, w.factors[:], from, vec.Product{Rows: 1, N: width, Depth: rows, AColumn: 1, BStride: width})
		return dst
	}
	kept := float32(1) // of the state; w.decays has the same for each earlier row
	pass := func(entry int) {
		for i := range entry {
			w.decays[i] = times(w.decays[i], h.Decays[entry])
		}
		w.decays[entry], kept = 1, times(kept, h.Decays[entry])
	}
	for entry := range s.Held {
		pass(entry)
	}
	for t := range n {
		at, entry := ((s.Row+t)*o.Heads+head)*width, s.Held+t
		v, written := ir.View[float32](in[2])[at:][:width], h.Written[entry*width:][:width]
		decay, strength := o.Gates(in, s.Row+t, head)
		h.Decays[entry] = decay
		if pass(entry); o.Delta {
			for i := range entry {
				w.factors[i] = -strength * w.decays[i] * w.dots[(n+t)*chunk+i]
			}
			w.factors[entry] = strength
			copy(written, v)
			copy(written, mix(n+t, -strength*kept, h.Written, entry+1))
		} else {
			k.Scale(written, v, strength)
		}
		for i := range entry + 1 {
			w.factors[i] = w.decays[i] * w.dots[t*chunk+i]
		}
		result := mix(t, kept, h.Written, entry+1)
		if !o.Delta {
			w.factors[0] = ir.View[float32](in[6])[head]
			mix(t, 1, v, 1)
		}
		copy(y[at:], result)
	}
}

// gather puts the keys in the journal. It returns the queries, which the keys follow for the delta rule.
func (w *Worker) gather(k *vec.Kernels, o op.Scan, h op.ScanHead, s *kv.Stage, head int, in []*ir.Tensor) []float32 {
	dim := o.KeyDim
	probes := vec.Scratch(&w.probes, 2*s.Rows*dim)
	place := func(dst []float32, operand, t int, length float64) {
		if x := ir.View[float32](in[operand])[o.KeyAt(s.Row+t, head):][:dim]; o.Delta {
			k.Scale(dst[t*dim:], x, float32(length/math.Sqrt(k.SumSquares(x, 0)+op.UnitEpsilon)))
		} else {
			copy(dst[t*dim:], x)
		}
	}
	for t := range s.Rows {
		place(probes, 0, t, 1/math.Sqrt(float64(dim)))
		place(h.Keys[s.Held*dim:], 1, t, 1)
	}
	if !o.Delta {
		return probes[:s.Rows*dim]
	}
	copy(probes[s.Rows*dim:], h.Keys[s.Held*dim:])
	return probes
}

// read returns what the probes see in the state, and leaves their products with the journal's keys in w.dots.
func (w *Worker) read(k *vec.Kernels, o op.Scan, h op.ScanHead, probes []float32) []float32 {
	dim, width, rows := o.KeyDim, o.ValueDim, len(probes)/o.KeyDim
	seen, columns := vec.Scratch(&w.seen, rows*width), vec.Scratch(&w.columns, dim*chunk)
	k.Multiply(&w.multiplier, seen, 0, probes, h.Matrix, vec.Product{Rows: rows, N: width, Depth: dim, DstStride: width, ARow: dim, AColumn: 1, BStride: width})
	k.Transpose(columns, h.Keys, vec.Block{N: dim, Rows: chunk, DstStride: chunk, XStride: dim})
	k.Multiply(&w.multiplier, w.dots[:], 0, probes, columns, vec.Product{Rows: rows, N: chunk, Depth: dim, DstStride: chunk, ARow: dim, AColumn: 1, BStride: chunk})
	return seen
}
