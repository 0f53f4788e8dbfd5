package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// IntProduct is a Product of integers. Its sums are exact, and are turned into floats before they can
// wrap. Strides count elements.
type IntProduct struct {
	A       []byte
	AStride int
	Source  Source // in place of A
	Input   vec.Encoding
	B       *Codes

	// Scales has the factor for each row of B; Input.Scale is the other. If it is nil, C gets the bare
	// sums as int32, which do wrap, and Bias and Act must be unset.
	Scales, Bias []float32
	Act          vec.Activation

	C       []byte
	CStride int
	Output  *vec.Encoding // nil for 32 bits
}

// columnTerms is what a strip needs for each column.
type columnTerms struct {
	seeds        [stripColumns]int32
	scales, bias [stripColumns]float32
}

// arithmetic is how a worker multiplies one IntProduct.
type arithmetic struct {
	method method
	kind   vec.Kind // that A is recoded to
	offset int32    // that the recoding subtracts
	block  int      // steps of B whose sum cannot wrap, and that fit the cache

	whole   bool // the sum of all blocks fits int32, and is converted once
	encodes bool // the tiles count in steps of the output, and store its codes
}

// wholeSteps is how many steps of bytes by int8 cannot wrap.
const wholeSteps = 2048

// arithmeticFor uses quads that saturate only if it may. The results have the same bits either way.
func (w *Worker) arithmeticFor(p *IntProduct, maySaturate bool) arithmetic {
	a := arithmetic{method: pairs, kind: vec.I16, offset: p.Input.Zero, block: 256}
	if w.level == isa.AVX512VNNI {
		a.method = fusedPairs
	}
	switch {
	case p.Input.Kind.Bytes() == 2:
		// 2^15 * 2^7 * 4*127 and 2^15 * 255 * 4*64 are below 2^31.
		if a.offset, a.block = p.Input.Kind.Lowest()-vec.I16.Lowest(), 64; p.B.symmetric {
			a.block = 127
		}
	case p.B.symmetric && w.level == isa.AVX512VNNI:
		a = arithmetic{method: quads, kind: vec.U8, offset: p.Input.Kind.Lowest(), block: wholeSteps}
	case p.B.symmetric && w.level == isa.AVX2 && p.B.steps() <= wholeSteps && maySaturate:
		a = arithmetic{method: quads, kind: vec.U8, offset: p.Input.Kind.Lowest(), block: 384}
	case p.B.symmetric && w.level >= isa.NEONDot:
		a = arithmetic{method: quads, kind: vec.I8, offset: p.Input.Kind.Lowest() - vec.I8.Lowest(), block: wholeSteps}
		if w.level == isa.NEONI8MM {
			a.method = octets
		}
	}
	a.block = evenBlock(p.B.steps(), a.block)
	a.whole = p.Scales == nil || (p.Input.Kind.Bytes() == 1 && p.B.symmetric && p.B.steps() <= wholeSteps)
	a.encodes = p.Output != nil && (w.level == isa.AVX2 || w.hasMasks() || a.method == octets) && (p.Act.Function == vec.Identity || p.Act.Function == vec.Clip)
	return a
}

// evenBlock returns the length of the fewest equal blocks that cover some steps.
func evenBlock(steps, most int) int {
	if steps <= most {
		return max(steps, 1)
	}
	return arith.CeilDiv(steps, arith.CeilDiv(steps, most))
}

// MultiplyInts computes a part of a product.
func (w *Worker) MultiplyInts(p *IntProduct, part Part) {
	if w.multiplyIntsOuter(p, part) {
		return
	}
	how, steps, rows := w.arithmeticFor(p, true), p.B.steps(), w.intRows(p, part)
	if how.method == octets && how.whole && part.Rows >= fewestJoinedRows {
		how.method, how.block = joinedOctets, arith.RoundUp(evenBlock(steps, joinedSteps), 2)
	}
	a := w.recode(p, rows, part.Rows, how)
	w.risks = w.risks[:0]
	if w.level == isa.AVX2 && how.method == quads && !w.weighRisks(&how, p.B, a, part.Rows) {
		how = w.arithmeticFor(p, false)
		a = w.recode(p, rows, part.Rows, how)
	}
	for column, end := part.Column, part.Column+part.Columns; column < end; column += stripColumns {
		s := strip{method: how.method, rows: part.Rows, columns: min(stripColumns, end-column), nextBytes: 4 * PanelRows * how.block}
		if p.Output == nil {
			s.c = matrix{p.C, 4 * p.CStride}.from(part.Row, column)
		} else {
			s.c = matrixOf(vec.Scratch(&w.staged, s.rows*stripColumns), stripColumns)
		}
		w.beginSums(&s, p, how, column)
		for step := 0; ; step += how.block {
			if s.a = a.from(0, step*how.kind.Bytes()); how.method == joinedOctets {
				s.a = s.a.from(0, step)
			}
			w.chooseCodes(&s, p.B, column, step, min(how.block, steps-step))
			w.correctSaturation(&s, step)
			if step+how.block >= steps {
				s.next = p.B.block(column+stripColumns, 0)
				break
			}
			s.next = p.B.block(column, step+how.block)
			w.runBlock(&s, how)
		}
		w.finishSums(&s, p, how, part.Row*p.CStride+column)
	}
}

