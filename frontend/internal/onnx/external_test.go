package onnx_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/onnx"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes"
)

var storedWeight = ir.FromSlice([]float32{10, 20}).Data

// addsExternal returns a model that adds to x the two floats at a place in another file.
func addsExternal(location string, offset int64) *onnxwire.Model {
	m := modelOf(node("y = Add x,w"))
	m.Graph.Initializers = []*onnxwire.Tensor{
		{Name: "w", DataType: onnxwire.Float, Dims: []int64{2}, External: &onnxwire.External{Location: location, Offset: offset}},
	}
	return m
}

func onOneAndTwo(t *testing.T, m *model.Model) []float64 {
	return irtest.Run(t, m.Entries[0].Graph, []*ir.Tensor{ir.FromSlice([]float32{1, 2})})[0].Floats()
}

func TestExternalDataIsFoundFromAnotherFolder(t *testing.T) {
	path := save(t, addsExternal("data/w.bin", 1))
	require.NoError(t, os.Mkdir(filepath.Join(filepath.Dir(path), "data"), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "data", "w.bin"), append([]byte{0}, storedWeight...), 0o666))
	t.Chdir(t.TempDir())
	m := load(t, path)
	assert.Equal(t, []float64{11, 22}, onOneAndTwo(t, m))
	assert.Len(t, m.Files, 2, "the source's hash must cover its weights")
}

func TestExternalDataIsFoundBesideALink(t *testing.T) {
	blob, snapshot := save(t, addsExternal("model.onnx_data", 0)), t.TempDir()
	dataBlob := filepath.Join(filepath.Dir(blob), "4f2a")
	require.NoError(t, os.WriteFile(dataBlob, storedWeight, 0o666))
	if err := os.Symlink(blob, filepath.Join(snapshot, "model.onnx")); err != nil {
		t.Skip("this system makes no links:", err)
	}
	require.NoError(t, os.Symlink(dataBlob, filepath.Join(snapshot, "model.onnx_data")))
	assert.Equal(t, []float64{11, 22}, onOneAndTwo(t, load(t, filepath.Join(snapshot, "model.onnx"))))
}

func TestExternalDataOutsideTheFolderIsRefused(t *testing.T) {
	elsewhere := filepath.Join(t.TempDir(), "w.bin")
	require.NoError(t, os.WriteFile(elsewhere, storedWeight, 0o666))
	climbing := "../" + filepath.Base(filepath.Dir(elsewhere)) + "/w.bin"
	for _, location := range []string{elsewhere, climbing, "a/../" + climbing} {
		_, err := onnx.Import(save(t, addsExternal(location, 0)))
		assert.ErrorContains(t, err, "outside the model's folder", location)
	}
}

func TestExternalDataThatIsNotAllThere(t *testing.T) {
	for fault, content := range map[string][]byte{
		"which is missing": nil,
		"is cut short":     storedWeight[:7],
		"Git LFS pointer":  []byte("version https://git-lfs.github.com/spec/v1\n"),
	} {
		path := save(t, addsExternal("w.bin", 0))
		if content != nil {
			require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "w.bin"), content, 0o666))
		}
		_, err := onnx.Import(path)
		assert.ErrorContains(t, err, "w.bin")
		assert.ErrorContains(t, err, fault)
	}
}

// sparseData writes storedWeight at an offset in w.bin, beside the model.
func sparseData(t *testing.T, modelPath string, offset int64) {
	if runtime.GOOS == "windows" {
		t.Skip("the file would take its whole size on disk")
	}
	file, err := os.Create(filepath.Join(filepath.Dir(modelPath), "w.bin"))
	require.NoError(t, err)
	_, err = file.WriteAt(storedWeight, offset)
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

func TestAnOffsetPastFourGigabytes(t *testing.T) {
	const offset = 1<<32 + 64
	path := save(t, addsExternal("w.bin", offset))
	sparseData(t, path, offset)
	assert.Equal(t, []float64{11, 22}, onOneAndTwo(t, load(t, path)))
}

// The weight is misaligned and transposed, so any load of it would allocate all its 4 GiB.
func TestPlanningReadsNoWeight(t *testing.T) {
	m := addsExternal("w.bin", 1)
	m.Graph.Initializers[0].Dims = []int64{1 << 29, 2}
	m.Graph.Nodes = []*onnxwire.Node{node("t = Transpose w"), node("y = MatMul x,t")}
	path := save(t, m)
	sparseData(t, path, 1<<32)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, passes.Optimize(load(t, path).Entries[0].Graph))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}
