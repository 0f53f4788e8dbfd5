package dataset

import (
	"archive/zip"
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
)

func taking(inputs ...*ir.Value) *model.Model {
	return &model.Model{Entries: []*model.Entry{{Graph: &ir.Graph{Inputs: inputs}}}}
}

func input(name string, d ir.DType, shape ...int) *ir.Value {
	return &ir.Value{Name: name, Type: ir.TypeOf(d, shape...)}
}

func npz(t *testing.T, name string, tensor *ir.Tensor) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	w, err := archive.Create(name + ".npy")
	require.NoError(t, err)
	require.NoError(t, tensorfile.WriteNPY(w, tensor))
	require.NoError(t, archive.Close())
	return file.String()
}

// folder writes files, given as a name and then its contents.
func folder(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file[0])), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o666))
	}
	return dir
}

func samples(t *testing.T, path string, m *model.Model, o Options) (all []quantize.Sample, notes []model.Note) {
	set, err := Open(t.Context(), path, m, o)
	require.NoError(t, err)
	for i := range set.Len() {
		s, err := set.Sample(t.Context(), i)
		require.NoError(t, err)
		all = append(all, s)
	}
	return all, set.Notes
}

func fixture(t testing.TB, name string) string {
	return string(testkit.ReadFile(t, filepath.Join("testdata", name)))
}

func TestBadDataIsRefusedByFileAndInput(t *testing.T) {
	m := plainPixels(t, taking(input("x", ir.F32, 1, 3, 2, 2)))
	sound, nan := ir.NewTensor(ir.F32, 1, 3, 2, 2), ir.NewTensor(ir.F32, 1, 3, 2, 2)
	ir.View[float32](nan)[7] = float32(math.NaN())
	for want, files := range map[string][]string{
		`b.npz: input "x": it is missing; the file has ["y"]`:         {"a.npz", npz(t, "x", sound), "b.npz", npz(t, "y", sound)},
		`a.npz: input "x" is f32[1,3,4,4], but the model takes f32[1`: {"a.npz", npz(t, "x", ir.NewTensor(ir.F32, 1, 3, 4, 4))},
		`a.npz: input "x": it holds i64, but the model wants f32`:     {"a.npz", npz(t, "x", ir.NewTensor(ir.I64, 1, 3, 2, 2))},
		`a.npz: input "x": element 7 is NaN`:                          {"a.npz", npz(t, "x", nan)},
		`a.npz: the .npz archive is damaged`:                          {"a.npz", npz(t, "x", sound)[:40]},
		`b.jpg, for input "x": it is no JPEG, PNG, WebP, GIF`:         {"a.png", fixture(t, "picture.png"), "b.jpg", "<html>"},
		`a.png, for input "x": the picture is damaged or cut short`:   {"a.png", fixture(t, "picture.png")[:200]},
		`has both arrays and pictures`:                                {"a.png", fixture(t, "picture.png"), "b.npz", npz(t, "x", sound)},
		`has no samples for input "x"`:                                {"notes.md", "nothing", ".hidden/a.npz", npz(t, "x", sound)},
	} {
		_, err := Open(t.Context(), folder(t, files...), m, Options{Limit: 9})
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(t.Context(), filepath.Join(folder(t, "a.txt", "words"), "a.txt"), m, Options{Limit: 9})
	assert.ErrorContains(t, err, `a.txt is text, which cannot fill input "x"`)
}

func tinyLLM(t *testing.T) *model.Model {
	m, err := transformer.Load("../../demo/tinyllm/tiny.gguf", transformer.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func TestRunningTextIsCutIntoWindows(t *testing.T) {
	m, text := tinyLLM(t), strings.Repeat("The capital of France is Paris.\r\n", 20)
	path := filepath.Join(folder(t, "a.txt", "\ufeff"+text, "blank.txt", " \n\n", "zeros.bin", "\x01\x02\x03\x04\x05\x06\x07\x08\x00"), "a.txt")
	w, err := newWindows(m, path, Options{FirstToken: "<|im_start|>"})
	require.NoError(t, err)

	all, _ := samples(t, path, m, Options{Limit: 99, Window: 16, FirstToken: "<|im_start|>"})
	var joined []int32
	for i, s := range all {
		assert.Equal(t, w.start[0], s.Tokens[0])
		assert.True(t, len(s.Tokens) == 16 || i == len(all)-1)
		joined = append(joined, s.Tokens[1:]...)
	}
	assert.Equal(t, strings.ReplaceAll(text, "\r", ""), w.tokenizer.Decode(joined))

	for want, c := range map[string]struct {
		file string
		Options
	}{
		"has no samples":            {"blank.txt", Options{Limit: 1}},
		"is neither text":           {"zeros.bin", Options{Limit: 1}},
		"context of 256":            {"a.txt", Options{Limit: 1, Window: 257}},
		"is no token of this model": {"a.txt", Options{Limit: 1, FirstToken: "two words"}},
	} {
		_, err := Open(t.Context(), filepath.Join(filepath.Dir(path), c.file), m, c.Options)
		assert.ErrorContains(t, err, want)
	}
}

func TestLinesArePaddedToTheSizeThatHoldsThem(t *testing.T) {
	sized := func(length int) *model.Entry {
		return taking(input("input_ids", ir.I64, 1, length), input("attention_mask", ir.I64, 1, length)).Entries[0]
	}
	m := &model.Model{Entries: []*model.Entry{sized(16), sized(4)}, Tokenizer: tinyLLM(t).Tokenizer}
	path := filepath.Join(folder(t, "a.txt", "a\n\n"+strings.Repeat("Paris is far. ", 9)), "a.txt")
	all, _ := samples(t, path, m, Options{Limit: 9})
	require.Len(t, all, 2)
	assert.Equal(t, []int{1, 0}, []int{all[0].Entry, all[1].Entry})
	assert.Equal(t, []int64{1, 0, 0, 0}, all[0].Inputs[1].Ints())
	assert.Equal(t, []bool{false, true, true, true}, all[0].Padding.Padded)
	assert.Nil(t, all[1].Padding)
	assert.Contains(t, all[1].Name, "line 3")
}

func TestAFolderOfTextIsReadFileByFile(t *testing.T) {
	dir := folder(t, "a.txt", "Paris is far.", "b/c.jsonl", `{"text": "Rome is near."}`, "d.pdf", "%PDF")
	all, notes := samples(t, dir, tinyLLM(t), Options{Limit: 9})
	require.Len(t, all, 2)
	assert.Contains(t, all[1].Name, "c.jsonl")
	assert.Contains(t, said(notes), `(not named as text): "d.pdf"`)

	all, notes = samples(t, dir, reranker(t, "bert", 10), Options{Limit: 1})
	assert.Len(t, all, 1)
	assert.Contains(t, said(notes), "only 1 sample of")
}

func TestNotesHoldNoPath(t *testing.T) {
	path := file(t, "a.csv", "id,text\n1,\n2,"+strings.Repeat("a ", 30))
	_, notes := samples(t, path, reranker(t, "bert", 10), Options{Limit: 9})
	require.Len(t, notes, 3)
	assert.NotContains(t, said(notes), filepath.Dir(path))
}
