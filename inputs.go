package seam

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/seam/seam/frontend/hf"
	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/ir/model"
)

// Inputs says how text and pictures become a model's inputs, where the files beside the model
// do not, or are to be overridden.
type Inputs struct {
	// Tokenizer is the path of a tokenizer.json.
	Tokenizer string
	// Fields names the JSON field or the column that holds the text of a sample, or the two
	// that hold a pair. Columns without a header go by their numbers, from 1.
	Fields []string
	// A pixel of 0..255 becomes (pixel/255 - Mean) / Std. Each has one number, or three in the
	// order of the model's channels. A picture is refused if nothing gives both.
	Mean, Std []float64
	// Crop is the share of a picture's short side that is kept around its centre.
	Crop float64
	BGR  bool
}

// Apply records in m how its text and pictures are prepared. Build does so itself.
func (in Inputs) Apply(m *model.Model) (err error) {
	if in.Tokenizer != "" {
		if m.Tokenizer, err = readTokenizer(in.Tokenizer); err != nil {
			return err
		}
	}
	if err := dataset.AttachFields(m, in.Fields); err != nil {
		return err
	}
	return dataset.AttachPreprocessing(m, dataset.Preprocessing{Mean: in.Mean, Std: in.Std, Crop: in.Crop, BGR: in.BGR})
}

// readTokenizer takes a tokenizer.json, or the folder that holds it and its configuration.
func readTokenizer(path string) (*model.Tokenizer, error) {
	file := path
	if filepath.Base(path) != hf.TokenizerFile {
		file = filepath.Join(path, hf.TokenizerFile)
	}
	if _, err := os.Stat(file); err != nil {
		return nil, fmt.Errorf("--tokenizer %s: give a file named %s, or the folder that holds it", path, hf.TokenizerFile)
	}
	return transformer.TokenizerNear(file)
}
