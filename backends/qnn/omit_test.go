package qnn

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/runtime/engine"
)

// idleDevice has every region ready, and computes nothing.
type idleDevice struct{}

func (idleDevice) Name() string { return "idle" }
func (idleDevice) Close() error { return nil }
func (idleDevice) Prepare(*model.Entry, int, *ir.Graph) (device.RunFunc, error) {
	return func(context.Context, []*ir.Tensor, []*ir.Tensor) error { return nil }, nil
}

func TestADeviceOnlyModelNeverFallsBackToTheCPU(t *testing.T) {
	g := irtest.Parse(t, `
		%x = input f32[1,128]
		%both = const f32[128,128]
		%own = const i8[128,128]{axis=0}
		%a = linear %x, %both
		%b = linear %a, %both
		%y = linear %b, %own
		output %y`)
	e := &model.Entry{Name: "main", Graph: g, Plan: &plan.Plan{
		Verdicts: []plan.Verdict{{Device: plan.CPU}, {Device: plan.HTP}, {Device: plan.HTP}},
		Regions:  []plan.Region{{Device: plan.CPU, End: 1}, {Device: plan.HTP, Start: 1, End: 3}},
	}}
	e.Envelope = &envelope.Envelope{Float: g.Clone(), Limits: []envelope.Limit{{Value: g.Inputs[0], Measure: envelope.Range, Low: -1, High: 1}}}
	m := &model.Model{Target: modeltest.SoC(t, "sm8650"), Entries: []*model.Entry{e}}
	require.ErrorContains(t, OmitWeights(m), "needs a context for region 1")
	require.NoError(t, contexts.Store(m, e, 1, &contexts.Context{Model: []byte("x")}))
	require.NoError(t, OmitWeights(m))

	m = modeltest.Reopened(t, m)
	e = m.Entries[0]
	assert.True(t, m.DeviceOnly)
	_, err := e.Graph.Nodes[1].In[1].Const.Load()
	require.NoError(t, err, "the CPU reads it too")
	_, err = e.Graph.Nodes[2].In[1].Quant.Scale.Load()
	require.ErrorIs(t, err, model.ErrDeviceOnly)
	_, err = modeltest.Engine(t, engine.Options{}).Load(e)
	require.ErrorIs(t, err, model.ErrDeviceOnly)

	runner, err := modeltest.Engine(t, engine.Options{Offloader: idleDevice{}}).Load(e)
	require.NoError(t, err)
	call := &model.Call{Inputs: []*ir.Tensor{ir.NewTensor(ir.F32, 1, 128)}}
	require.NoError(t, call.Do(t.Context(), runner))
	ir.View[float32](call.Inputs[0])[0] = 100
	err = call.Do(t.Context(), runner)
	require.ErrorIs(t, err, model.ErrDeviceOnly)
	assert.ErrorContains(t, err, "outside the model's envelope")
	assert.False(t, call.Breach.Recomputed)
}
