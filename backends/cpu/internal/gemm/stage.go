package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// Weights that tiles cannot read as they are stored are converted a block at a time, into memory that
// stays in the cache. No converted copy of a whole matrix is ever kept.

// Panel returns some steps of the panel that starts at a row, as float32. They are valid until the
// worker's next call.
func (w *Worker) Panel(b *Weights, row, k, depth int) []float32 {
	return vec.As[float32](w.floats(b, row, min(PanelRows, b.Rows-row), k, depth).data)[:depth*PanelRows]
}

// floats is Panel for any number of rows.
func (w *Worker) floats(b *Weights, row, rows, k, depth int) matrix {
	if b.plain() || depth == 0 {
		return b.block(row, k)
	}
	if b.Codes != nil {
		return w.dequantized(b, row, rows, k, depth)
	}
	stored, format := b.block(row, k), b.Format
	if format == FP8 {
		if stored, format = w.fromFloat8(b, row, b.First+rows, k, depth), F32; b.First == 0 {
			return stored
		}
	}
	wide := matrix{vec.Scratch(&w.widened, arith.CeilDiv(rows, PanelRows)*depth*stepBytes), depth * stepBytes}
	w.shift(wide, stored, format, b.First, rows, depth)
	return wide
}

func (w *Worker) dequantized(b *Weights, row, rows, k, depth int) matrix {
	steps := arith.CeilDiv(k+depth, 4) - k/4
	quads := w.quads(b.Codes, row, rows, k/4, steps)
	wide := matrix{vec.Scratch(&w.widened, arith.CeilDiv(rows, PanelRows)*4*steps*stepBytes), 4 * steps * stepBytes}
	scales := (*[PanelRows]float32)(w.columns.scales[:])
	for i := range arith.CeilDiv(rows, PanelRows) {
		first := row + i*PanelRows
		copy(scales[:], b.Scales[first:])
		w.dequantize(vec.As[float32](wide.from(i, 0).data), vec.As[int8](quads.from(i, 0).data[:steps*stepBytes]),
			(*[PanelRows]int32)(b.Codes.zeros[first:]), scales, steps)
	}
	return wide.from(0, k%4*PanelRows)
}

// shift fills panels of 32-bit lanes with the rows of x from first on. F32 stands for any 32 bits.
func (w *Worker) shift(dst, x matrix, format Format, first, rows, steps int) {
	for row := 0; row < rows; {
		lane := (first + row) % PanelRows
		b := vec.Block{N: min(PanelRows-max(lane, row%PanelRows), rows-row), Rows: steps, DstStride: PanelRows, XStride: PanelRows}
		to := vec.As[float32](dst.from(row/PanelRows, row%PanelRows).data)
		from := x.from((first+row)/PanelRows, 0).data[lane*method(format).laneBytes():]
		if row += b.N; first == 0 {
			b = vec.Run(steps * PanelRows)
		}
		switch format {
		case F16:
			w.vec.Widen(vec.Encoding{Kind: vec.F16}, to, from, b)
		case BF16:
			w.vec.Widen(vec.Encoding{Kind: vec.BF16}, to, from, b)
		default:
			w.vec.Copy(to, vec.As[float32](from), b)
		}
	}
}
