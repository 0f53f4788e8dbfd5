package seam

import (
	"context"
	"fmt"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/runtime/llm/template"
)

// Import reads a model without reading its weights. source is an ONNX or GGUF file, a Hugging
// Face model folder, or hf:OWNER/NAME[/FILE], which is downloaded. The kind is told from the
// content. The caller closes the result.
func Import(ctx context.Context, source string, o Options) (*model.Model, error) {
	from := o.frontend()
	path, err := from.Locate(ctx, source)
	if err != nil {
		return nil, err
	}
	if artifacts.Is(path) {
		return nil, fmt.Errorf("%s: it is a compiled artifact; give the model that it was compiled from", source)
	}
	m, err := frontend.Import(ctx, path, from)
	if err != nil {
		return nil, err
	}
	if m.Tokenizer, err = template.Supply(m.Tokenizer, o.Language.ChatTemplate); err != nil {
		_ = m.Close()
		return nil, err
	}
	if m.Language != nil {
		m.Language.CacheType = o.Language.Cache
	} else if l := o.Language; l.Context != 0 || l.Chunk != 0 || l.Cache != "" {
		m.Notes = append(m.Notes, model.Note{Rule: "options", Text: "‹context›, ‹chunk› and ‹kv-cache› have no effect on this model: " +
			"they size a decoder from a GGUF file or a Hugging Face folder, and ‹dim› sizes other models"})
	}
	m.ShareLifetime()
	return m, nil
}

// ImportTokenizer reads only the tokenizer of an artifact, or of what Import takes. The
// architecture need not be one that Seam knows, and a GGUF file needs only its vocabulary.
// Warnings about it are in the notes.
func ImportTokenizer(ctx context.Context, source string, o Options) (t *model.Tokenizer, notes []model.Note, err error) {
	path, err := o.frontend().LocateTokenizer(ctx, source)
	switch {
	case err != nil:
	case o.Language.PreTokenizer != "" && !transformer.Recognizes(path):
		err = option.Errorf("‹pre-tokenizer› is for GGUF files, and %s is none", path)
	case artifacts.Is(path):
		var m *model.Model
		if m, err = artifacts.Open(path); err == nil {
			t, notes, err = m.Tokenizer, m.Notes, m.Close()
		}
	default:
		t, notes, err = frontend.Tokenizer(path, o.Language.PreTokenizer)
	}
	if t == nil && err == nil {
		err = fmt.Errorf("%s has no tokenizer: it takes a GGUF file with a vocabulary, or a tokenizer.json in or beside the model", source)
	}
	if err == nil {
		t, err = template.Supply(t, o.Language.ChatTemplate)
	}
	return t, notes, err
}

func (o Options) frontend() frontend.Options {
	o.fillDefaults()
	l := o.Language
	return frontend.Options{Sizes: o.Dims, Progress: o.Progress, Options: transformer.Options{
		Context: l.Context, Chunk: l.Chunk, Adapters: l.Adapters, PreTokenizer: l.PreTokenizer, SlidingWindow: l.SlidingWindow,
	}}
}

// Apply records in m how its text and pictures are prepared. Build does so itself.
func (in Inputs) Apply(m *model.Model) (err error) {
	if in.Tokenizer != "" {
		if m.Tokenizer, err = frontend.TokenizerFile(in.Tokenizer); err != nil {
			return err
		}
	}
	if err := dataset.AttachFields(m, in.Fields); err != nil {
		return err
	}
	return dataset.AttachPreprocessing(m, dataset.Preprocessing{Mean: in.Mean, Std: in.Std, Crop: in.Crop, BGR: in.BGR})
}
