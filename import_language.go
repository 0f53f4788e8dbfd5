package seam

import (
	"context"
	"errors"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/ir/model"
)

func isTransformer(path string) bool { return transformer.Recognizes(path) }

func importTransformer(_ context.Context, path string, o *Options) (*model.Model, error) {
	dims, err := o.bindings()
	if err != nil {
		return nil, err
	}
	l := o.Language
	return transformer.Load(path, transformer.Options{
		Context: l.Context, Chunk: l.Chunk, Adapters: l.Adapters, PreTokenizer: l.PreTokenizer, Dims: dims,
	})
}

func download(_ context.Context, name string, _ *Options) (string, error) {
	return "", errors.New(name + ": models cannot be downloaded yet")
}
