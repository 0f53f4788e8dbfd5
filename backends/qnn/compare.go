package qnn

import (
	"context"
	"errors"

	"github.com/seam/seam/backends/qnn/internal/trial"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
)

// Compare runs some nodes of a region on an executor, with invented inputs, and says how their values differ
// from the ops' plain evaluation by more than rounding explains. tried is false if no input reaches them.
func Compare(ctx context.Context, x device.Executor, m *model.Model, e *model.Entry, region, start, end int) (fault string, tried bool, _ error) {
	const samples = 2
	part, _, results := e.Graph.Extract(start, end, e.Graph.Users())
	run, err := x.Prepare(e, region, part)
	if err != nil {
		return "", true, err
	}
	t := trial.New(e.Graph, trial.Invent(m, e, samples+1))
	fault, err = t.Try(ctx, start, end, samples, func(in []*ir.Tensor) (out []*ir.Tensor, _ error) {
		for _, v := range results {
			sizes, _ := v.Sizes()
			out = append(out, ir.NewTensor(v.DType, sizes...))
		}
		return out, run(ctx, out, in)
	})
	if errors.Is(err, trial.ErrNoSample) {
		return "", false, nil
	}
	return fault, true, err
}
