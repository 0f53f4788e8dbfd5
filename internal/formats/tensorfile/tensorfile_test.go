package tensorfile_test

import (
	"bytes"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
)

func fixture(t testing.TB, name string) []byte {
	return testkit.ReadFile(t, filepath.Join("testdata", name))
}

func TestEveryFormOfOneArrayReadsAlike(t *testing.T) {
	for name, dtype := range map[string]ir.DType{
		"plain.npy": ir.F32, "fortran-big-endian.npy": ir.I16, "version2.npy": ir.F16,
		"raw.pb": ir.F64, "listed.pb": ir.I8,
	} {
		tensors, err := tensorfile.Read(filepath.Join("testdata", name))
		require.NoError(t, err, name)
		got := tensors[0].Tensor
		assert.Equal(t, dtype, got.DType, name)
		assert.Equal(t, []int{2, 3, 4}, got.Shape, name)
		for i, x := range got.Floats() {
			require.EqualValues(t, i, x, name)
		}
	}
}

func TestCompressedArchiveKeepsNamesAndOrder(t *testing.T) {
	tensors, err := tensorfile.Parse(fixture(t, "compressed.npz"))
	require.NoError(t, err)
	var got []string
	for _, named := range tensors {
		got = append(got, named.Name+" "+named.Tensor.Type().String())
	}
	assert.Equal(t, []string{"scalar f64[]", "empty i64[0,3]", "flags bool[2]"}, got)
	assert.Equal(t, []float64{2.5}, tensors[0].Tensor.Floats())
	assert.Equal(t, []int64{1, 0}, tensors[2].Tensor.Ints())
}

func TestWriteGivesNumPysBytes(t *testing.T) {
	want := fixture(t, "plain.npy")
	tensors, err := tensorfile.Parse(want)
	require.NoError(t, err)
	for _, dtype := range []ir.DType{ir.F32, ir.BF16} {
		var out bytes.Buffer
		require.NoError(t, tensorfile.WriteNPY(&out, ir.FromFloats(dtype, tensors[0].Tensor.Floats(), 2, 3, 4)))
		assert.Equal(t, want, out.Bytes(), dtype)
	}
}

func TestBadFilesNameTheirFault(t *testing.T) {
	plain := fixture(t, "plain.npy")
	for fault, data := range map[string][]byte{
		"is empty":           nil,
		"needs 96 bytes":     plain[:len(plain)-1],
		"is cut short":       fixture(t, "raw.pb")[:40],
		"archive is damaged": fixture(t, "compressed.npz")[:100],
		`dtype "O"`:          fixture(t, "objects.npy"),
		"holds records":      fixture(t, "records.npy"),
		"over the limit":     bytes.Replace(plain, []byte("(2, 3, 4), }         "), []byte("(2, 3, 4000000000), }"), 1),
		"Git LFS":            []byte("version https://git-lfs.github.com/spec/v1\n"),
		"not a tensor file":  []byte("1, 2, 3\n"),
	} {
		_, err := tensorfile.Parse(data)
		assert.ErrorContains(t, err, fault)
	}
}

func TestFitConvertsWithinAKind(t *testing.T) {
	got, note, err := tensorfile.Fit(ir.FromSlice([]float64{0.1, math.Inf(-1)}), ir.F32)
	require.NoError(t, err)
	assert.Equal(t, []float32{0.1, float32(math.Inf(-1))}, ir.View[float32](got))
	assert.Equal(t, "converted from f64 to f32", note)

	got, _, err = tensorfile.Fit(ir.FromInts(math.MinInt32, 7), ir.I32)
	require.NoError(t, err)
	assert.Equal(t, []int32{math.MinInt32, 7}, ir.View[int32](got))
}

func TestFitRefusesWhatWouldChange(t *testing.T) {
	for _, c := range []struct {
		given *ir.Tensor
		want  ir.DType
		fault string
	}{
		{ir.FromInts(0, 1<<31), ir.I32, "element 1 is 2147483648"},
		{ir.FromInts(-1), ir.U64, "element 0 is -1"},
		{ir.FromSlice([]uint64{1 << 63}), ir.I64, "is 9223372036854775808"},
		{ir.FromSlice([]float64{1e300}), ir.F32, "is 1e+300"},
		{ir.FromSlice([]float32{1}), ir.I64, "astype('int64')"},
	} {
		_, _, err := tensorfile.Fit(c.given, c.want)
		assert.ErrorContains(t, err, c.fault)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"plain.npy", "fortran-big-endian.npy", "compressed.npz", "listed.pb"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _ := tensorfile.Parse(data)
		for _, named := range tensors {
			require.Len(t, named.Tensor.Data, named.Tensor.Type().Bytes())
		}
	})
}
