package dataset

import (
	"archive/zip"
	"bytes"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/ir"
)

func TestNumPysStacksAreTakenApartAndThinnedOut(t *testing.T) {
	openBatch := input("x", ir.F32, -1, 2, 2)
	openBatch.Shape[0].Name = "batch_size"
	for name, extra := range map[string]string{"stack": `"names", "meta", "labels"`, "stack-compressed": `"names"`, "stack-fortran": `"arr_0"`} {
		for _, v := range []*ir.Value{input("x", ir.F32, 1, 2, 2), input("x", ir.F32, 2, 2), openBatch} {
			all, notes := samples(t, "../tensorfile/testdata/"+name+".npz", taking(v), Options{Limit: 2})
			require.Len(t, all, 2)
			assert.Equal(t, []float32{12, 13, 14, 15}, ir.View[float32](all[1].Inputs[0]), name)
			assert.Contains(t, all[1].Name, name+".npz, sample 3")
			assert.Contains(t, said(notes), "the arrays "+extra)
			assert.Contains(t, said(notes), "only 2 samples")
		}
	}
	all, _ := samples(t, "../tensorfile/testdata/stack.npz", taking(input("x", ir.F32, -1, 2, 2)), Options{Limit: 2})
	assert.Len(t, all, 1, "an open axis that is no batch is not cut")
}

// stacked holds samples of 16 KiB, each of which starts with its number.
func stacked(t *testing.T, count int, method uint16) []byte {
	stack := ir.NewTensor(ir.F32, count, 4096)
	for i := range count {
		ir.View[float32](stack)[i*4096] = float32(i)
	}
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	w, err := archive.CreateHeader(&zip.FileHeader{Name: "x.npy", Method: method})
	require.NoError(t, err)
	require.NoError(t, tensorfile.WriteNPY(w, stack))
	require.NoError(t, archive.Close())
	return data.Bytes()
}

func TestAFewSamplesCostLittleOfALargeStack(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		path := file(t, "a.npz", string(stacked(t, 2000, method)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		all, _ := samples(t, path, taking(input("x", ir.F32, 1, 4096)), Options{Limit: 8})
		runtime.ReadMemStats(&after)
		assert.Equal(t, 1750.0, all[7].Inputs[0].Floats()[0])
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20), "of 32 MiB")
	}
}

func TestCompressedSamplesCanBeReadInAnyOrder(t *testing.T) {
	st, err := openStack(file(t, "a.npz", string(stacked(t, 9, zip.Deflate))), taking(input("x", ir.F32, 1, 4096)), new([]string))
	require.NoError(t, err)
	var set arraySet
	for _, i := range []int{3, 8, 0, 0, 1} {
		sample, err := set.read(st, i)
		require.NoError(t, err)
		assert.EqualValues(t, i, sample.Inputs[0].Floats()[0])
	}
}

func TestADamagedOrChangedStackIsRefused(t *testing.T) {
	m, data := taking(input("x", ir.F32, 1, 4096)), stacked(t, 9, zip.Store)
	path := file(t, "a.npz", string(data))
	set, err := Open(t.Context(), path, m, Options{Limit: 2})
	require.NoError(t, err)
	data[len(data)/3]++
	require.NoError(t, os.WriteFile(path, append(data, 0), 0o666))
	_, err = set.Sample(t.Context(), 1)
	assert.ErrorContains(t, err, "changed while it was in use")
	_, err = Open(t.Context(), path, m, Options{Limit: 2})
	assert.ErrorContains(t, err, "archive is damaged")
}
