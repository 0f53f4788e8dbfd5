package seam

import (
	"context"

	"github.com/seam/seam/ir/model"
)

// Quantization says how to lower a model's precision.
type Quantization struct{}

func (Quantization) flags() []string { return nil }

func quantize(context.Context, *model.Model, *Options) error { return nil }

func quantizeWithPlaceholders(context.Context, *model.Model, *Options) error { return nil }
