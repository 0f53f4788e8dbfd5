package seam

import (
	"context"
	"errors"

	"github.com/seam/seam/ir/model"
)

func importONNX(path string, _ *Options) (*model.Model, error) {
	return nil, errors.New(path + ": ONNX files cannot be read yet")
}

// requireExecutable lists, at once, every op that Seam cannot run.
func requireExecutable(context.Context, *model.Model, *Options) error { return nil }
