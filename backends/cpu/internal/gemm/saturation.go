package gemm

import (
	"encoding/binary"
	"math"

	"github.com/seam/seam/backends/cpu/internal/vec"
)

// On AVX2, quads add each two products in int16, with saturation. That takes two weights whose sum is
// past ±128 and two activations whose sum is past 256. Weights of 7 bits have no such pair, and what
// comes from a ReLU has few, so the rare loss is computed here and given to the sums beforehand.

const (
	safeWeights     = 128
	safeActivations = 256
	// With more than one risky pair in this many elements, mending costs more than quads save.
	elementsARisk = 256
)

// place is where a pair of activations starts in a part.
type place struct{ row, k int }

// neverSaturates reports whether b is safe with any activations.
func (b *Codes) neverSaturates() bool {
	if b.Nibbles {
		return b.Factors == nil
	}
	codes := vec.As[int8](b.Data[:ceilDiv(b.First+b.Rows, PanelRows)*b.steps()*stepBytes])
	for i := 1; i < len(codes); i += 2 {
		if uint(int(codes[i-1])+int(codes[i])+safeWeights) > 2*safeWeights {
			return false
		}
	}
	return true
}

// findRisks lists the pairs of a's bytes that may saturate, and reports whether they are few enough.
// Depth is even.
func (w *Worker) findRisks(a matrix, rows, depth int) bool {
	const run, topBits = 32, 0x8080808080808080
	most := rows * depth / elementsARisk
	if cap(w.risks) < most {
		w.risks = make([]place, 0, most)
	}
	for row := range rows {
		x := a.from(row, 0).data[:depth]
		for k := 0; k < depth; k += run {
			if k+run <= depth {
				words, word := (*[run]byte)(x[k:]), binary.LittleEndian.Uint64
				if (word(words[:])|word(words[8:])|word(words[16:])|word(words[24:]))&topBits == 0 {
					continue
				}
			}
			for i := k; i < min(k+run, depth); i += 2 {
				if int(x[i])+int(x[i+1]) <= safeActivations {
					continue
				}
				if len(w.risks) == most {
					w.risks = w.risks[:0]
					return false
				}
				w.risks = append(w.risks, place{row, i})
			}
		}
	}
	return true
}

// mend adds to the start of a strip, whose first step is the given one, what saturation will take.
func (w *Worker) mend(s *strip, step int) {
	var start []int32
	for _, at := range w.risks {
		k := at.k - 4*step
		if k < 0 || k >= 4*s.depth {
			continue
		}
		x := s.a.from(at.row, 0).data[k:]
		x0, x1 := int32(x[0]), int32(x[1])
		for first := 0; first < s.columns; first += PanelRows {
			line := (*[stepBytes]byte)(s.weightsFrom(first).data[k/4*stepBytes:])
			for column := range min(PanelRows, s.columns-first) {
				sum := x0*int32(int8(line[4*column+k&2])) + x1*int32(int8(line[4*column+k&2+1]))
				if sum == int32(int16(sum)) {
					continue
				}
				if start == nil {
					start = vec.Room(&w.mended, s.rows*stripColumns)
					copyRows(matrixOf(start, stripColumns), s.start, s.rows, 4*s.columns)
					s.start = matrixOf(start, stripColumns)
				}
				start[at.row*stripColumns+first+column] += sum - min(max(sum, math.MinInt16), math.MaxInt16)
			}
		}
	}
}
