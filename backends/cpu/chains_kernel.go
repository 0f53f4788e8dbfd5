package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/nest"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(func(b *Backend, _ *ir.Node, c *chain) (Kernel, error) {
		return b.single(func(out, in []*ir.Tensor) job {
			p := planChain(c, out[0], in)
			return job{out[0].Len(), p.cost, p.run}
		}), nil
	})
}

// chainPiece is how many elements go through all links at a time.
const chainPiece = 1024

// place is where a piece of a term lies.
type place struct {
	in    region
	index int // of the operand or the buffer
}

type region uint8

const (
	inOperand region = iota
	inScalar         // an operand of one element
	inBuffer
	inResult
)

// instruction computes one piece. It stretches operand a if it has loops, else applies a function to a,
// or combines a and b.
type instruction struct {
	to, a, b place
	loops    nest.Nest
	function *function
	operator vec.Operator
}

// chainPlan is a chain for some shapes.
type chainPlan struct {
	instructions []instruction
	busy         []bool // by buffer, while planning
	cost         int
}

func planChain(c *chain, y *ir.Tensor, in []*ir.Tensor) *chainPlan {
	p, places := &chainPlan{}, make([]place, len(in))
	for i := range places {
		places[i] = place{inOperand, i}
	}
	for at, l := range c.links {
		scalars := len(l.terms) - 1 // that an instruction can take
		for _, term := range l.terms {
			switch x := &places[term]; {
			case x.in != inOperand || in[term].Len() == y.Len():
			case in[term].Len() == 1 && scalars > 0:
				scalars--
			default:
				*x = p.emit(instruction{to: p.take(), a: *x, loops: broadcastNest(y, in[term])})
			}
		}
		next := instructionFor(l, places, func(term int) bool { return in[term].Len() != y.Len() })
		for _, term := range l.terms {
			readLater := slices.ContainsFunc(c.links[at+1:], func(l link) bool { return slices.Contains(l.terms, term) })
			if places[term].in == inBuffer && !readLater {
				p.busy[places[term].index] = false
			}
		}
		if next.to = (place{in: inResult}); at < len(c.links)-1 {
			next.to = p.take()
		}
		places = append(places, p.emit(next))
	}
	return p
}

// instructionFor takes an operand that is still smaller than the result for a scalar.
func instructionFor(l link, places []place, smaller func(operand int) bool) instruction {
	at := func(i int) place {
		x := places[l.terms[i]]
		if x.in == inOperand && smaller(x.index) {
			x.in = inScalar
		}
		return x
	}
	switch o := l.op.(type) {
	case op.Binary:
		return instruction{a: at(0), b: at(1), operator: vectorOperators[o]}
	case op.Unary:
		return instruction{a: at(0), function: new(functionOf(o))}
	}
	return instruction{a: at(0), function: new(l.op.(RoundHalf).function())}
}

func (p *chainPlan) take() place {
	i := slices.Index(p.busy, false)
	if i < 0 {
		i, p.busy = len(p.busy), append(p.busy, true)
	}
	p.busy[i] = true
	return place{inBuffer, i}
}

func (p *chainPlan) emit(i instruction) place {
	if p.instructions = append(p.instructions, i); i.function != nil {
		p.cost += i.function.cost()
	} else {
		p.cost++
	}
	return i.to
}

func (p *chainPlan) run(t *task, first, end int) {
	buffers := t.scratch(0, len(p.busy)*chainPiece)
	for ; first < end; first += chainPiece {
		n := min(chainPiece, end-first)
		piece := func(x place) []float32 {
			switch x.in {
			case inOperand:
				return floatsOf(t.in[x.index])[first:][:n]
			case inScalar:
				return floatsOf(t.in[x.index])
			case inBuffer:
				return buffers[x.index*chainPiece:][:n]
			}
			return floatsOf(t.out[0])[first:][:n]
		}
		for i := range p.instructions {
			switch in := &p.instructions[i]; {
			case in.loops != nil:
				stretch(t.vec, piece(in.to), floatsOf(t.in[in.a.index]), in.loops, first)
			case in.function != nil:
				in.function.apply(t.vec, piece(in.to), piece(in.a))
			default:
				t.vec.CombineRows(in.operator, piece(in.to), piece(in.a), piece(in.b), vec.Pairing{Form: in.form(), N: n, Rows: 1})
			}
		}
	}
}

func (in *instruction) form() vec.Form {
	switch {
	case in.a.in == inScalar:
		return vec.ScalarLeft
	case in.b.in == inScalar:
		return vec.ScalarRight
	}
	return vec.Vectors
}

var ones = slices.Repeat([]float32{1}, chainPiece)

// stretch fills dst with the elements from first on of x, broadcast.
func stretch(k *vec.Kernels, dst, x []float32, loops nest.Nest, first int) {
	form := vec.Vectors
	if loops.Inner().Strides[1] == 0 {
		form = vec.ScalarRight
	}
	loops.Each(first, first+len(dst), len(dst), func(at nest.Offsets, rows, length int) {
		k.CombineRows(vec.Mul, dst[at[0]-first:], ones, x[at[1]:], vec.Pairing{Form: form, N: length, Rows: rows, BStride: loops.Rows().Strides[1]})
	})
}
