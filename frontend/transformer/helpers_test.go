package transformer_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
)

func fixture(name string) string { return filepath.Join("testdata", name) }

func write(t testing.TB, path string, data []byte) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, data, 0o666))
	return path
}

// expected returns what transformers or PEFT gave for a model in testdata.
func expected(t testing.TB, name string) []float64 {
	var all map[string][]float64
	require.NoError(t, json.Unmarshal(testkit.ReadFile(t, fixture("expected.json")), &all))
	require.NotEmpty(t, all[name])
	return all[name]
}

func load(t testing.TB, path string, o transformer.Options) *model.Model {
	m, err := transformer.Load(path, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	require.NoError(t, ir.Verify(m.Entries[0].Graph))
	return m
}

func loadError(t testing.TB, path string, o transformer.Options) string {
	_, err := transformer.Load(path, o)
	require.Error(t, err)
	return err.Error()
}

// lastLogits feeds the tokens of testdata/make.py, which reach past every window and every
// original context there.
func lastLogits(t testing.TB, m *model.Model) []float64 {
	const count, vocabulary = 40, 24
	tokens, positions := make([]int32, count), make([]int32, count)
	for i := range int32(count) {
		tokens[i], positions[i] = (7*i*i+3*i+1)%vocabulary, i
	}
	spec := m.Language.Cache
	cache := &kv.Cache{Spec: spec, Tables: [][]*kv.Page{{spec.NewPage(kv.F32), spec.NewPage(kv.F32)}}}
	out, err := ir.Interpreter{Cache: cache}.Run(t.Context(), m.Entries[0].Graph, []*ir.Tensor{
		ir.FromSlice(tokens), ir.FromSlice(positions), ir.FromSlice(make([]int32, count)), ir.FromSlice([]int32{count - 1}),
	})
	require.NoError(t, err)
	return out[0].Floats()
}

func noteText(notes []model.Note, rule string) string {
	for _, note := range notes {
		if note.Rule == rule {
			return note.Text
		}
	}
	return ""
}

// keys are changes to a file's settings. A nil value removes its key.
type keys map[string]any

// editedGGUF returns the path of a copy of a GGUF file with other metadata.
func editedGGUF(t testing.TB, name string, changes keys) string {
	const headerBytes, alignment = 24, 32
	le, data := binary.LittleEndian, testkit.ReadFile(t, fixture(name))
	text := func(s string) []byte { return append(le.AppendUint64(nil, uint64(len(s))), s...) }
	var added []byte
	add := func(key string, value any) {
		typeID, encoded := uint32(8), []byte(nil)
		switch value := value.(type) {
		case string:
			encoded = text(value)
		case int:
			typeID, encoded = 4, le.AppendUint32(nil, uint32(value))
		case float64:
			typeID = 12
			encoded, _ = binary.Append(nil, le, value)
		case bool:
			typeID = 7
			encoded, _ = binary.Append(nil, le, value)
		}
		added = slices.Concat(added, text(key), le.AppendUint32(nil, typeID), encoded)
		le.PutUint64(data[16:], le.Uint64(data[16:])+1)
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		data = bytes.Replace(data, text(key), text("_"+key[1:]), 1)
		if changes[key] != nil {
			add(key, changes[key])
		}
	}
	// The tensors stay aligned if the file grows by a multiple of the alignment.
	add("pad", strings.Repeat(" ", -(len(added)+len(text("pad"))+4+8)&(alignment-1)))
	return write(t, filepath.Join(t.TempDir(), "edited.gguf"), slices.Concat(data[:headerBytes], added, data[headerBytes:]))
}

func copyOf(t testing.TB, folder string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(fixture(folder))))
	return dir
}

// editedFolder returns a copy of a folder in which one JSON file has other keys.
func editedFolder(t testing.TB, folder, file string, changes keys) string {
	dir, settings := copyOf(t, folder), keys{}
	if text, err := os.ReadFile(filepath.Join(dir, file)); err == nil {
		require.NoError(t, json.Unmarshal(text, &settings))
	}
	for key, value := range changes {
		if settings[key] = value; value == nil {
			delete(settings, key)
		}
	}
	text, err := json.Marshal(settings)
	require.NoError(t, err)
	write(t, filepath.Join(dir, file), text)
	return dir
}
