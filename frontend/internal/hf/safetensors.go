package hf

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

const (
	weightsFile    = "model.safetensors"
	indexFile      = "model.safetensors.index.json"
	maxHeaderBytes = 100_000_000 // the format's own limit
)

var errCutShort = errors.New("it is cut short: download it again")

// stored is a tensor as a safetensors header describes it.
type stored struct {
	DType   string    `json:"dtype"`
	Shape   []int     `json:"shape"`
	Offsets [2]uint64 `json:"data_offsets"`
	data    []byte
}

var floatTypes = map[string]struct {
	bytes  int
	layout layout.Name
}{"F32": {4, ""}, "F16": {2, layout.F16}, "BF16": {2, layout.BF16}}

// parseSafetensors finds the tensors in a file. Each has bytes of its own.
func parseSafetensors(file []byte) (map[string]*stored, error) {
	if len(file) < 8 {
		return nil, errCutShort
	}
	length, rest := binary.LittleEndian.Uint64(file), file[8:]
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("it is no safetensors file: its header would pass the limit of %d bytes", maxHeaderBytes)
	}
	if length > uint64(len(rest)) {
		return nil, errCutShort
	}
	tensors, err := parseHeader(rest[:length])
	if err != nil {
		return nil, fmt.Errorf("its header: %w", explainJSON(err))
	}
	data, end := rest[length:], uint64(0)
	byOffsets := func(a, b string) int {
		return cmp.Or(slices.Compare(tensors[a].Offsets[:], tensors[b].Offsets[:]), cmp.Compare(a, b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(tensors), byOffsets) {
		t := tensors[name]
		if t.Offsets[0] < end || t.Offsets[1] < t.Offsets[0] {
			return nil, fmt.Errorf("tensor %s overlaps another: the file is damaged", name)
		}
		if end = t.Offsets[1]; end > uint64(len(data)) {
			return nil, fmt.Errorf("it is cut short, and ends before tensor %s does: download it again", name)
		}
		t.data = data[t.Offsets[0]:end]
	}
	return tensors, nil
}

func parseHeader(header []byte) (map[string]*stored, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, err
	}
	delete(entries, "__metadata__")
	tensors := make(map[string]*stored, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		tensors[name] = &stored{}
		if err := json.Unmarshal(entries[name], tensors[name]); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// weight checks that the tensor holds floats, and as many as its shape says.
func (s *stored) weight(name string) (*checkpoint.Tensor, error) {
	number, ok := floatTypes[s.DType]
	if !ok {
		return nil, fmt.Errorf("tensor %s has the type %s; Seam reads %s from safetensors, and quantized weights from GGUF",
			name, s.DType, checkpoint.Known(floatTypes))
	}
	if len(s.Shape) == 0 || len(s.Shape) > ir.MaxRank || slices.Min(s.Shape) < 1 ||
		ir.Count(append([]int{number.bytes}, s.Shape...)) != len(s.data) {
		return nil, fmt.Errorf("tensor %s has %d bytes, which is no weight of shape %v in %s", name, len(s.data), s.Shape, s.DType)
	}
	return &checkpoint.Tensor{Name: name, Shape: s.Shape, Format: checkpoint.Format{Layout: number.layout}, Read: checkpoint.Stored(s.data)}, nil
}

func (f folder) openSafetensors(name string) (map[string]*stored, error) {
	data, err := f.files.Map(f.path(name))
	if err != nil {
		return nil, err
	}
	tensors, err := parseSafetensors(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path(name), err)
	}
	return tensors, nil
}

// openWeights finds the tensors in the one weights file, or in the shards that an index lists.
func (f folder) openWeights() (map[string]*stored, error) {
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
	tensors, shards := map[string]*stored{}, map[string]map[string]*stored{}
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
