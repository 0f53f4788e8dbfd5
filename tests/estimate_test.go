package tests

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/internal/tools/check"
	"github.com/seam/seam/internal/tools/estimate"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

func estimated(t *testing.T, m *model.Model, o seam.Options, budget int64) *estimate.Report {
	planned, err := seam.Plan(t.Context(), m, o)
	require.NoError(t, err)
	r, err := estimate.New(planned, estimate.Options{MemoryBudget: budget})
	require.NoError(t, err)
	return r
}

// nearBreakEven returns SoCs, each also with calls so quick that even tiny models may gain by its HTP.
func nearBreakEven(t *testing.T) (all []*target.Target) {
	for _, name := range []string{"sm8750", "sc8380xp", "qcm6490"} {
		for _, quicker := range []float64{1, 6, 1000} {
			soc := modeltest.SoC(t, name)
			soc.Rates.CallMicros /= quicker
			soc.Rates.StepMicros /= quicker
			all = append(all, soc)
		}
	}
	return all
}

func TestTheDefaultPlacementOfANetworkIsNeverEstimatedSlower(t *testing.T) {
	offloaded := map[bool]int{}
	for _, size := range []int{8, 24, 64} {
		for _, source := range []string{
			"%%x = input f32[%[1]d,256]\n%%w = const f32[256,256]\n%%a = linear %%x, %%w\n%%b = softmax %%a {axis=-1}\n%%y = linear %%b, %%w\noutput %%y",
			"%%x = input f32[1,32,%[1]d,%[1]d]\n%%w = const f32[32,32,3,3]\n%%a = conv %%x, %%w\n%%b = det %%a\n%%c = tanh %%a\noutput %%b\noutput %%c",
			"%%x = input f32[1,64,%[1]d0]\n%%w = const f32[64,1,15]\n%%y = conv %%x, %%w {groups=64}\noutput %%y",
		} {
			m := subject{t: t, source: fmt.Sprintf(source, size)}.model()
			for _, soc := range nearBreakEven(t) {
				o := seam.Options{Target: soc}
				if !soc.FP16 {
					o.Quantization.Precision = "w8a8"
				}
				best := estimated(t, m, o, 0)
				offloaded[best.DeviceMillis > 0]++
				for _, o.Placement = range []seam.Placement{{Max: true}, {OnCPU: []string{"*"}}} {
					assert.LessOrEqual(t, best.LatencyMillis, estimated(t, m, o, 0).LatencyMillis*(1+1e-9), "%s %+v\n%s", soc.ID, o.Placement, source)
				}
			}
		}
	}
	assert.Len(t, offloaded, 2, "some cases lie on each side")
}

