package seam

import (
	"context"
	"fmt"
	"strings"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/system/mapfile"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/template"
)

type format int

const (
	formatONNX        format = iota
	formatTransformer        // a GGUF file or a Hugging Face folder
	formatArtifact
)

// Import reads a model without reading its weights. source is an ONNX or GGUF file, a Hugging
// Face model folder, or hf:OWNER/NAME[/FILE], which is downloaded. The kind is told from the
// content. The caller closes the result.
func Import(ctx context.Context, source string, o Options) (*model.Model, error) {
	o.fillDefaults()
	path, err := locate(ctx, source, &o)
	if err != nil {
		return nil, err
	}
	kind, err := formatOf(path)
	if err != nil {
		return nil, err
	}
	var m *model.Model
	switch kind {
	case formatArtifact:
		return nil, fmt.Errorf("%s: it is a compiled artifact; give the model that it was compiled from", source)
	case formatTransformer:
		m, err = importTransformer(ctx, path, &o)
	default:
		m, err = importONNX(path, &o)
	}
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
		m.Notes = append(m.Notes, model.Note{Rule: "options", Text: "--context, --chunk and --kv-cache have no effect on this model: " +
			"they size a decoder from a GGUF file or a Hugging Face folder, and --dim sizes other models"})
	}
	m.ShareLifetime()
	return m, nil
}

// locate returns the local path of source, downloading it first if it starts with "hf:".
func locate(ctx context.Context, source string, o *Options) (string, error) {
	if name, remote := strings.CutPrefix(source, "hf:"); remote {
		return download(ctx, name, o)
	}
	return source, nil
}

// lookalikes are files that users mistake for models, by their first bytes.
var lookalikes = []struct{ magic, advice string }{
	{"PK\x03\x04", "a ZIP archive, such as a PyTorch checkpoint: export the model with torch.onnx.export"},
	{"\x80\x02", "a Python pickle: export the model with torch.onnx.export"},
	{"\x1f\x8b", "compressed with gzip: unpack it first"},
	{"\x89HDF", "an HDF5 file: convert the model to ONNX"},
	{"\x93NUMPY", "a NumPy array: give the model first, and arrays with --input"},
	{"<!", "a web page, as a failed download leaves: download the model again"},
	{"<html", "a web page, as a failed download leaves: download the model again"},
	{"{", "a JSON file: give the folder that holds config.json and the weights"},
}

// formatOf takes whatever it does not recognize for ONNX, which has no magic number.
func formatOf(path string) (format, error) {
	switch {
	case artifacts.Is(path):
		return formatArtifact, nil
	case isTransformer(path):
		return formatTransformer, nil
	}
	file, err := mapfile.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	head := string(file.Data[:min(len(file.Data), 16)])
	if len(head) > 8 && head[4:8] == "TFL3" {
		return 0, fmt.Errorf("%s is a TensorFlow Lite model: convert it to ONNX", path)
	}
	for _, l := range lookalikes {
		if strings.HasPrefix(head, l.magic) {
			return 0, fmt.Errorf("%s is %s", path, l.advice)
		}
	}
	return formatONNX, nil
}
