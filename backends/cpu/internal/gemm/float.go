package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// Format is the type of float weights.
type Format uint8

// The formats, of the layouts F32x32, F16x32, BF16x32 and FP8.
const (
	F32  = Format(single)
	F16  = Format(half)
	BF16 = Format(brain)
	FP8  = Format(methodCount) // no tile reads it in place
)

// bytes is the size of a weight, without its share of a scale.
func (f Format) bytes() int {
	if f == FP8 {
		return 1
	}
	return method(f).laneBytes()
}

// Weights is a matrix of real numbers in panels.
type Weights struct {
	Data        []byte
	Format      Format
	First       int // rows of the first panel that are not the matrix's
	Rows, Depth int

	// Codes, if set, holds the matrix in place of Data, with a scale for each row.
	Codes  *Codes
	Scales []float32
}

// plain reports whether tiles can read the panels in place.
func (b *Weights) plain() bool { return b.Format == F32 && b.First == 0 && b.Codes == nil }

// block returns the panels from a row on, from step k on.
func (b *Weights) block(row, k int) matrix {
	if b.Codes != nil {
		return b.Codes.block(row, k/4)
	}
	if b.Format == FP8 {
		return b.float8Block(row, k)
	}
	step := PanelRows * method(b.Format).laneBytes()
	start := min((row/PanelRows*b.Depth+k)*step, len(b.Data))
	return matrix{b.Data[start:], b.Depth * step}
}

// NewWeights returns an F32 matrix of zeros.
func NewWeights(rows, depth int) Weights {
	return Weights{Data: vec.As[byte](vec.Aligned[float32](arith.RoundUp(rows, PanelRows) * depth)), Rows: rows, Depth: depth}
}

// From returns some rows of a matrix of floats. What follows them is prefetched as they end.
func (b *Weights) From(row, rows int) Weights {
	row += b.First
	return Weights{Data: b.block(row, 0).data, Format: b.Format, First: row % PanelRows, Rows: rows, Depth: b.Depth}
}

// Reserve makes b an F32 matrix of unset elements, in room.
func (b *Weights) Reserve(room *[]float32, rows, depth int) {
	*b = Weights{Data: vec.As[byte](vec.Scratch(room, arith.RoundUp(rows, PanelRows)*depth)), Rows: rows, Depth: depth}
}

// PackRows fills an F32 matrix from x, whose rows are its rows, stride elements apart.
func (w *Worker) PackRows(b *Weights, x []float32, stride int) {
	for row := 0; row < b.Rows && b.Depth > 0; row += PanelRows {
		w.vec.Transpose(vec.As[float32](b.block(row, 0).data), x[row*stride:],
			vec.Block{N: b.Depth, Rows: min(PanelRows, b.Rows-row), DstStride: PanelRows, XStride: stride})
	}
}

// PackColumns fills an F32 matrix from x, whose rows are its columns, stride elements apart.
func (w *Worker) PackColumns(b *Weights, x []float32, stride int) {
	for row := 0; row < b.Rows && b.Depth > 0; row += PanelRows {
		w.vec.Copy(vec.As[float32](b.block(row, 0).data), x[row:],
			vec.Block{N: min(PanelRows, b.Rows-row), Rows: b.Depth, DstStride: PanelRows, XStride: stride})
	}
}

// PackTransposed fills an F32 matrix from x, whose columns from first on are its rows.
func (w *Worker) PackTransposed(b, x *Weights, first int) {
	for k := 0; k < b.Depth; k += PanelRows {
		depth := min(PanelRows, b.Depth-k)
		panel := w.Panel(x, k, first, b.Rows)
		for row := 0; row < b.Rows; row += PanelRows {
			w.vec.Transpose(vec.As[float32](b.block(row, k).data), panel[row*PanelRows:],
				vec.Block{N: depth, Rows: min(PanelRows, b.Rows-row), DstStride: PanelRows, XStride: PanelRows})
		}
	}
}

// Product is C = Act(A times the transpose of B, plus Bias, plus Residual). Strides count elements.
type Product struct {
	A       []float32
	AStride int
	Source  Source // in place of A
	B       Weights

	Bias           []float32 // optional, like Residual
	Residual       []float32
	ResidualStride int
	Act            vec.Activation

	C       []float32
	CStride int
}

