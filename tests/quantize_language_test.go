package tests

import (
	"slices"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/score"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
)

func embedWith(t *testing.T, m *model.Model) ([]float32, error) {
	e := modeltest.Engine(t, engine.Options{Threads: 1})
	opened, err := llm.New(m, e, llm.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, opened.Close()) }()
	return opened.Embed(t.Context(), "A small fox lived by the river, and found a key.")
}

// untie gives the head a weight of its own, and the last norm a very uneven gain.
func untie(t *testing.T, g *ir.Graph) {
	head := g.Outputs[0].Value.Def
	norm := head.In[0].Def
	for norm.Op.Name() != "rms_norm" {
		norm = norm.In[0].Def
	}
	load := func(v *ir.Value) *ir.Tensor {
		stored, err := v.Const.Load()
		require.NoError(t, err)
		plain, err := stored.Plain()
		require.NoError(t, err)
		return plain
	}
	uneven := func(i int) float64 { return []float64{1, 30, 1, -1, 1, 1, 1, 1}[i%8] }
	norm.In[1] = ir.Const(changed(load(norm.In[1]), func(i int, x float64) float64 { return x * uneven(i) }))
	head.In[1] = ir.Const(changed(load(head.In[1]), func(i int, x float64) float64 { return x / uneven(i) }))
}

func TestHiddenStatesAreInTheSourcesBasis(t *testing.T) {
	for _, c := range []struct {
		target, precision string
		untied            bool
		without           []string
		floor             float64
	}{
		{"cpu", "w4", false, nil, 0.15},
		{"sm8650", "w8a16", false, []string{"gptq"}, 0.05},
		{"cpu", "w8a16", true, []string{"gptq"}, 0.05},
		{"cpu", "w8a8", true, []string{"gptq", "rotate"}, 0.05},
	} {
		o := subject{t: t}.options(c.target, seam.Quantization{Precision: c.precision, Without: c.without, Samples: 1})
		o.Language.Context = 128
		source, err := seam.Import(t.Context(), "../internal/demo/tinyllm/tiny.gguf", o)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, source.Close()) })
		if c.untied {
			untie(t, source.Entries[0].Graph)
		}
		float, err := seam.Build(t.Context(), source, seam.Options{})
		require.NoError(t, err)
		m, err := seam.Build(t.Context(), source, o)
		require.NoError(t, err)
		assert.Equal(t, &quantize.Floor{MaxKL: c.floor}, reportOf(t, m).Floor)
		assert.InDelta(t, c.floor/2, reportOf(t, m).Quality.KL, c.floor/2-1e-6)

		want, err := embedWith(t, float)
		require.NoError(t, err)
		got, err := embedWith(t, m)
		require.NoError(t, err)
		var signal score.Signal
		signal.Add(want, got)
		assert.Greater(t, signal.Cosine(), 0.99, "%+v", c)

		m.Attachments = slices.DeleteFunc(m.Attachments, func(a model.Attachment) bool { return a.Name == "hidden-states" })
		_, err = embedWith(t, m)
		assert.ErrorContains(t, err, "compile it again", "an artifact of the first release has no such record")
	}
}
