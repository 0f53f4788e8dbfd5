package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// SMMLA takes eight bytes of two rows in each operand. Shuffling them into that order takes a third of
// a tile's instructions, so with enough rows it is done once, in copies.

const (
	fewestJoinedRows = 2 * tallest // that repay copying the weights
	joinedSteps      = 512         // of a block, whose copy stays in the second-level cache
)

// joinedRows interleaves each two rows of bytes by eight, in the room of both, with the bits of flip
// inverted. A last, odd row is joined to itself, and rows are padded with anything.
func (w *Worker) joinedRows(a matrix, rows, depth int, flip byte) matrix {
	stride, whole := arith.RoundUp(depth, 8), depth/8*8
	// A block starts twice as far into a pair as into a row, so its bounds are checked a row further on.
	joined := matrix{vec.Scratch(&w.recoded, (rows+1)*stride), stride}
	flips, last := int(flip)*0x01010101, a.from(rows-1, 0).data[:depth]
	if w.joinRows(joined.data, a.data, rows/2, whole/8, stride, a.stride, flips); rows%2 == 1 {
		w.joinRows(joined.from(rows-1, 0).data, last, 1, whole/8, stride, 0, flips)
	}
	for row := 0; whole < depth && row < rows; row++ {
		dst := joined.from(row&^1, 0).data[2*whole+row%2*8:]
		for k, code := range a.from(row, 0).data[whole:depth] {
			dst[k] = code ^ flip
		}
	}
	return joined
}

// joinWeights replaces a strip's quads by their copy, which zeros pad to an even depth.
func (w *Worker) joinWeights(s *strip) {
	panels, depth := arith.CeilDiv(s.columns, PanelRows), arith.RoundUp(s.depth, 2)
	joined := matrix{vec.Scratch(&w.widened, panels*depth*stepBytes), depth * stepBytes}
	for i := range panels {
		w.joinSteps(joined.from(i, 0).data, s.b.from(i, 0).data[:s.depth*stepBytes], s.depth)
	}
	s.b, s.depth = joined, depth
}

// runColumnsInSquares computes the columns that fill the largest tiles, if their sums start from one row and end
// as bytes, and so need never leave SMMLA's order. It returns how many it computed.
func (w *Worker) runColumnsInSquares(s *strip) int {
	const width = 16
	if s.method != joinedOctets || s.codeBytes != 1 || s.start.stride != 0 || s.columns < width {
		return 0
	}
	t := &w.tile
	t.count, t.across, t.aStride, t.cStride = s.rows/tallest, s.columns/width, s.a.stride, s.c.stride
	rows, columns := t.count*tallest, t.across*width
	t.a, t.b, t.c = s.a.address(rows, s.depth), addressOf(s.b.data), s.c.address(rows, columns/4)
	t.start, t.addend, t.scale = s.start.address(1, columns), s.addend.address(1, columns), addressOf(s.scale[:columns])
	if w.encodeSquares(t); rows < s.rows {
		rest := *s
		rest.rows, rest.a, rest.c = s.rows-rows, s.a.from(rows, 0), s.c.from(rows, 0)
		w.runColumns(&rest, 0, columns)
	}
	return columns
}
