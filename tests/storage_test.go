package tests

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

func plannedTiny(t *testing.T, o seam.Options) *model.Model {
	o.Target, o.Quantization.Precision = modeltest.SoC(t, "sm8650"), "w4a16"
	imported, err := seam.Import(t.Context(), "../internal/demo/tinyllm/tiny.gguf", o)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, imported.Close()) })
	m, err := seam.Plan(t.Context(), imported, o)
	require.NoError(t, err)
	return m
}

func TestATiedTableIsOneConstant(t *testing.T) {
	m := plannedTiny(t, seam.Options{Placement: seam.Placement{Max: true}})
	vocabulary := m.Entries[0].Graph.Outputs[0].Value.Dim(1)
	tables := slices.DeleteFunc(m.Constants(), func(v *ir.Value) bool { return v.Rank() != 2 || v.Dim(0) != vocabulary })
	assert.Len(t, tables, 1)
}

func TestDeviceOnlyOffloadsTheFirstTokensToo(t *testing.T) {
	m := plannedTiny(t, seam.Options{DeviceOnly: true})
	require.True(t, slices.ContainsFunc(m.Entries, func(e *model.Entry) bool { return e.Positions == model.FirstPositions }))
	for _, e := range m.Entries {
		for i, n := range e.Graph.Nodes {
			assert.True(t, e.Plan.Verdicts[i].Offloaded() || !ir.Is[op.Linear](n), "%s of %s", n.Label(), e.Name)
		}
	}
}
