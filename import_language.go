package seam

import (
	"context"
	"fmt"
	"strings"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/template"
)

func isTransformer(path string) bool { return transformer.Recognizes(path) }

func importTransformer(ctx context.Context, path string, o *Options) (*model.Model, error) {
	dims, err := o.bindings()
	if err != nil {
		return nil, err
	}
	l := o.Language
	adapters := make([]string, len(l.Adapters))
	for i, source := range l.Adapters {
		if adapters[i], err = locate(ctx, source, o); err != nil {
			return nil, fmt.Errorf("--lora: %w", err)
		}
	}
	return transformer.Load(path, transformer.Options{
		Context: l.Context, Chunk: l.Chunk, Adapters: adapters, PreTokenizer: l.PreTokenizer, SlidingWindow: l.SlidingWindow, Dims: dims,
	})
}

// ImportTokenizer reads only the tokenizer of an artifact, or of what Import takes. The
// architecture need not be one that Seam knows, and a GGUF file needs only its vocabulary.
// Warnings about it are in the notes.
func ImportTokenizer(ctx context.Context, source string, o Options) (*model.Tokenizer, []model.Note, error) {
	path := source
	if name, remote := strings.CutPrefix(source, "hf:"); remote {
		var err error
		if path, err = downloadTokenizer(ctx, name, &o); err != nil {
			return nil, nil, err
		}
	}
	t, notes, err := tokenizerAt(path, o.Language.PreTokenizer)
	if t == nil && err == nil {
		err = fmt.Errorf("%s has no tokenizer: it takes a GGUF file with a vocabulary, or a tokenizer.json in or beside the model", source)
	}
	if err == nil {
		t, err = template.Supply(t, o.Language.ChatTemplate)
	}
	return t, notes, err
}

func tokenizerAt(path, preTokenizer string) (*model.Tokenizer, []model.Note, error) {
	kind, err := formatOf(path)
	switch {
	case err != nil:
		return nil, nil, err
	case kind == formatTransformer:
		return transformer.LoadTokenizer(path, preTokenizer)
	case preTokenizer != "":
		return nil, nil, fmt.Errorf("--pre-tokenizer is for GGUF files, and %s is none", path)
	case kind == formatONNX:
		t, err := transformer.TokenizerNear(path)
		return t, nil, err
	}
	m, err := artifacts.Open(path)
	if err != nil {
		return nil, nil, err
	}
	return m.Tokenizer, m.Notes, m.Close()
}
