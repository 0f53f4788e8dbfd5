package tests

import (
	"io"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/reference"
)

// A recurrent step: its state comes back as an output, and is read again after that has been written.
const recurrentStep = `
	%state = input f32[4]
	%doubled = add %state, %state
	%next = add %doubled, f32[](1)
	%y = sub %next, %state
	output %next
	output %y`

func savedStep(t *testing.T) *model.Model {
	imported := &model.Model{Entries: []*model.Entry{{Graph: irtest.Parse(t, recurrentStep)}}}
	built, err := seam.Build(t.Context(), imported, seam.Options{})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "step.seam")
	require.NoError(t, artifacts.Save(path, built, nil))
	m, err := artifacts.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func withStep(t *testing.T, test func(*testing.T, *model.Model, model.Engine, model.Runner)) {
	native, err := engine.New(engine.Options{})
	require.NoError(t, err)
	for _, e := range []model.Engine{native, &reference.Engine{}} {
		t.Run(e.Name(), func(t *testing.T) {
			defer func() { assert.NoError(t, e.Close()) }()
			m := savedStep(t)
			r, err := e.Load(m.Entries[0])
			require.NoError(t, err)
			test(t, m, e, r)
		})
	}
}

func filled(x float32) []*ir.Tensor { return []*ir.Tensor{ir.FromSlice([]float32{x, x, x, x})} }

func TestGoroutinesShareARunner(t *testing.T) {
	withStep(t, func(t *testing.T, _ *model.Model, _ model.Engine, r model.Runner) {
		var running sync.WaitGroup
		kept := make([][]*ir.Tensor, 180)
		for first := range 6 {
			running.Go(func() {
				for i := first; i < len(kept); i += 6 {
					kept[i], _ = r.Run(t.Context(), filled(float32(i)), nil)
				}
			})
		}
		running.Wait()
		for i, outputs := range kept {
			require.Equal(t, filled(float32(2*i + 1))[0].Data, outputs[0].Data)
		}
	})
}

func TestAnOutputCanBeTheNextInput(t *testing.T) {
	withStep(t, func(t *testing.T, _ *model.Model, _ model.Engine, r model.Runner) {
		buffer := filled(0)[0]
		memory := &buffer.Data[0]
		c, state := model.Call{Inputs: []*ir.Tensor{buffer}, Outputs: []*ir.Tensor{buffer}}, filled(0)
		for want := float32(1); want < 100; want *= 2 {
			outputs, err := r.Run(t.Context(), state, nil)
			require.NoError(t, err)
			require.NoError(t, c.Do(t.Context(), r))
			state = outputs[:1]
			assert.Equal(t, filled(want)[0].Data, outputs[1].Data)
			assert.Equal(t, filled(want)[0].Data, c.Outputs[1].Data)
		}
		assert.Same(t, memory, &c.Outputs[0].Data[0])
	})
}

func TestClosingWaitsForRunsAndFailsLaterOnes(t *testing.T) {
	for want, pick := range map[error]func(m, e io.Closer) io.Closer{
		model.ErrClosed:       func(m, _ io.Closer) io.Closer { return m },
		model.ErrEngineClosed: func(_, e io.Closer) io.Closer { return e },
	} {
		withStep(t, func(t *testing.T, m *model.Model, e model.Engine, r model.Runner) {
			started, ended := make(chan struct{}), make(chan error)
			go func() {
				_, err := r.Run(t.Context(), filled(1), nil)
				for close(started); err == nil; {
					_, err = r.Run(t.Context(), filled(1), nil)
				}
				ended <- err
			}()
			<-started
			require.NoError(t, pick(m, e).Close())
			assert.ErrorIs(t, <-ended, want)
		})
	}
}

func TestAClosedModelIsNotSaved(t *testing.T) {
	m := savedStep(t)
	require.NoError(t, m.Close())
	assert.ErrorIs(t, artifacts.Write(io.Discard, m, nil), model.ErrClosed)
}

func TestAPlannedModelIsNeitherSavedNorRun(t *testing.T) {
	imported := &model.Model{Entries: []*model.Entry{{Graph: irtest.Parse(t, recurrentStep)}}}
	m, err := seam.Plan(t.Context(), imported, seam.Options{})
	require.NoError(t, err)
	assert.ErrorIs(t, artifacts.Write(io.Discard, m, nil), model.ErrPlanned)
	withStep(t, func(t *testing.T, _ *model.Model, e model.Engine, _ model.Runner) {
		_, err := e.Load(m.Entries[0])
		assert.ErrorIs(t, err, model.ErrPlanned)
	})
}
