package seam

import (
	"context"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

// Placement says how to choose a device for each node.
type Placement struct{}

func (Placement) flags() []string { return nil }

func place(_ context.Context, m *model.Model, _ *Options) error {
	for _, e := range m.Entries {
		e.Plan = plan.OnCPU(len(e.Graph.Nodes), "no node is offloaded yet")
	}
	return nil
}

func tile(context.Context, *model.Model, *Options) error { return nil }