// runBlock runs a block of a strip, and makes the next go on from its sums.
func (w *Worker) runBlock(s *strip, how arithmetic) {
	if !how.whole {
		w.run(s)
		s.start, s.addend = zeros, s.c
		return
	}
	scale, bias := s.scale, s.addend
	s.scale, s.addend = nil, matrix{}
	w.run(s)
	s.start, s.scale, s.addend = s.c, scale, bias
}

// finishSums runs the last block of a strip, whose first result is element at of C.
func (w *Worker) finishSums(s *strip, p *IntProduct, how arithmetic, at int) {
	switch {
	case p.Output == nil:
		w.runActivated(s, p.Act)
	case how.encodes:
		s.codeBytes, s.zero, s.clips = p.Output.Kind.Bytes(), p.Output.Zero, true
		s.c = matrix{p.C[at*s.codeBytes:], p.CStride * s.codeBytes}
		s.low, s.high = p.Output.Steps(p.Act)
		w.run(s)
	default:
		w.runActivated(s, p.Act)
		w.vec.Requantize(*p.Output, p.C[at*p.Output.Kind.Bytes():], vec.As[float32](s.c.data),
			vec.Block{N: s.columns, Rows: s.rows, DstStride: p.CStride, XStride: stripColumns})
	}
}

func (w *Worker) intRows(p *IntProduct, part Part) matrix {
	size, padded := p.Input.Kind.Bytes(), 4*p.B.steps()
	if p.Source == nil {
		return matrix{p.A, p.AStride * size}.from(part.Row, 0)
	}
	a := matrix{vec.Scratch(&w.gathered, part.Rows*padded*size+vec.Overrun), padded * size}
	p.Source.Gather(a.data, a.stride, part.Row, part.Rows, 0, p.B.Depth)
	return a
}

// recode returns rows as the method takes them, padded to whole steps: with anything if the weights'
// padding stands for 0, and else with zeros.
func (w *Worker) recode(p *IntProduct, a matrix, rows int, how arithmetic) matrix {
	if how.method == joinedOctets {
		return w.joinedRows(a, rows, p.B.Depth, byte(how.offset))
	}
	size, depth, padded := p.Input.Kind.Bytes(), p.B.Depth, 4*p.B.steps()
	if how.kind != p.Input.Kind || (depth != padded && p.Source == nil) {
		recoded := matrix{vec.Scratch(&w.recoded, rows*padded*how.kind.Bytes()), padded * how.kind.Bytes()}
		w.vec.Recode(how.kind, p.Input.Kind, recoded.data, a.data,
			vec.Block{N: depth, Rows: rows, DstStride: padded, XStride: a.stride / size}, how.offset)
		a = recoded
	}
	for row := 0; depth != padded && !p.B.symmetric && row < rows; row++ {
		clear(a.from(row, 0).data[depth*how.kind.Bytes() : a.stride])
	}
	return a
}

// beginSums accounts for the zero point that the recoding left in A: in the integer sums where their
// total fits, and else in the bias.
func (w *Worker) beginSums(s *strip, p *IntProduct, how arithmetic, column int) {
	t, zero := &w.columns, p.Input.Zero-how.offset
	sums := p.B.sums[column:][:s.columns]
	if s.start = zeros; how.whole && zero != 0 {
		for i, sum := range sums {
			t.seeds[i] = -zero * sum
		}
		s.start = matrixOf(t.seeds[:], 0)
	}
	if p.Scales == nil {
		return
	}
	s.scale, s.addend = t.scales[:s.columns], matrixOf(t.bias[:], 0)
	unit := float32(1)
	if how.encodes {
		unit = p.Output.Scale
	}
	w.vec.Scale(s.scale, p.Scales[column:][:s.columns], p.Input.Scale/unit)
	if clear(t.bias[:]); p.Bias != nil {
		w.vec.Scale(t.bias[:], p.Bias[column:][:s.columns], 1/unit)
	}
	if !how.whole && zero != 0 {
		for i, sum := range sums {
			t.bias[i] -= float32(float64(zero) * float64(sum) * float64(s.scale[i]))
		}
	}
}

// chooseCodes takes quads as they are, and spreads them into pairs for the other methods.
func (w *Worker) chooseCodes(s *strip, b *Codes, column, step, steps int) {
	if s.b, s.depth = w.quads(b, column, s.columns, step, steps), steps; s.method >= quads {
		if s.method == joinedOctets {
			w.joinWeights(s)
		}
		return
	}
	panels, panelBytes := arith.CeilDiv(s.columns, PanelRows), 8*PanelRows*steps
	wide := matrix{vec.Scratch(&w.widened, panels*panelBytes), panelBytes}
	for i := range panels {
		w.spread(vec.As[int16](wide.from(i, 0).data), vec.As[int8](s.b.from(i, 0).data[:panelBytes/2]),
			(*[PanelRows]int32)(b.zeros[column+i*PanelRows:]), steps)
	}
	s.b, s.depth = wide, 2*steps
}
