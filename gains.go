package seam

import (
	"context"

	legal "github.com/seam/seam/backends/htp/legalize"
	"github.com/seam/seam/ir/model"
)

// boundGains is the one rewrite for the HTP that needs the real scales.
func boundGains(_ context.Context, m *model.Model, _ *Options) error { return legal.BoundGains(m) }
