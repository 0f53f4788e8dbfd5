// Package safetensors finds the tensors in a safetensors file.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

const maxHeaderBytes = 100_000_000 // the format's own limit

var errCutShort = errors.New("it is cut short: download it again")

// Tensor is a tensor as a safetensors header describes it.
type Tensor struct {
	DType   string    `json:"dtype"`
	Shape   []int     `json:"shape"`
	Offsets [2]uint64 `json:"data_offsets"`
	Data    []byte    `json:"-"`
}

var floatTypes = map[string]struct {
	bytes  int
	layout layout.Name
}{"F32": {4, ""}, "F16": {2, layout.F16}, "BF16": {2, layout.BF16}}

// Parse finds the tensors in a file. Each has bytes of its own.
func Parse(file []byte) (map[string]*Tensor, error) {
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
		return nil, fmt.Errorf("its header: %w", usertext.ExplainJSON(err))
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
		t.Data = data[t.Offsets[0]:end]
	}
	return tensors, nil
}

func parseHeader(header []byte) (map[string]*Tensor, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, err
	}
	delete(entries, "__metadata__")
	tensors := make(map[string]*Tensor, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		tensors[name] = &Tensor{}
		if err := json.Unmarshal(entries[name], tensors[name]); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// Floats checks that the tensor holds floats, and as many as its shape says. It returns their layout, which is
// empty for float32.
func (t *Tensor) Floats(name string) (layout.Name, error) {
	number, ok := floatTypes[t.DType]
	if !ok {
		return "", fmt.Errorf("tensor %s has the type %s; Seam reads BF16, F16, F32 from safetensors, and quantized weights that a quantization_config in config.json describes", name, t.DType)
	}
	if len(t.Shape) == 0 || len(t.Shape) > ir.MaxRank || slices.Min(t.Shape) < 1 ||
		ir.Count(append([]int{number.bytes}, t.Shape...)) != len(t.Data) {
		return "", fmt.Errorf("tensor %s has %d bytes, which is no weight of shape %v in %s", name, len(t.Data), t.Shape, t.DType)
	}
	return number.layout, nil
}