func importTiny(t *testing.T, o seam.Options) *model.Model {
	m, err := seam.Import(t.Context(), tinyLanguageModel, o)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func TestTheDefaultPlacementOfALanguageModelIsNeverEstimatedSlower(t *testing.T) {
	o, offloaded := seam.Options{Language: seam.Language{Context: 1024}}, map[bool]int{}
	m := importTiny(t, o)
	for _, o.Target = range nearBreakEven(t) {
		for _, o.Quantization.Precision = range []string{"keep", "w8a16"} {
			o.Placement.Max = false
			best := estimated(t, m, o, 0)
			o.Placement.Max = true
			most := estimated(t, m, o, 0)
			offloaded[best.FirstTokenMillis < 0.99*best.CPU.FirstTokenMillis]++
			for _, other := range []estimate.Speed{most.Speed, best.CPU, most.CPU} {
				assert.GreaterOrEqual(t, best.DecodePerSecond, 0.99*other.DecodePerSecond, o.Target.ID)
				assert.LessOrEqual(t, best.FirstTokenMillis, 1.01*other.FirstTokenMillis, o.Target.ID)
			}
		}
	}
	assert.Len(t, offloaded, 2, "some cases lie on each side")
}

func TestMemoryCountsEveryCopy(t *testing.T) {
	o := seam.Options{Language: seam.Language{Context: 256}, Placement: seam.Placement{Max: true}}
	o.Quantization = seam.Quantization{Precision: "w8a16", Without: []string{"first-token"}}
	m := importTiny(t, o)
	memory := func(soc string, budget int64) estimate.Memory {
		o.Target = modeltest.SoC(t, soc)
		return estimated(t, m, o, budget).Memory
	}
	shared, apart := memory("sm8650", 0), memory("sm8450", 0)
	assert.InEpsilon(t, shared.WeightsBytes, shared.HeldWeightsBytes, 0.3)
	assert.InEpsilon(t, 3*apart.WeightsBytes, apart.HeldWeightsBytes, 0.2, "a v69 loads prefill, decode and verify apart")
	assert.InEpsilon(t, apart.HeldBytes, shared.UnpreparedBytes, 0.1)
	assert.InEpsilon(t, 2*shared.KVBytes, shared.HeldKVBytes, 0.2, "the pages, and the HTP's copy")
	assert.False(t, *memory("sm8650", shared.TotalBytes).Fits)
	assert.True(t, *memory("sm8650", shared.HeldBytes).Fits)

	o.Quantization.Without = nil
	assert.InEpsilon(t, 2*shared.WeightsBytes, memory("sm8650", 0).HeldWeightsBytes, 0.2, "the first tokens read the CPU's copy")
}

func TestALayerWithAWindowHoldsOnlyThat(t *testing.T) {
	o := seam.Options{Language: seam.Language{Context: 8192, Chunk: 32}, Target: modeltest.SoC(t, "sm8650"), Placement: seam.Placement{Max: true}}
	m := importTiny(t, o)
	whole := estimated(t, m, o, 0).Memory
	for _, n := range m.Entries[0].Graph.Nodes {
		if attention, is := n.Op.(op.CachedAttention); is {
			attention.Window = 128
			n.Op = attention
		}
	}
	windowed := estimated(t, m, o, 0).Memory
	assert.Equal(t, whole.KVBytes, windowed.KVBytes)
	assert.Less(t, windowed.HeldKVBytes, whole.HeldKVBytes/30)
}

func TestCheckEstimatesALanguageModel(t *testing.T) {
	o := seam.Options{Target: modeltest.SoC(t, "sm8650")}
	m, err := seam.Plan(t.Context(), importTiny(t, o), o)
	require.NoError(t, err)
	r, full := reportOn(t, m), estimated(t, importTiny(t, o), o, 0)
	assert.Equal(t, []any{full.Memory.HeldBytes, full.Speed}, []any{r.Estimate.HeldBytes, *r.Estimate.Speed})
	assert.Regexp(t, `Estimated memory: .*\nEstimated speed: [\d.]+ tokens/s`, textOf(t, r))
	assert.Zero(t, r.Coverage.UnsizedNodes)
}

func TestWorkOfUnknownSizeGetsNoPercentage(t *testing.T) {
	r := checkedMax(t, `%x = input f32[64,64]
%w = const f32[64,64]
%a = linear %x, %w
%n = non_zero %a
%f = cast %n {to=f32}
%t = transpose %f {perm=[1,0]}
%v = const f32[4,2]
%y = linear %t, %v
output %y`)
	assert.Equal(t, []any{1, 0.0}, []any{r.Coverage.UnsizedNodes, r.Coverage.MACs})
	assert.Contains(t, textOf(t, r), "Its share of the work is unknown")
	assert.ErrorContains(t, check.Gates{MinCoverage: 0.1}.Unmet(r), "cannot be confirmed")
}

func TestReportsShowFunctionsAndTheirState(t *testing.T) {
	m := subject{t: t, source: "%h = input f32[4]\n%y = relu %h\noutput %y"}.model()
	m.Declared = []model.Function{{Name: "stream", State: []model.Feedback{{Name: "memory", Input: "h", Output: "y"}}}}
	m, err := seam.Plan(t.Context(), m, seam.Options{})
	require.NoError(t, err)
	r := reportOn(t, m)
	assert.True(t, slices.Contains(r.Functions[0].Variants, m.Entries[0].Name))
	assert.Contains(t, textOf(t, r), "the state memory carries y back to h")
}
