package modeltest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/ir/model"
)

// Adapter describes a random LoRA adapter.
type Adapter struct {
	Rank int
	Seed uint64
	// Strength is about the size of what it adds to a layer's results, as a share of the operand's.
	Strength float64
	// Changes, unless it is nil, picks the weights by their names in GGUF.
	Changes func(weight string) bool
}

// Write saves the adapter as a PEFT folder for a language model's layers, and returns the folder.
func (a Adapter) Write(t testing.TB, m *model.Model) string {
	t.Helper()
	var table lora.Table
	require.NoError(t, json.Unmarshal(m.Attached(lora.Attachment, lora.Version), &table))
	rng, matrices := rand.New(rand.NewPCG(a.Seed, 1)), map[string][2]*ir.Tensor{}
	random := func(rows, cols int, size float64) *ir.Tensor {
		values := make([]float32, rows*cols)
		for i := range values {
			values[i] = float32(rng.NormFloat64() * size / math.Sqrt(float64(cols)))
		}
		return ir.FromSlice(values, rows, cols)
	}
	for _, w := range table.Weights {
		if require.NotEmpty(t, w.Modules, w.Name); a.Changes == nil || a.Changes(w.Name) {
			matrices[w.Modules[0]] = [2]*ir.Tensor{random(a.Rank, w.Cols, 1), random(w.Rows, a.Rank, a.Strength/2)}
		}
	}
	return WritePEFT(t, matrices, float64(2*a.Rank))
}

// WritePEFT saves each module's matrices A and B, of float32, and returns their folder.
func WritePEFT(t testing.TB, matrices map[string][2]*ir.Tensor, alpha float64) string {
	t.Helper()
	header, data := map[string]any{}, []byte(nil)
	for _, module := range slices.Sorted(maps.Keys(matrices)) {
		for i, m := range matrices[module] {
			name := fmt.Sprintf("base_model.model.model.%s.lora_%c.weight", module, "AB"[i])
			header[name] = map[string]any{"dtype": "F32", "shape": m.Shape, "data_offsets": []int{len(data), len(data) + len(m.Data)}}
			data = append(data, m.Data...)
		}
	}
	dir := t.TempDir()
	config, err := json.Marshal(map[string]any{"peft_type": "LORA", "lora_alpha": alpha})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "adapter_config.json"), config, 0o600))
	text, err := json.Marshal(header)
	require.NoError(t, err)
	file := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "adapter_model.safetensors"), file, 0o600))
	return dir
}
