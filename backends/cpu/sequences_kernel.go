package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

func init() { bind(bindSequences) }

// runningStrand is a strand with its tensors.
type runningStrand struct {
	*strand
	plan    *cellPlan
	out, in []*ir.Tensor
	spares  [][]float32    // the results of every other trip, so that the last trip's land in out
	frames  [2][][]float32 // of the even trips and the odd, with all the steps in the place of one
	parts   []gemm.Part
	trip    int // while the threads go step by step
	byUnits []job
}

func bindSequences(b *Backend, n *ir.Node, q *sequences) (Kernel, error) {
	var strands []*runningStrand
	err := eachStrand(q, n.Out, n.In, func(s *strand, _, in []*ir.Value) error {
		plan, err := b.planCell(s.cell, in[1])
		strands = append(strands, &runningStrand{strand: s, plan: plan, spares: make([][]float32, s.results()-1)})
		return err
	})
	runner := b.jobRunner()
	var apart []job
	var shapes [][]int
	return func(out, in []*ir.Tensor) error {
		for i, out, in := 0, out, in; i < len(strands); i++ {
			r := strands[i]
			r.out, r.in, out, in = out[:r.results()], in[:r.operands()], out[r.results():], in[r.operands():]
			r.prepare()
		}
		if shapes == nil || !haveShapes(out, shapes) {
			apart, shapes = divideStrands(strands, b.Threads(), b.shares()), shapesOf(out)
		}
		b.runJobs(runner, apart, out, in)
		for _, r := range strands {
			for r.trip = 0; r.byUnits != nil && r.trip < r.length(); r.trip++ {
				b.runBoundJobs(runner, r.byUnits)
			}
		}
		return nil
	}, err
}

func (r *runningStrand) length() int { return r.out[len(r.out)-1].Shape[0] }

// prepare puts the first states where the first trip reads them.
func (r *runningStrand) prepare() {
	r.begin(r.out, r.in)
	for i := range r.spares {
		copy(vec.Scratch(&r.spares[i], r.out[i].Len()), floatsOf(r.out[i]))
	}
	for trip, frame := range r.frames {
		frame = frame[:0]
		for i, x := range r.in {
			if frame = append(frame, vec.As[float32](x.Data)); r.feeds[i] != noResult {
				frame[i] = r.resultOf(trip+1, r.feeds[i]) // as the trip before left it
			}
		}
		for i := range r.spares {
			frame = append(frame, r.resultOf(trip, i))
		}
		r.frames[trip] = frame
	}
}

// divideStrands returns the job of the parts that go through all their steps without waiting for another: rows, or
// whole strands. Where those are too few or their weights too large for a core's cache, a strand gets jobs for each
// step instead.
func divideStrands(strands []*runningStrand, threads, shares int) []job {
	const cachedBytes, fewestRows = 384 << 10, 3
	type piece struct {
		*runningStrand
		part gemm.Part
	}
	var pieces []piece
	for _, r := range strands {
		rows := r.out[0].Shape[0]
		if r.byUnits = nil; rows == 0 {
			continue
		}
		groups := max(min((shares+len(strands)-1)/len(strands), rows/fewestRows), 1)
		r.parts = r.plan.divide(rows, 1, shares)
		cutsUnits := slices.ContainsFunc(r.parts, func(p gemm.Part) bool { return p.Column > 0 })
		if cutsUnits && (groups*len(strands) < min(threads, 2) || 4*r.weights > cachedBytes) {
			for stage := range r.plan.stages {
				r.byUnits = append(r.byUnits, job{len(r.parts), ownTask, func(t *task, i, _ int) { r.step(t, r.trip, stage, r.parts[i]) }})
			}
			continue
		}
		for _, part := range r.plan.divide(rows, groups, 1) {
			pieces = append(pieces, piece{r, part})
		}
	}
	if pieces == nil {
		return nil
	}
	return []job{{len(pieces), ownTask, func(t *task, i, _ int) {
		for trip := range pieces[i].length() {
			for stage := range pieces[i].plan.stages {
				pieces[i].step(t, trip, stage, pieces[i].part)
			}
		}
	}}}
}

// resultOf returns where a trip leaves one of its results.
func (r *runningStrand) resultOf(trip, i int) []float32 {
	if (r.length()+trip)%2 == 1 {
		return floatsOf(r.out[i])
	}
	return r.spares[i][:len(r.out[i].Data)/4]
}

func (r *runningStrand) step(t *task, trip, stage int, part gemm.Part) {
	at := r.place(trip, r.length())
	shape := r.in[r.input].Shape
	t.frame = append(t.frame[:0], r.frames[trip%2]...)
	t.frame[r.input] = t.frame[r.input][(r.first+at)*shape[1]*shape[2]:][:shape[1]*shape[2]]
	if r.plan.run(t, stage, part, trip%2 == 1); stage < len(r.plan.stages)-1 {
		return
	}
	hidden, y := t.frame[len(r.in)+r.hidden()], vec.As[float32](r.out[len(r.out)-1].Data)
	for start := part.Row*r.units + part.Column; start < (part.Row+part.Rows)*r.units; start += r.units {
		copy(y[at*len(hidden)+start:], hidden[start:][:part.Columns])
	}
}
