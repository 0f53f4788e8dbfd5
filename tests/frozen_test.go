package tests

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/reference"
)

// frozen holds artifacts that a release wrote. They are never made again: see its README.
const frozen = "../testdata/format1"

func onEachEngine(t *testing.T, name string, test func(*testing.T, *model.Model, model.Engine)) {
	native, err := engine.New(engine.Options{})
	require.NoError(t, err)
	for _, e := range []model.Engine{native, &reference.Engine{}} {
		t.Run(name+"/"+e.Name(), func(t *testing.T) {
			m, err := artifacts.Open(filepath.Join(frozen, name))
			require.NoError(t, err)
			test(t, m, e)
			assert.NoError(t, e.Close())
			assert.NoError(t, m.Close())
		})
	}
}

func TestFrozenNetworksStillRun(t *testing.T) {
	arrays, err := tensorfile.Read(filepath.Join(frozen, "finder.npz"))
	require.NoError(t, err)
	named := map[string]*ir.Tensor{}
	for _, a := range arrays {
		named[a.Name] = a.Tensor
	}
	for name, tolerance := range map[string]float64{"float.seam": 0.005, "quantized.seam": 0.1} {
		onEachEngine(t, name, func(t *testing.T, m *model.Model, e model.Engine) {
			runner, err := e.Load(m.Entries[0])
			require.NoError(t, err)
			got, err := runner.Run(t.Context(), []*ir.Tensor{named["picture"]}, nil)
			require.NoError(t, err)
			irtest.RequireClose(t, []*ir.Tensor{named["heat"]}, got[:1], tolerance)
			assert.Equal(t, named["centres"].Ints(), got[1].Ints())
		})
	}
}

func TestFrozenLanguageModelsStillAnswer(t *testing.T) {
	exchange := testkit.ReadFile(t, filepath.Join(frozen, "answer.txt"))
	question, want, _ := strings.Cut(strings.TrimSpace(string(exchange)), "\n")
	for _, name := range []string{"language.seam", "language-w4a16.seam"} {
		onEachEngine(t, name, func(t *testing.T, m *model.Model, e model.Engine) {
			text, err := llm.New(m, e, llm.Options{})
			require.NoError(t, err)
			got := ""
			for chunk, err := range text.Generate(t.Context(), llm.Request{Prompt: llm.Prompt{Messages: []llm.Message{{Role: "user", Content: question}}}}) {
				require.NoError(t, err)
				got += chunk.Text
			}
			assert.Equal(t, want, got)
			assert.NoError(t, text.Close())
		})
	}
}
