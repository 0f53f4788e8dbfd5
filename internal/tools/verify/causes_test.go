package verify

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

// The faults follow from the formats: IEEE 754's binary16 holds nothing under 6e-8, full precision
// from 6.1e-5, every whole number up to 2,048, and nothing over 65,504.

func silentRows(_, i int, x float64) float64 { return x * float64(i/16%2) }

const logSpectrum = `%x = input f32[4,16]
	%w = const f32[16,16]
	%bins = linear %x, %w
	%power = mul %bins, %bins
	%floor = clip %power {alpha=1e-10 beta=1e30}
	%y = log %floor
	output %y`

func TestLossesAreNamedWhereTheyStart(t *testing.T) {
	for name, c := range map[string]struct {
		subject
		layer string
		cause Cause
	}{
		"a floor before a log": {subject{source: logSpectrum, input: silentRows}, "floor", LostGuard},
		"a floor that is fused into a product": {subject{source: `%x = input f32[4,16]
			%w = const f32[16,16]
			%mel = linear %x, %w {act.fn=clip act.alpha=1e-10 act.beta=1e30}
			%y = log %mel
			output %y`}, "mel", LostGuard},
		"a floor under a division": {subject{source: `%x = input f32[4,16]
			%q = relu %x
			%safe = max %q, f32[](1e-9)
			%y = div %q, %safe
			output %y`}, "safe", LostGuard},
		"an epsilon in a norm": {subject{source: `%x = input f32[4,16]
			%square = mul %x, %x
			%safe = add %square, f32[](1e-12)
			%root = sqrt %safe
			%y = div %x, %root
			output %y`, input: silentRows}, "safe", LostGuard},
		"a floor that one sample needs": {subject{source: logSpectrum, input: func(sample, i int, x float64) float64 {
			return map[bool]float64{true: 0, false: x}[sample == 7 && i < 16]
		}}, "floor", LostGuard},
		"small squares": {subject{source: `%x = input f32[4,16]
			%small = mul %x, f32[](1e-2)
			%square = mul %small, %small
			%fourth = mul %square, %square
			%y = mul %fourth, f32[](1e4)
			output %y`}, "fourth", Underflow},
		"small inputs": {subject{source: `%x = input f32[4,16]
			%y = mul %x, f32[](1e4)
			output %y`, input: func(_, _ int, x float64) float64 { return x * 1e-8 }}, "y", Underflow},
		"small weights": {subject{source: `%x = input f32[4,2]
			%h = linear %x, f32[2,2](1e-8,2e-8,-1e-8,2e-8)
			%y = tanh %h
			output %y`, input: func(_, _ int, x float64) float64 { return x * 1e4 }}, "h", Underflow},
		"large inputs": {subject{source: `%x = input f32[4,16]
			%centred = sub %x, f32[](5e5)
			%y = mul %centred, f32[](1e-3)
			output %y`, input: func(_, _ int, x float64) float64 { return 5e5 + 1e3*x }}, "centred", Overflow},
		"an index that is off by one": {subject{source: `%i = input i32[8]
			%real = cast %i {to=f32}
			%share = div %real, f32[](80)
			%box = floor %share
			output %box`, input: func(int, int, float64) float64 { return 23999 }}, "real", CutIntegers},
		"an index within a float": {subject{source: `%x = input f32[8]
			%y = fmod %x, f32[](80)
			output %y`, input: func(int, int, float64) float64 { return 23999 }}, "y", CutIntegers},
		"integers of 64 bits": {wideProduct, "wide", CutIntegers},
		"a small difference": {subject{source: `%x = input f32[4,16]
			%tame = tanh %x
			%raised = add %tame, f32[](1000)
			%y = sub %raised, f32[](1000)
			output %y`}, "raised", Sensitive},
	} {
		t.Run(name, func(t *testing.T) { requireBlamed(t, c.verify(t), c.layer, c.cause) })
	}
}

var wideProduct = subject{source: `%ids = input i64[8]
	%wide = mul %ids, i64[](100000)
	%row = div %wide, i64[](10000000)
	output %row`, input: func(_, i int, _ float64) float64 { return 99000 - 1000*float64(i) }}

const chain = `%h0 = input f32[4,16]
	%w = const f32[16,16]
	%h1 = linear %h0, %w
	%h2 = tanh %h1
	%h3 = linear %h2, %w
	%h4 = sigmoid %h3
	%h5 = mul %h3, %h4
	%h6 = linear %h5, %w
	output %h6`

func TestASoundModelIsCalledSound(t *testing.T) {
	faintSample := func(sample, _ int, x float64) float64 { return x * map[bool]float64{true: 1e-7, false: 1}[sample == 1] }
	for _, s := range []subject{{source: chain}, {source: chain, input: faintSample}} {
		r := s.verify(t)
		assert.Empty(t, r.Poor)
		assert.Contains(t, textOf(t, r), "No layer drifts")
	}
}

