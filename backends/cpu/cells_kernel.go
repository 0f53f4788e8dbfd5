package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

func init() { bind(bindCell) }

func bindCell(b *Backend, n *ir.Node, c *cell) (Kernel, error) {
	p, err := b.planCell(c, n.In[1])
	return b.planned(func(out, _ []*ir.Tensor) (jobs []job, _ error) {
		byRows := func(a, b *ir.Tensor) int { return a.Shape[0] - b.Shape[0] }
		rows := slices.MaxFunc(out, byRows).Shape[0]
		parts := p.divide(rows, 1, b.shares())
		if slices.MinFunc(out, byRows).Shape[0] < rows { // every row writes the result that was broadcast
			parts = []gemm.Part{{Rows: rows, Columns: p.units}}
		}
		for stage := range p.stages {
			jobs = append(jobs, job{len(parts), ownTask, func(t *task, i, _ int) {
				t.frame = t.frame[:0]
				for _, tensors := range [...][]*ir.Tensor{t.in, t.out} {
					for _, x := range tensors {
						t.frame = append(t.frame, vec.As[float32](x.Data))
					}
				}
				p.run(t, stage, parts[i], false)
			}})
		}
		return jobs, nil
	}), err
}

// cellRun is some units of some rows on their way through a stage.
type cellRun struct {
	gemm.Part
	frame [][]float32
	room  []float32
	// The room has so many rows, of which the part's start at first.
	height, first int
}

// at returns the part's first row of some gates, from unit 0 on, and the distance to its next.
func (r *cellRun) at(g *gates) (row []float32, stride int) {
	if g.matrix == inRoom {
		return r.room[g.before*r.height+r.first*g.width+g.start:], g.width
	}
	m := r.frame[g.matrix]
	if len(m) == g.width {
		return m[g.start:], 0
	}
	return m[r.Row*g.width+g.start:], g.width
}

// run computes a part of a stage, on the task's frame. A step that reads the weights backwards starts with those that
// the last step left in the first-level cache.
func (p *cellPlan) run(t *task, stage int, part gemm.Part, backwards bool) {
	s, r := &p.stages[stage], cellRun{part, t.frame, p.handedOn, len(p.handedOn) / p.width, part.Row}
	if len(p.stages) == 1 {
		r.room, r.height, r.first = t.scratch(0, part.Rows*p.width), part.Rows, 0
	}
	// Whole gates lie side by side, and are one run.
	length := func(g *gates) (runs, n int) {
		if part.Columns == p.units {
			return 1, g.count * p.units
		}
		return g.count, part.Columns
	}
	multiply := gemm.Product{B: s.weights, Bias: s.bias}
	if s.bias == nil {
		multiply.Bias = t.frame[2]
	}
	multiply.A, multiply.AStride = r.at(&s.x)
	multiply.C, multiply.CStride = r.at(&s.sums)
	runs, n := length(&s.sums)
	for i := range runs {
		if backwards {
			i = runs - 1 - i
		}
		t.gemm.MultiplyCached(&multiply, gemm.Part{Rows: part.Rows, Column: i*p.units + part.Column, Columns: n}, backwards)
	}
	for i := range s.steps {
		runs, n := length(&s.steps[i].to)
		for gate := range runs {
			s.steps[i].run(t.vec, &r, gate*p.units+part.Column, n)
		}
	}
}

// run computes n columns from first on, of all the rows at once where the kernels can.
func (s *gateStep) run(k *vec.Kernels, r *cellRun, first, n int) {
	to, toStride := r.at(&s.to)
	a, aStride := r.at(&s.a)
	if f := s.function; f != nil && f.scalar == nil {
		k.ApplyBlock(f.Activation, to[first:], a[first:], vec.Block{N: n, Rows: r.Rows, DstStride: toStride, XStride: aStride})
		return
	}
	b, bStride := r.at(&s.b)
	if s.function == nil && toStride == n {
		k.CombineRows(s.operator, to[first:], a[first:], b[first:], vec.Pairing{N: n, Rows: r.Rows, AStride: aStride, BStride: bStride})
		return
	}
	for row := range r.Rows {
		if y, x := to[first+row*toStride:][:n], a[first+row*aStride:][:n]; s.function != nil {
			s.function.apply(k, y, x)
		} else {
			k.Combine(s.operator, y, x, b[first+row*bStride:])
		}
	}
}
