package llm_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
)

// meddling calls a function at the start of each run, after the model has found its file sound.
type meddling struct {
	model.Engine
	runner model.Runner
	meddle func()
}

func (e meddling) Load(entry *model.Entry) (_ model.Runner, err error) {
	e.runner, err = e.Engine.Load(entry)
	return e, err
}

func (e meddling) Run(ctx context.Context, inputs []*ir.Tensor, state model.State) ([]*ir.Tensor, error) {
	e.meddle()
	return e.runner.Run(ctx, inputs, state)
}

func TestAFileThatChangesWithinAStepGivesNoToken(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody truncate a mapped file")
	}
	for _, contents := range [][]byte{nil, make([]byte, len(artifact())+1)} {
		for _, embed := range []bool{false, true} {
			path := filepath.Join(t.TempDir(), "demo.seam")
			require.NoError(t, os.WriteFile(path, artifact(), 0o600))
			source, err := artifacts.Open(path)
			require.NoError(t, err)
			native, err := engine.New(engine.Options{Threads: 2})
			require.NoError(t, err)
			m, err := llm.New(source, meddling{Engine: native, meddle: func() { assert.NoError(t, os.WriteFile(path, contents, 0o600)) }}, llm.Options{})
			require.NoError(t, err)
			var got result
			if embed {
				_, got.err = m.Embed(t.Context(), "A fox.")
			} else {
				got = collect(m.Generate(t.Context(), ask("Hello!")))
			}
			assert.ErrorIs(t, got.err, llm.ErrFileChanged)
			assert.Empty(t, got.tokens)
			assert.NoError(t, errors.Join(m.Close(), native.Close(), source.Close()))
		}
	}
}
