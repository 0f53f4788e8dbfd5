package gemm

import (
	"bytes"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// Codes is a matrix of signed integers in panels, as package layout stores them. An element stands for
// itself less its row's zero point.
type Codes struct {
	Data        []byte
	Nibbles     bool
	First       int // rows of the first panel that are not the matrix's
	Rows, Depth int

	// Factors, if set, multiply the nibbles of each Block columns, a multiple of 8 that divides Depth. They
	// are from 1 to 16, and lie by panel, block and row.
	Factors []byte
	Block   int

	zeros, sums []int32 // for each row; the sum is of what the elements stand for
	symmetric   bool    // every zero point is 0
	small       bool    // AVX2 quads cannot saturate
	bounds      []byte  // see findBounds
}

func (b *Codes) steps() int { return arith.CeilDiv(b.Depth, 4) }

// block returns the stored panels from a row on, from a step on.
func (b *Codes) block(row, step int) matrix {
	lines := b.steps()
	if b.Nibbles {
		lines, step = arith.CeilDiv(lines, 2), step/2
	}
	return matrix{b.Data[min(((b.First+row)/PanelRows*lines+step)*stepBytes, len(b.Data)):], lines * stepBytes}
}

// From returns as many rows from another on.
func (b *Codes) From(row int) Codes {
	part := *b
	part.Data, part.First = b.block(row, 0).data, (b.First+row)%PanelRows
	if b.Factors != nil {
		part.Factors = b.Factors[min((b.First+row)/PanelRows*PanelRows*(b.Depth/b.Block), len(b.Factors)):]
	}
	return part
}

// Complete gives b its zero points, which fit int8, and reads it to sum its rows and bound its weights.
func (w *Worker) Complete(b *Codes, zero func(row int) int32) {
	padded := arith.RoundUp(b.Rows, PanelRows)
	b.zeros, b.sums = make([]int32, padded), make([]int32, padded)
	for row := range b.Rows {
		b.zeros[row] = zero(row)
	}
	b.findSymmetry()
	if w.level == isa.AVX2 {
		b.small = b.neverSaturates()
		w.findBounds(b)
	}
	ones := IntProduct{A: vec.As[byte](slices.Repeat([]int16{1}, b.Depth)), Input: vec.Encoding{Kind: vec.I16}, B: b, C: vec.As[byte](b.sums)}
	w.MultiplyInts(&ones, Part{Rows: 1, Columns: b.Rows})
}

func (b *Codes) findSymmetry() {
	b.symmetric = !slices.ContainsFunc(b.zeros, func(zero int32) bool { return zero != 0 })
}

// PackCodes makes b, whose memory it reuses, of the rows that fill writes. fill returns the row's zero
// point, which is an int8 too.
func (w *Worker) PackCodes(b *Codes, rows, depth int, fill func(row int, dst []int8) (zero int32)) {
	b.Rows, b.Depth, b.small = rows, depth, false
	padded, steps := arith.RoundUp(rows, PanelRows), b.steps()
	b.Data = vec.Scratch(&b.Data, 4*padded*steps)
	b.zeros, b.sums = vec.Scratch(&b.zeros, padded), vec.Scratch(&b.sums, padded)
	clear(b.zeros)
	panel := vec.As[int8](vec.Scratch(&w.gathered, 4*PanelRows*steps))
	for first := 0; first < rows; first += PanelRows {
		count := min(PanelRows, rows-first)
		for r := range count {
			row := panel[4*r*steps:][:4*steps]
			zero := fill(first+r, row[:depth])
			for i := depth; i < len(row); i++ {
				row[i] = int8(zero)
			}
			b.zeros[first+r], b.sums[first+r] = zero, w.sum(row)-zero*int32(len(row))
		}
		w.vec.Transpose(vec.As[float32](b.block(first, 0).data), vec.As[float32](panel),
			vec.Block{N: steps, Rows: count, DstStride: PanelRows, XStride: steps})
	}
	if b.findSymmetry(); w.level == isa.AVX2 {
		w.findBounds(b)
	}
}

func (w *Worker) sum(codes []int8) int32 {
	wide := vec.Scratch(&w.staged, len(codes))
	w.vec.Widen(vec.Encoding{Kind: vec.I8, Scale: 1}, wide, vec.As[byte](codes), vec.Run(len(codes)))
	return int32(w.vec.Sum(wide))
}

// quads returns some steps of the rows from the start of a panel on, as panels of int8. Those are b's own
// memory unless it has nibbles or starts within a panel.
func (w *Worker) quads(b *Codes, row, rows, step, steps int) matrix {
	stored := b.block(row, step)
	if b.Nibbles {
		stored = w.unpackNibbles(b, row, arith.CeilDiv(b.First+rows, PanelRows), step, steps)
	}
	if b.First == 0 || steps == 0 {
		return stored
	}
	shifted := matrix{vec.Scratch(&w.shifted, arith.CeilDiv(rows, PanelRows)*steps*stepBytes), steps * stepBytes}
	w.shift(shifted, stored, F32, b.First, rows, steps)
	return shifted
}

var unitFactors = bytes.Repeat([]byte{1}, PanelRows)

// unpackNibbles unpacks the whole lines or blocks that hold some steps, and returns them from the first of those on.
func (w *Worker) unpackNibbles(b *Codes, row, panels, step, steps int) matrix {
	unit := max(b.Block/4, 2)
	first, end := step/unit*unit, arith.RoundUp(step+steps, unit)
	wide, stored := matrix{stride: (end - first) * stepBytes}, b.block(row, first)
	wide.data = vec.Scratch(&w.unpacked, panels*wide.stride)
	for i := range panels {
		factors, blocks := unitFactors, 1
		if b.Factors != nil {
			blocks = (end - first) / unit
			factors = b.Factors[((row/PanelRows+i)*b.steps()+first)/unit*PanelRows:][:blocks*PanelRows]
		}
		w.unpack(vec.As[int8](wide.from(i, 0).data), stored.from(i, 0).data[:wide.stride/2], factors, blocks, (end-first)/2/blocks)
	}
	return wide.from(0, (step-first)*PanelRows)
}
