package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/sme"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// A matrix unit sums a large part by outer products. The core packs the rows in panels for it, copies each block of
// the weights out of their mapped file, and finishes the sums with tiles of no depth.

const (
	outerDepth = 1024    // steps of floats at a time: the unit reads from the cluster's cache, which is large
	outerWork  = 1 << 17 // rows by columns by steps that repay finding the unit and switching modes
)

// outer is what a worker needs for the matrix unit.
type outer struct {
	// repays says whether a part is worth the unit. It is nil at the levels without one.
	repays func(part Part, steps int) bool
	strip  sme.Strip

	rows          []float32
	weights, sums []byte
	start         [4 * stripColumns]byte
}

func repaysOuter(part Part, steps int) bool {
	return min(part.Rows, part.Columns, steps) >= PanelRows && part.Rows*part.Columns*steps >= outerWork
}

// takeUnit returns the matrix unit, if the part is worth it and it is free.
func (w *Worker) takeUnit(part Part, steps int) *sme.Unit {
	if w.outer.repays == nil || !w.outer.repays(part, steps) {
		return nil
	}
	return sme.Take()
}

// multiplyOuter is Multiply on the matrix unit, and reports whether it could have that.
func (w *Worker) multiplyOuter(p *Product, part Part) bool {
	depth, end := p.B.Depth, part.Column+part.Columns
	unit := w.takeUnit(part, depth)
	if unit == nil {
		return false
	}
	defer unit.Release()
	block := evenBlock(depth, outerDepth)
	for k := 0; k < depth; k += block {
		s := strip{method: single, rows: part.Rows, depth: min(block, depth-k), nextBytes: block * PanelRows * p.B.Format.bytes()}
		w.packOuter(sme.Floats, w.operand(p, part, k, s.depth), s.rows, s.depth)
		for column := part.Column; column < end; column += stripColumns {
			s := s
			s.columns, s.c = min(stripColumns, end-column), matrixOf(p.C, p.CStride).from(part.Row, column)
			if s.next = p.B.block(column+stripColumns, k); column+stripColumns >= end && k+block < depth {
				s.next = p.B.block(part.Column, k+block)
			}
			if s.b = w.floats(&p.B, column, s.columns, k, s.depth); p.B.plain() {
				w.copyWeights(&s)
			}
			switch {
			case k > 0:
				s.start = s.c
			case p.Bias != nil:
				copy(vec.As[float32](w.outer.start[:]), p.Bias[column:][:s.columns])
				s.start = matrix{data: w.outer.start[:]}
			default:
				s.start = zeros
			}
			switch {
			case k+block < depth || (p.Residual == nil && p.Act.Function == vec.Identity):
				w.sumOuter(unit, &s, s.c)
			default:
				w.sumOuter(unit, &s, w.outerSums(s.rows))
				s.addend = matrixOf(p.Residual, p.ResidualStride).from(part.Row, column)
				w.runActivated(&s, p.Act)
			}
		}
	}
	return true
}

// multiplyIntsOuter is multiplyOuter for MultiplyInts. It supports bytes by symmetric weights, whose sums cannot wrap.
func (w *Worker) multiplyIntsOuter(p *IntProduct, part Part) bool {
	steps := p.B.steps()
	if p.Input.Kind.Bytes() != 1 || !p.B.symmetric || steps > wholeSteps {
		return false
	}
	unit := w.takeUnit(part, steps)
	if unit == nil {
		return false
	}
	defer unit.Release()
	how, operands := w.arithmeticFor(p, true), sme.Signed
	if how.kind, how.offset = p.Input.Kind, 0; how.kind == vec.U8 {
		operands = sme.Unsigned
	}
	a := w.recode(p, w.intRows(p, part), part.Rows, how)
	if a.stride%4 != 0 { // rows are transposed as words
		aligned := matrix{vec.Scratch(&w.recoded, part.Rows*4*steps), 4 * steps}
		copyRows(aligned, a, part.Rows, 4*steps)
		a = aligned
	}
	w.packOuter(operands, a, part.Rows, steps)
	for column, end := part.Column, part.Column+part.Columns; column < end; column += stripColumns {
		s := strip{method: how.method, rows: part.Rows, columns: min(stripColumns, end-column), depth: steps}
		s.next, s.nextBytes = p.B.block(column+stripColumns, 0), p.B.block(0, 0).stride
		if s.b = w.quads(p.B, column, s.columns, 0, steps); !p.B.Nibbles && p.B.First == 0 {
			w.copyWeights(&s)
		}
		if s.c = w.outerSums(s.rows); p.Output == nil {
			s.c = matrix{p.C, 4 * p.CStride}.from(part.Row, column)
		}
		w.beginSums(&s, p, how, column)
		w.sumOuter(unit, &s, w.outerSums(s.rows))
		w.finishSums(&s, p, how, part.Row*p.CStride+column)
	}
	return true
}

// packOuter makes some rows the left side of the strips that follow.
func (w *Worker) packOuter(operands sme.Operands, a matrix, rows, steps int) {
	var panels Weights
	panels.Reserve(&w.outer.rows, rows, steps)
	w.PackRows(&panels, vec.As[float32](a.data), a.stride/4)
	w.outer.strip = sme.Strip{Operands: operands, A: panels.Data, Rows: rows, Steps: steps}
}

// copyWeights replaces a strip's weights by a copy, since the unit must not read a mapped file.
func (w *Worker) copyWeights(s *strip) {
	panels, bytes := arith.CeilDiv(s.columns, PanelRows), s.depth*stepBytes
	copied := matrix{vec.Scratch(&w.outer.weights, panels*bytes), bytes}
	copyRows(copied, s.b, panels, bytes)
	s.b = copied
}

func (w *Worker) outerSums(rows int) matrix {
	return matrix{vec.Scratch(&w.outer.sums, rows*4*stripColumns), 4 * stripColumns}
}

// sumOuter writes a strip's start plus its products to sums, and leaves a strip of no depth that starts from those.
func (w *Worker) sumOuter(unit *sme.Unit, s *strip, sums matrix) {
	o := &w.outer.strip
	o.Columns, o.B, o.BStride = s.columns, s.b.data, s.b.stride
	o.Start, o.StartStride, o.Sums, o.SumsStride = s.start.data, s.start.stride, sums.data, sums.stride
	o.Next, o.NextStride, o.NextBytes = s.next.data, s.next.stride, s.nextBytes
	unit.Multiply(o)
	o.Start, o.Sums, o.Next = nil, nil, nil // which would keep a result or a model alive
	s.start, s.depth = sums, 0
}
