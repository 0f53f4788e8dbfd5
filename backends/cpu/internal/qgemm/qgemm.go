package qgemm

import (
	"slices"
	"unsafe"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/qgemm/shape"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/layout"
)

// Weights is a matrix in a layout of quantized blocks, prepared for one level.
type Weights struct {
	kernels
	pairing
	vec        *vec.Kernels
	format     layout.Format
	cols       int
	spans      int
	blocks     int
	panelBytes int
	wideBytes  int // of an expanded panel
	zero       int
	terms      int
	outer      *outerKernels
	// few are the tiles for up to fewTokens, which do not repay expanding a panel.
	few       []tile
	fewTokens int
}

// Prepare chooses the kernels for matrices of a format and a width of at least 1.
//
// Formats with an fp32 scale for each group come from ONNX and from folders, where weight-only
// quantization promises fp32 arithmetic. For them, what rounding leaves of the activations is
// multiplied as a second term, which gives 15 bits in all.
func Prepare(level isa.Level, f layout.Format, cols int) *Weights {
	w := &Weights{vec: vec.For(level), format: f, cols: cols, panelBytes: f.PanelBytes(cols), zero: shape.Zero(f), terms: 1, outer: outerFor(level, f)}
	w.spans = w.panelBytes / f.SpanBytes()
	w.blocks = w.spans * f.SpanCols() / layout.BlockCols
	wide := shape.Expanded(f)
	w.wideBytes = w.blocks * wide.BlockBytes()
	if f.Scale == layout.Float32 && f.SubScales == layout.NoSubScales {
		w.terms = 2
	}
	key, ok := target{min(level, isa.NEONI8MM), shape.Canonical(f)}, false
	if w.kernels, ok = tuned[key]; !ok {
		w.kernels = portable(f)
	}
	if last := len(w.tiles) - 1; last > 0 && w.tiles[last].tokens == w.tiles[last-1].tokens {
		w.few, w.tiles = w.tiles[:last], append(slices.Clone(w.tiles[:last-1]), w.tiles[last])
		if w.fewTokens = 24; f.Bits%4 != 0 { // codes in two planes take longer to unpack
			w.fewTokens = 6
		}
	}
	if w.pairing, ok = pairings[key]; ok {
		w.wideBytes = w.blocks * w.blockBytes
	}
	return w
}

// PanelBytes is the size of layout.PanelRows packed rows.
func (w *Weights) PanelBytes() int { return w.panelBytes }

func (w *Weights) joins(t tile) bool { return w.join != nil && t.expanded }

// tileBytes is the size of the records that a tile reads for one term.
func (w *Weights) tileBytes(t tile) int {
	if w.joins(t) {
		return t.tokens / 2 * w.blocks * w.recordBytes
	}
	return t.tokens * w.blocks * shape.RecordBytes(w.format.Group)
}

// Product is Out = X times the transpose of some rows of a matrix, plus Bias, plus Addend.
type Product struct {
	Out      []float32 // [Tokens][Rows]
	X        []float32 // [Tokens][cols]
	Data     []byte    // the packed matrix
	Bias     []float32 // [Rows], or nil
	Addend   []float32 // as Out, or nil
	Tokens   int
	FirstRow int
	Rows     int

	// Gate, unless it is nil, is a matrix like Data. Act of its product then multiplies Data's, which has no Bias.
	Gate []byte
	Act  vec.Activation

	Routes
}

// Routes sends tokens to different rows of a matrix, as a mixture of experts does. The zero value sends all to the
// same. A product with routes has no Addend.
type Routes struct {
	// Groups divides the tokens, in their order.
	Groups []Group
	// Token i writes row Order[i] of Out, and reads row Order[i]/Sharing of X.
	Order   []int32
	Sharing int
}

// Group is tokens that meet the same rows. FirstRow counts from the product's.
type Group struct{ Tokens, FirstRow int }

// aligned returns n bytes that start on a cache line, reusing b if it is large enough.
func aligned(b []byte, n int) []byte {
	if cap(b) < n {
		b = make([]byte, n+63)
		b = b[-uintptr(unsafe.Pointer(&b[0]))&63:]
	}
	return b[:n]
}
