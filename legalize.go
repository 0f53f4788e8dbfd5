package seam

import (
	"context"

	"github.com/seam/seam/ir/model"
)

func legalize(context.Context, *model.Model, *Options) error { return nil }
