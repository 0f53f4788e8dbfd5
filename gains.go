package seam

import (
	"context"

	"github.com/seam/seam/ir/model"
	legal "github.com/seam/seam/passes/legalize"
)

// boundGains is the one rewrite for the HTP that needs the real scales.
func boundGains(_ context.Context, m *model.Model, _ *Options) error { return legal.BoundGains(m) }
