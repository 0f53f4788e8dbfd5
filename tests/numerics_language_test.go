package tests

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/demo/tinyllm"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/runtime/session"
)

// tinyWith imports the demo's language model, with each layer's weight replaced by what change makes of its numbers.
func tinyWith(t *testing.T, change func(name string, w *ir.Tensor) *ir.Tensor) *model.Model {
	path := filepath.Join(t.TempDir(), "tiny.gguf")
	require.NoError(t, os.WriteFile(path, tinyllm.GGUF, 0o600))
	m, err := seam.Import(t.Context(), path, seam.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	for _, n := range m.Entries[0].Graph.Nodes {
		if _, layer := n.Op.(op.Linear); layer {
			stored, err := n.In[1].Const.Load()
			require.NoError(t, err)
			w, err := stored.Plain()
			require.NoError(t, err)
			n.In[1] = ir.ConstValue(n.In[1].Name, ir.NewConstant(change(n.In[1].Name, w)))
		}
	}
	return m
}

func logitsOn(t *testing.T, e model.Engine, m *model.Model) *ir.Tensor {
	stepper, err := session.New(m, e).Stepper(model.Logits)
	require.NoError(t, err)
	logits, err := stepper.NewSequence().Feed(t.Context(), []int32{5, 300, 41, 77, 512})
	require.NoError(t, err)
	return ir.FromSlice(slices.Clone(logits))
}

func TestTheBuiltInTextFindsALanguageModelsOverflow(t *testing.T) {
	source := tinyWith(t, func(name string, w *ir.Tensor) *ir.Tensor {
		if name == "blk.1.ffn_down.weight" || name == "blk.1.ffn_up.weight" {
			return changed(w, times(2000))
		}
		return w
	})
	exact, err := seam.Build(t.Context(), source, seam.Options{})
	require.NoError(t, err)
	m, err := seam.Build(t.Context(), source, subject{t: t}.options("sm8650", seam.Quantization{}))
	require.NoError(t, err)
	assert.True(t, hasNote(m, "fp16-overflow"))
	assert.Greater(t, len(m.Entries[0].Plan.Regions), 2, "the other layers stay on the HTP")
	for name, e := range nativeAndBlind(t) {
		assert.Greater(t, decibels(logitsOn(t, e, exact), logitsOn(t, e, modeltest.Reopened(t, m))), 35.0, name)
	}
}

func TestAFloatGraphSharesTheWeightsThatWereEncodedAgain(t *testing.T) {
	source := tinyWith(t, func(_ string, w *ir.Tensor) *ir.Tensor {
		read, err := w.Rows()
		require.NoError(t, err)
		data, err := layout.Pack(layout.Q5, w.Shape[0], w.Shape[1], read)
		require.NoError(t, err)
		return &ir.Tensor{DType: ir.F32, Shape: w.Shape, Data: data, Layout: layout.Q5}
	})
	m, err := seam.Build(t.Context(), source, subject{t: t}.options("sm8650", seam.Quantization{}))
	require.NoError(t, err)
	m = modeltest.Reopened(t, m)
	float := &model.Model{Language: m.Language, Entries: []*model.Entry{{Name: "prefill", Graph: m.Entries[0].Envelope.Float}}}
	for _, v := range float.Constants() {
		assert.True(t, v.Elements() < 4096 || slices.Contains(m.Constants(), v), "%s is stored twice", v.Name)
	}
	e := nativeAndBlind(t)["native"]
	assert.Greater(t, decibels(logitsOn(t, e, float), logitsOn(t, e, m)), 35.0)
}
