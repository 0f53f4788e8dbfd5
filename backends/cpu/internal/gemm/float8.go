package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir/layout"
)

// float8BlockBytes is the size of a block of the layout FP8: a line of scales, then a line for each quad.
const float8BlockBytes = (1 + layout.BlockCols/4) * layout.LineBytes

// float8Depth is how many steps are widened at a time for a row or two.
const float8Depth = 2 * layout.BlockCols

// float8Block returns the panels from a row on, from the block that holds step k on.
func (b *Weights) float8Block(row, k int) matrix {
	stride := arith.CeilDiv(b.Depth, layout.BlockCols) * float8BlockBytes
	return matrix{b.Data[min(row/PanelRows*stride+k/layout.BlockCols*float8BlockBytes, len(b.Data)):], stride}
}

// fromFloat8 returns some steps of the panels that hold the rows, as scaled float32.
func (w *Worker) fromFloat8(b *Weights, row, rows, k, depth int) matrix {
	blocks, panels := arith.CeilDiv(k+depth, layout.BlockCols)-k/layout.BlockCols, arith.CeilDiv(rows, PanelRows)
	stride, stored := blocks*layout.BlockCols*stepBytes, b.float8Block(row, k)
	wide := matrix{vec.Scratch(&w.unpacked, panels*stride), stride}
	for i := range panels {
		w.widenFloat8(vec.As[float32](wide.from(i, 0).data), stored.from(i, 0).data[:blocks*float8BlockBytes], blocks)
	}
	return wide.from(0, k%layout.BlockCols*PanelRows)
}

func widenFloat8Portable(dst []float32, x []byte, blocks int) {
	for b := range blocks {
		block := x[b*float8BlockBytes:][:float8BlockBytes]
		for i, code := range block[layout.LineBytes:] {
			row, column := i/4%PanelRows, i/layout.LineBytes*4+i%4
			dst[(b*layout.BlockCols+column)*PanelRows+row] = layout.E4M3(code) * layout.Float32.Load(block[4*row:])
		}
	}
}
