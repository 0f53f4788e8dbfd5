package gemm

import (
	"math"
	"math/bits"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// On AVX2, a span of steps is summed in int16, with two products from each step. Such a sum fits if it would with the
// greatest weight that any column has in each place. What comes from a ReLU seldom fails that, so the rare loss is
// computed here and given to the sums beforehand. With weights of 7 bits, a single step loses nothing at all.

const (
	safeWeights = 128
	// Bounds count in fours, so that no sum of products with them wraps.
	boundUnit = 4
	safeSum   = math.MaxInt16 / boundUnit
)

const longestSpan = 4

// spans lists AVX2's methods, the fastest first. A risk among fewer elements than rarity costs more to mend than the
// method saves over the next.
var spans = [...]span{{quadsBy4, 4, 2048}, {quadsBy2, 2, 400}, {quadsBy1, 1, 256}}

type span struct {
	method        method
	steps, rarity int
}

// place is where the steps of a sum that may not fit start in a part.
type place struct{ row, step int }

// neverSaturates reports whether b is safe in quads with any activations.
func (b *Codes) neverSaturates() bool {
	if b.Nibbles {
		return b.Factors == nil
	}
	codes := vec.As[int8](b.Data[:arith.CeilDiv(b.First+b.Rows, PanelRows)*b.steps()*stepBytes])
	for i := 1; i < len(codes); i += 2 {
		if uint(int(codes[i-1])+int(codes[i])+safeWeights) > 2*safeWeights {
			return false
		}
	}
	return true
}

// findBounds gives each place along b's depth a bound on the magnitudes of its weights.
func (w *Worker) findBounds(b *Codes) {
	const vector = 32
	steps := b.steps()
	b.bounds = vec.Scratch(&b.bounds, 4*steps)
	if b.Nibbles {
		vec.Repeat(b.bounds, []byte{safeWeights / boundUnit})
		return
	}
	sizes := vec.Scratch(&w.recoded, steps*vector)
	clear(sizes)
	for row := -b.First; row < b.Rows; row += PanelRows {
		w.raiseSizes(sizes, b.block(row, 0).data[:steps*stepBytes], steps)
	}
	clear(b.bounds)
	for i, size := range sizes {
		at := i/vector*4 + i%4
		b.bounds[at] = max(b.bounds[at], (size+boundUnit-1)/boundUnit)
	}
}

// weighRisks chooses the fastest of AVX2's methods for some rows, and lists what it must mend. It reports false if
// only pairs will do.
func (w *Worker) weighRisks(how *arithmetic, b *Codes, a matrix, rows int) bool {
	for _, s := range spans {
		if s.steps == 1 && b.small || (s.steps == 1 || rows >= 4) && b.steps()%s.steps == 0 && w.findRisks(a, rows, b.bounds, s) {
			if w.span = s.steps; rows >= 4 { // fewer take the wider tiles of quads
				how.method, how.block = s.method, arith.RoundUp(how.block, s.steps)
			}
			return true
		}
	}
	return false
}

// findRisks lists the sums over a span that may not fit, and reports whether they are few enough.
func (w *Worker) findRisks(a matrix, rows int, bounds []byte, s span) bool {
	const band = 16
	depth := len(bounds) / 4
	vectors, most := depth/markedSteps, 4*rows*depth/s.rarity
	for first := 0; first < rows; first += band {
		// Twice the share of the rows so far is enough to give up.
		count, limit := min(band, rows-first), min(most, 2*most*(first+band)/rows)
		marks := vec.Scratch(&w.marks, arith.RoundUp(count*vectors, marksAtOnce))
		clear(marks[count*vectors:])
		a.from(first, 0).address(count, depth)
		w.markRisks[s.steps](marks, a.from(first, 0).data, bounds, count, vectors, a.stride, safeSum*0x10001)
		w.listMarks(marks, first, vectors, s.steps, limit)
		for step := vectors * markedSteps; step < depth; step += s.steps {
			for row := first; row < first+count && len(w.risks) <= limit; row++ {
				if risky(a.from(row, step).data[:4*s.steps], bounds[4*step:]) {
					w.risks = append(w.risks, place{row, step})
				}
			}
		}
		if len(w.risks) > limit {
			w.risks = w.risks[:0]
			return false
		}
	}
	return true
}

const markedSteps, marksAtOnce = 8, 8

// listMarks adds the risks of the rows from first on, until there are more than limit.
func (w *Worker) listMarks(marks []uint32, first, vectors, steps, limit int) {
	for at := 0; at < len(marks) && len(w.risks) <= limit; at += marksAtOnce {
		if m := (*[marksAtOnce]uint32)(marks[at:]); m[0]|m[1]|m[2]|m[3]|m[4]|m[5]|m[6]|m[7] == 0 {
			continue
		}
		for i := at; i < at+marksAtOnce; i++ {
			for mark := marks[i]; mark != 0; {
				step := bits.TrailingZeros32(mark) / 4
				w.risks, mark = append(w.risks, place{first + i/vectors, i%vectors*markedSteps + step}), mark&^(1<<(4*(step+steps))-1)
			}
		}
	}
}

// risky is markRisks for the bytes of one span.
func risky(x, bounds []byte) bool {
	var sums [2]int
	for i, code := range x {
		sums[i/2%2] += int(code) * int(bounds[i])
	}
	return max(sums[0], sums[1]) > safeSum
}

// correctSaturation adds to the start of a strip, whose first step is the given one, what int16 will lose.
func (w *Worker) correctSaturation(s *strip, first int) {
	if len(w.risks) == 0 {
		return
	}
	start := vec.Scratch(&w.corrected, s.rows*stripColumns)
	w.vec.Copy(start, vec.As[float32](s.start.data), vec.Block{N: s.columns, Rows: s.rows, DstStride: stripColumns, XStride: s.start.stride / 4})
	s.start = matrixOf(start, stripColumns)
	mend, sums := w.mend[w.span], s.start.data
	for column := 0; column < s.columns; column += PanelRows {
		panel := s.b.from(column/PanelRows, 0).data
		for _, at := range w.risks {
			if step := at.step - first; step >= 0 && step < s.depth {
				mend((*[stepBytes]byte)(sums[4*(at.row*stripColumns+column):]), &s.a.data[at.row*s.a.stride+4*step], &panel[step*stepBytes])
			}
		}
	}
}