func TestAnUnmetGateGetsNoReassurance(t *testing.T) {
	for _, gates := range []Gates{{MinSQNR: new(90.0)}, {MinCosine: new(1.0)}} {
		r := subject{source: chain, gates: gates}.verify(t)
		assert.NotEmpty(t, r.Poor)
		assert.NotContains(t, textOf(t, r), "No layer drifts")
	}
}

func TestAGuardIsLostInQuantizedSteps(t *testing.T) {
	s := subject{source: `%x = input f32[4,16]
		%safe = add %x, f32[](1e-6)
		%y = log %safe
		output %y`, input: func(_, _ int, x float64) float64 { return math.Exp(min(4*x, 8)) }}
	tested := subject{source: `%x = input f32[4,16]
		%q = convert %x : u16[4,16]{scale=0.05 zero=0}
		%safe = add %q, f32[](1e-6) : u16[4,16]{scale=0.05 zero=0}
		%logs = log %safe : u16[4,16]{scale=0.001 zero=32768}
		%y = convert %logs : f32[4,16]
		output %y`}.model(t, plan.HTP)
	requireBlamed(t, verifyWith(t, Options{Tested: tested, Reference: s.model(t, plan.CPU), Data: s.samples(t)}, nil), "logs", LostGuard)
}

func TestIntegersAreScoredByHowManyDiffer(t *testing.T) {
	r := subject{source: `%i = input i32[8]
		%y = add %i, i32[](1000000)
		output %y`, change: func(g *ir.Graph) { g.Nodes[0].In[1] = ir.Const(ir.Scalar(int32(1000001))) }}.verify(t)
	assert.Greater(t, r.Outputs[0].SQNR, 100.0)
	assert.Equal(t, `100% of output "y" differs`, r.Poor)
	requireBlamed(t, r, "y", Mismatch)
}

func TestAFaultOfTheEngineAloneIsTracedToItsLayer(t *testing.T) {
	for layer := 1; layer <= 6; layer++ {
		name := fmt.Sprint("h", layer)
		runtime := flawed{spoil: func(_ *model.Entry, n *ir.Node) bool { return n.Out[0].Name == name }}
		requireBlamed(t, subject{source: chain, offloader: runtime.start}.verify(t), name, EngineFault)
	}
}

func TestAFaultThatTakesTwoNeighboursIsFound(t *testing.T) {
	fusing := flawed{spoil: func(_ *model.Entry, n *ir.Node) bool { return n.Op.Name() == "mul" && op.Is(n.In[1], op.Sigmoid) }}
	requireBlamed(t, subject{source: chain, offloader: fusing.start}.verify(t), "h5", EngineFault)

	fusing.refuse = func(g *ir.Graph) bool { return len(g.Nodes) == 4 }
	r := subject{source: chain, offloader: fusing.start}.verify(t)
	requireBlamed(t, r, "h5", EngineFault)
	assert.Contains(t, r.FirstDrift.Detail, "could not run it apart")
}

func TestOnQualcommsRuntime(t *testing.T) {
	s := wideProduct
	s.offloader = func(m *model.Model) (device.Executor, error) {
		return provider.New(m, provider.Options{CacheDir: t.TempDir()})
	}
	if _, err := s.offloader(s.model(t, plan.HTP)); err != nil {
		t.Skip(err)
	}
	r := s.verify(t)
	assert.NotEmpty(t, r.Poor)
	requireBlamed(t, r, "wide", CutIntegers)

	s.source, s.input = logSpectrum, silentRows
	r = s.verify(t)
	assert.NotEmpty(t, r.Poor)
	assert.Contains(t, []string{"floor", "y"}, r.FirstDrift.Name)
	requireBlamed(t, r, r.FirstDrift.Name, LostGuard)
}

func TestRecordingsPastTheirShareOfMemoryGoToAFile(t *testing.T) {
	var r recordings
	for sample := range 2 {
		r.reset()
		for i := range 5 {
			r.add(fmt.Sprint(i), ir.FromSlice(slices.Repeat([]float32{float32(sample + i)}, heldBytes/4/3+i)))
		}
		assert.Positive(t, r.spooled)
		for i := range 5 {
			values := ir.View[float32](r.get(fmt.Sprint(i)))
			assert.Len(t, values, heldBytes/4/3+i)
			assert.Equal(t, []float32{float32(sample + i), float32(sample + i)}, []float32{slices.Min(values), slices.Max(values)})
		}
	}
	require.NoError(t, r.close())
}
