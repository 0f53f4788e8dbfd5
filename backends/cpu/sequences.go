package cpu

import (
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

// sequences runs cells along a sequence each: one direction of an LSTM or a GRU, or both. Only Optimize makes it.
//
// Each strand in turn takes its cell's operands, with the first states in the place of the states, and all the
// steps [T, rows, width] in the place of one. It gives its cell's last results, and then the hidden state of
// every step. States of one row are broadcast.
type sequences struct{ strands []strand }

type strand struct {
	*cell
	input int   // the operand that is a step
	feeds []int // by operand, the result that it is in the next step, or noResult
	// The steps are count entries from first on, or all if count is 0.
	first, count int
	backwards    bool
}

const noResult = -1

func (*sequences) Name() string { return "cells" }

func (s *strand) operands() int { return len(s.body.Inputs) }
func (s *strand) results() int  { return len(s.body.Outputs) + 1 }

// hidden returns which result is the Linear's next operand.
func (s *strand) hidden() int { return s.feeds[0] }

// place returns where a trip's step and its hidden state lie among some steps.
func (s *strand) place(trip, steps int) int {
	if s.backwards {
		return steps - 1 - trip
	}
	return trip
}

// eachStrand visits the strands with their own results and operands.
func eachStrand[T any](q *sequences, out, in []T, visit func(s *strand, out, in []T) error) error {
	for i := range q.strands {
		s := &q.strands[i]
		if err := visit(s, out[:min(s.results(), len(out))], in[:s.operands()]); err != nil {
			return err
		}
		out, in = out[min(s.results(), len(out)):], in[s.operands():]
	}
	return nil
}

func (q *sequences) MACs(n *ir.Node) (total int64) {
	_ = eachStrand(q, n.Out, n.In, func(s *strand, out, _ []*ir.Value) error {
		total += int64(out[len(out)-1].Elements()/s.units) * int64(s.weights)
		return nil
	})
	return total
}

func (q *sequences) Infer(in []*ir.Value) (types []ir.Type, err error) {
	err = eachStrand(q, nil, in, func(s *strand, _, in []*ir.Value) error {
		x := in[s.input]
		steps, rows := x.Dim(0), x.Dim(1)
		if s.count > 0 {
			steps = ir.Fixed(s.count)
		}
		for i, v := range in {
			if i > 2 && i != s.input || i == 0 {
				if d := v.Dim(0); rows == ir.Fixed(1) {
					rows = d
				} else if d != ir.Fixed(1) && d.Conflicts(rows) {
					return fmt.Errorf("a recurrent step has operands of %v rows and of %v", rows, d)
				}
			}
		}
		for _, result := range s.body.Outputs {
			types = append(types, x.WithShape(ir.Shape{rows, result.Value.Dim(1)}))
		}
		types = append(types, x.WithShape(ir.Shape{steps, rows, ir.Fixed(s.units)}))
		return nil
	})
	return types, err
}

func (q *sequences) Eval(out, in []*ir.Tensor) error {
	return eachStrand(q, out, in, func(s *strand, out, in []*ir.Tensor) error {
		s.begin(out, in)
		x, y, operands := in[s.input], out[len(out)-1], slices.Clone(in)
		for trip := range y.Shape[0] {
			at, size := s.place(trip, y.Shape[0]), len(x.Data)/x.Shape[0]
			for i, result := range s.feeds {
				if result != noResult {
					operands[i] = out[result].Clone()
				}
			}
			operands[s.input] = &ir.Tensor{DType: ir.F32, Shape: x.Shape[1:], Data: x.Data[(s.first+at)*size:][:size]}
			results, err := ir.Interpreter{}.Run(context.Background(), s.body, operands)
			if err != nil {
				return err
			}
			for i, result := range results {
				vec.Repeat(out[i].Data, result.Data)
			}
			copy(y.Data[at*len(out[s.hidden()].Data):], out[s.hidden()].Data)
		}
		return nil
	})
}

// begin makes the first states the last, as they are after no steps.
func (s *strand) begin(out, in []*ir.Tensor) {
	for i, result := range s.feeds {
		if result != noResult {
			vec.Repeat(out[result].Data, in[i].Data)
		}
	}
}
