package gemm

import (
	"unsafe"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir/layout"
)

// PanelRows is the number of rows of weights in a panel.
const PanelRows = layout.PanelRows

const (
	stripColumns = 2 * PanelRows // of the result, computed from one block of weights
	tallest      = 6             // rows in a tile
	widest       = 4             // vectors in a tile
	cacheLine    = 64
	stepBytes    = 4 * PanelRows // of floats or of quads
)

// method is a way to multiply one step.
type method uint8

const (
	single     method = iota // float32 weights
	half                     // fp16 weights
	brain                    // bf16 weights
	windowed                 // float32 weights, and rows that are Windows
	pairs                    // two int16 by two int16
	fusedPairs               // the same, in one instruction
	quads                    // four bytes by four int8
	quadsBy1                 // the same, with that many steps summed in int16
	quadsBy2
	quadsBy4
	octets       // quads, but two steps of two rows in one instruction
	joinedOctets // the same, on copies of both operands in the order of that instruction
	methodCount
)

// kernels is the assembly of one level.
type kernels struct {
	lanes int
	tiles [methodCount][tallest + 1][widest + 1]func(t *tile)
	row   func(c, start, a []float32, b []byte, spans, step, spanStride, panelStride int)

	spread      func(dst []int16, x []int8, zeros *[PanelRows]int32, steps int)
	unpack      func(dst []int8, x, factors []byte, blocks, lines int)
	dequantize  func(dst []float32, x []int8, zeros *[PanelRows]int32, scales *[PanelRows]float32, steps int)
	widenFloat8 func(dst []float32, x []byte, blocks int)
	joinRows    func(dst, x []byte, pairs, octets, dstStride, xStride, flip int)
	joinSteps   func(dst, x []byte, steps int)

	markRisks  [longestSpan + 1]func(marks []uint32, x, bounds []byte, rows, vectors, stride, limit int) // by steps, as is mend
	mend       [longestSpan + 1]func(sums *[stepBytes]byte, x, weights *byte)
	raiseSizes func(sizes, panel []byte, steps int)

	encodeSquares func(t *tile) // runs t.count of the largest joined tiles down, and t.across of them across
}

// The generated files fill in tuned.
var tuned = [...]kernels{
	isa.Portable: {spread: spreadPortable, unpack: unpackPortable, dequantize: dequantizePortable, widenFloat8: widenFloat8Portable},
	isa.AVX2:     {lanes: 8}, isa.AVX512: {lanes: 16}, isa.NEON: {lanes: 4},
}

// Worker is the scratch memory of one thread.
type Worker struct {
	*kernels
	level isa.Level
	vec   *vec.Kernels
	tile  tile
	edge  edge
	outer outer

	gathered, recoded, widened []byte
	unpacked, shifted          []byte
	staged                     []float32
	columns                    columnTerms
	risks                      []place
	span                       int // the steps of each risk
	marks                      []uint32
	corrected                  []float32 // bits of int32

	_ [cacheLine]byte
}

// NewWorker returns a worker for a level that this CPU runs.
func NewWorker(level isa.Level) *Worker {
	w := &Worker{kernels: &tuned[min(level, isa.NEON)], level: level, vec: vec.For(level)}
	if level == isa.AVX512VNNI {
		w.kernels = &tuned[isa.AVX512]
	}
	if level >= isa.SME {
		w.level, w.outer.repays = isa.NEONI8MM, repaysOuter
	}
	return w
}

// WholeVectors rounds some columns up to those that cost no more. That adds fewer than 16.
func (w *Worker) WholeVectors(columns int) int { return arith.RoundUp(columns, max(w.lanes, 1)) }

// Source makes rows that are not stored as such, like the patches of a convolution.
type Source interface {
	// Gather writes elements k to k+depth of each of some rows to dst, stride bytes apart. It may write
	// anything between the rows, and to the vec.Overrun bytes after them.
	Gather(dst []byte, stride, row, rows, k, depth int)
	// Locate returns whole rows where they lie, or nil if they are better gathered. They are valid until its next call.
	Locate(row, rows int) *Windows
}

// Windows are rows that may overlap. Each is some runs of equal length. All counts are of bytes.
type Windows struct {
	Data            []byte
	Starts          []int // of the rows, in rising order
	Runs, RunStride int
}

// matrix is rows that start stride bytes apart. With a stride of 0 one row serves for all.
type matrix struct {
	data   []byte
	stride int
}

func matrixOf[T vec.Number](x []T, stride int) matrix {
	var element T
	return matrix{vec.As[byte](x), stride * int(unsafe.Sizeof(element))}
}

// from returns the part that starts at a row and a column of 32 bits. An absent matrix stays so.
func (m matrix) from(row, column int) matrix {
	if m.data != nil {
		m.data = m.data[row*m.stride+4*column:]
	}
	return m
}

// address returns where m starts, after checking that it has the rows and columns.
func (m matrix) address(rows, columns int) uintptr {
	if m.data != nil && columns > 0 {
		_ = m.data[(rows-1)*m.stride+4*columns-1]
	}
	return addressOf(m.data)
}

func addressOf[T vec.Number](x []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(x))) }

// zeros starts the sums that have nothing else to start from.
var zeros = matrix{data: vec.As[byte](make([]float32, stripColumns))}
