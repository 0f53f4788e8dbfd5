package device

import (
	"context"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/target"
)

// Simulator asks a vendor's compiler what a region costs on a target.
type Simulator = func(context.Context, *target.Target, *ir.Graph) (target.Simulation, error)

// Tuner is a Compiler that has several forms for a region, and can choose among them by simulation.
type Tuner interface {
	Tune(ctx context.Context, m *model.Model, s Simulator, progress func(task string, done, total int64)) error
}

// Tune has each Tuner tune its regions of a placed model. With no Simulator it does nothing.
func (cs Compilers) Tune(ctx context.Context, m *model.Model, s Simulator, progress func(string, int64, int64)) error {
	if s != nil && len(cs) == 0 {
		return option.Errorf("‹tune› chooses among the forms of the NPU's regions: give ‹target› an SoC")
	}
	for _, c := range cs {
		if t, tunes := c.(Tuner); tunes && s != nil {
			if err := t.Tune(ctx, m, s, progress); err != nil {
				return err
			}
		}
	}
	return nil
}
