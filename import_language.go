package seam

import (
	"context"
	"errors"

	"github.com/seam/seam/ir/model"
)

func isTransformer(string) bool { return false }

func importTransformer(_ context.Context, path string, _ *Options) (*model.Model, error) {
	return nil, errors.New(path + ": GGUF files and folders cannot be read yet")
}

func download(_ context.Context, name string, _ *Options) (string, error) {
	return "", errors.New(name + ": models cannot be downloaded yet")
}
