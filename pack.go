package seam

import (
	"context"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/ir/model"
)

func pack(_ context.Context, m *model.Model, _ *Options) error { return cpu.Pack(m) }
