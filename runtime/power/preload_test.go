package power_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/power"
)

type countingEngine struct {
	model.Engine
	loads int
}

func (e *countingEngine) Load(entry *model.Entry) (model.Runner, error) {
	e.loads++
	return e.Engine.Load(entry)
}

type lowBattery struct{}

func (lowBattery) Read() power.Reading { return power.Reading{HasBattery: true, Battery: 0.1} }

type recordedClock struct{ mode string }

func (c *recordedClock) SetPerformanceMode(mode string) { c.mode = mode }

func TestAPreloadedModelAnswersUnderTheGovernorWithoutLoadingAgain(t *testing.T) {
	compiled, err := seam.Compile(t.Context(), "../../internal/demo/tinyllm/tiny.gguf", seam.Options{})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "tiny.seam")
	require.NoError(t, artifacts.Save(path, compiled, nil))
	require.NoError(t, compiled.Close())
	native, err := engine.New(engine.Options{Threads: 1})
	require.NoError(t, err)
	e, clock := &countingEngine{Engine: native}, &recordedClock{}

	ready, err := power.Preload(t.Context(), path, e)
	require.NoError(t, err)
	defer func() { require.NoError(t, ready.Close()) }()
	assert.Equal(t, 1, e.loads)

	governor, err := power.NewGovernor(power.Options{Sensors: lowBattery{}, Clock: clock})
	require.NoError(t, err)
	m, err := llm.New(ready.Model, governor.Govern(ready), llm.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, m.Close()) }()
	answer := ""
	for chunk, err := range m.NewConversation("").Say(t.Context(), "What is the capital of Japan?") {
		require.NoError(t, err)
		answer += chunk.Text
	}
	assert.Equal(t, "The capital of Japan is Tokyo.", answer)
	assert.Equal(t, 1, e.loads)
	assert.Equal(t, "power_saver", clock.mode)
}
