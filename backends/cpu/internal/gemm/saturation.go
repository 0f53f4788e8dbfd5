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
	const run = 32
	most := rows * depth / elementsARisk
	if cap(w.risks) < most {
		w.risks = make([]place, 0, most)
	}
	for row := range rows {
		x := a.from(row, 0).data[:depth]
		for k := 0; k < depth; k += run {
			if k+run <= depth {
				words := (*[run]byte)(x[k:])
				if carries(words[:])|carries(words[8:])|carries(words[16:])|carries(words[24:]) == 0 {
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

// carries is not zero if one of the first four pairs of bytes sums to 256 or more.
func carries(x []byte) uint64 {
	const lows = 0x00ff00ff00ff00ff
	word := binary.LittleEndian.Uint64(x)
	return (word&lows + word>>8&lows) &^ lows
}

// saturates reports whether x0 and x1, by the first or second pair of some lane of a line, leave int16.
// It takes two lanes at a time, lifted so that a sum that fits has 2 in its upper half.
func saturates(line *[stepBytes]byte, pair int, x0, x1 uint64) bool {
	const both, signs = 1<<32 + 1, 0x8080808080808080
	lift, strays := (2<<16-math.MinInt16-128*(x0+x1))*both, uint64(0)
	for at := 0; at < stepBytes; at += 8 {
		codes := (binary.LittleEndian.Uint64(line[at:]) ^ signs) >> (pair & 1 * 16)
		strays |= (x0*(codes&(0xff*both)) + x1*(codes>>8&(0xff*both)) + lift) ^ (2 << 16 * both)
	}
	return strays&^(0xffff*both) != 0
}

// correctSaturation adds to the start of a strip, whose first step is the given one, what saturation will take.
func (w *Worker) correctSaturation(s *strip, step int) {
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
			if !saturates(line, k/2, uint64(x0), uint64(x1)) {
				continue
			}
			for column := range min(PanelRows, s.columns-first) {
				sum := x0*int32(int8(line[4*column+k&2])) + x1*int32(int8(line[4*column+k&2+1]))
				if sum == int32(int16(sum)) {
					continue
				}
				if start == nil {
					start = vec.Scratch(&w.corrected, s.rows*stripColumns)
					copyRows(matrixOf(start, stripColumns), s.start, s.rows, 4*s.columns)
					s.start = matrixOf(start, stripColumns)
				}
				start[at.row*stripColumns+first+column] += sum - min(max(sum, math.MinInt16), math.MaxInt16)
			}
		}
	}
}
