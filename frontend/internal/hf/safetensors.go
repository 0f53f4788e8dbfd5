package hf

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/safetensors"
)

const (
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
)

// weight returns a tensor of floats.
func weight(name string, s *safetensors.Tensor) (*checkpoint.Tensor, error) {
	format, err := s.Floats(name)
	if err != nil {
		return nil, err
	}
	return &checkpoint.Tensor{Name: name, Shape: s.Shape, Format: checkpoint.Format{Layout: format}, Read: checkpoint.Stored(s.Data)}, nil
}

func (f folder) openSafetensors(name string) (map[string]*safetensors.Tensor, error) {
	data, err := f.files.Map(f.path(name))
	if err != nil {
		return nil, err
	}
	tensors, err := safetensors.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path(name), err)
	}
	return tensors, nil
}

// openWeights finds the tensors in the one weights file, or in the shards that an index lists.
func (f folder) openWeights() (map[string]*safetensors.Tensor, error) {
	if f.has(weightsFile) {
		return f.openSafetensors(weightsFile)
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if found, err := readJSON(f, indexFile, &index); err != nil {
		return nil, err
	} else if !found {
		return nil, f.explainNoWeights()
	}
	tensors, shards := map[string]*safetensors.Tensor{}, map[string]map[string]*safetensors.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(index.Shards)) {
		shard := index.Shards[name]
		if !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("%s names %q, which is outside the folder", f.path(indexFile), shard)
		}
		if shard = filepath.Clean(shard); shards[shard] == nil {
			var err error
			if shards[shard], err = f.openSafetensors(shard); err != nil {
				return nil, fmt.Errorf("a shard of the model: %w", err)
			}
		}
		if tensors[name] = shards[shard][name]; tensors[name] == nil {
			return nil, fmt.Errorf("%s lacks the tensor %s that the index places there: download both again", f.path(shard), name)
		}
	}
	return tensors, nil
}

func (f folder) explainNoWeights() error {
	if f.has("pytorch_model.bin") || f.has("pytorch_model.bin.index.json") {
		return fmt.Errorf("%s has its weights as PyTorch pickles, which Seam does not read: "+
			"load the model in transformers, and save_pretrained writes %s", f.dir, weightsFile)
	}
	return fmt.Errorf("%s has neither %s nor %s: download the model's weights", f.dir, weightsFile, indexFile)
}