// floatDepth is how many steps are taken at a time, so that a block of A and two blocks of weights
// stay in the second-level cache.
const floatDepth = 384

// Multiply computes a part of a product.
func (w *Worker) Multiply(p *Product, part Part) {
	if w.multiplyOuter(p, part) {
		return
	}
	depth, end := p.B.Depth, part.Column+part.Columns
	block := arith.CeilDiv(depth, max(arith.CeilDiv(depth, floatDepth), 1))
	if part.Rows <= 2 && p.B.plain() {
		block = depth // nothing is used twice, and long runs stream best
	}
	if part.Rows <= 2 && p.B.Format == FP8 {
		// Each strip streams to its end, through a copy that stays in the first-level cache.
		block = float8Depth
		for ; part.Columns > stripColumns; part.Column, part.Columns = part.Column+stripColumns, part.Columns-stripColumns {
			w.Multiply(p, Part{part.Row, part.Rows, part.Column, stripColumns})
		}
	}
	for k := 0; k == 0 || k < depth; k += max(block, 1) {
		s := strip{rows: part.Rows, depth: min(block, depth-k), nextBytes: block * PanelRows * p.B.Format.bytes()}
		if p.Source != nil && s.depth == depth && part.Rows > 2 && w.lanes > 0 {
			s.windows = p.Source.Locate(part.Row, part.Rows)
		}
		if s.windows == nil {
			s.a = w.operand(p, part, k, s.depth)
		}
		for column := part.Column; column < end; column += stripColumns {
			s.columns = min(stripColumns, end-column)
			switch {
			case column+stripColumns < end:
				s.next = p.B.block(column+stripColumns, k)
			case k+block < depth:
				s.next = p.B.block(part.Column, k+block)
			default: // the thread's next part is most often the one to the right
				s.next = p.B.block(column+stripColumns, 0)
			}
			if w.chooseWeights(&s, &p.B, column, k); s.windows != nil {
				s.method = windowed
			}
			w.runFloats(&s, p, part.Row, column, k == 0, k+block >= depth)
		}
	}
}

func (w *Worker) operand(p *Product, part Part, k, depth int) matrix {
	if p.Source == nil {
		return matrixOf(p.A, p.AStride).from(part.Row, k)
	}
	a := matrix{vec.Scratch(&w.gathered, 4*part.Rows*depth+vec.Overrun), 4 * depth}
	p.Source.Gather(a.data, a.stride, part.Row, part.Rows, k, depth)
	return a
}

// chooseWeights reads 16-bit weights in place for a row or two. For more it widens them once.
func (w *Worker) chooseWeights(s *strip, b *Weights, column, k int) {
	if (b.Format == F16 || b.Format == BF16) && b.First == 0 && s.rows <= 2 && w.lanes > 0 && s.columns%(widest*w.lanes) == 0 {
		s.method, s.b = method(b.Format), b.block(column, k)
		return
	}
	if b.Format == F32 && b.Codes == nil && b.First > 0 && s.depth > 0 && w.lanes > 0 && b.First+w.WholeVectors(b.Rows) <= PanelRows {
		s.method, s.b = single, b.block(0, k).from(0, b.First) // a small group of filters, within one panel
		return
	}
	s.method, s.b = single, w.floats(b, column, s.columns, k, s.depth)
}

func (w *Worker) runFloats(s *strip, p *Product, row, column int, first, last bool) {
	s.c = matrixOf(p.C, p.CStride).from(row, column)
	switch {
	case !first:
		s.start = s.c
	case p.Bias != nil:
		s.start = matrixOf(p.Bias[column:], 0)
	default:
		s.start = zeros
	}
	if last {
		s.addend = matrixOf(p.Residual, p.ResidualStride).from(row, column)
		w.runActivated(s, p.Act)
	} else {
		w.run(s)
	}
}

// runActivated clips in registers, and applies other activations while the strip is in the cache.
func (w *Worker) runActivated(s *strip, act vec.Activation) {
	s.clips, s.low, s.high = act.Function == vec.Clip, act.Alpha, act.Beta
	w.run(s)
	if !s.clips && act.Function != vec.Identity {
		c := vec.As[float32](s.c.data)
		w.vec.ApplyBlock(act, c, c, vec.Block{N: s.columns, Rows: s.rows, DstStride: s.c.stride / 4, XStride: s.c.stride / 4})
	}
}
