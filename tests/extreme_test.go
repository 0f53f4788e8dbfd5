package tests

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/internal/testkit/randomgraph"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/text"
	"github.com/seam/seam/runtime/engine"
)

var (
	extremeGraphs = flag.Uint64("extreme-graphs", 100, "how many graphs with extreme constants to try")
	onEmulator    = flag.Bool("emulator", false, "also run those graphs on Qualcomm's emulator")
)

// wrongBelow is the SQNR, in dB, under which a result counts as wrong: an error of a twentieth in fp16, and else
// twice the error that the default floor allows over a whole data set.
var wrongBelow = map[string]float64{"keep": 26, "w8": 19, "w8a16": 19, "w8a8": 9, "w4a16": 9, "w4": 9}

// blindHTP computes regions in fp16 and tells nothing of what happens inside them, as a device does.
type blindHTP struct{ *engine.Engine }

func (b blindHTP) Prepare(_ *model.Entry, _ int, g *ir.Graph) (func(context.Context, []*ir.Tensor, []*ir.Tensor) error, error) {
	r, err := b.Load(&model.Entry{Graph: g, Plan: &plan.Plan{Regions: []plan.Region{{Device: plan.HTP, End: len(g.Nodes)}}}})
	return func(ctx context.Context, out, in []*ir.Tensor) error {
		c := model.Call{Inputs: in, NoRecompute: true}
		err := c.Do(ctx, r)
		for i, t := range c.Outputs {
			copy(out[i].Data, t.Data)
		}
		return err
	}, err
}

// nativeAndBlind returns the native engine, and one that sees no more of a region than the qnn engine does.
func nativeAndBlind(t *testing.T) map[string]*engine.Engine {
	start := func(o engine.Options) *engine.Engine {
		o.Threads = 1
		return modeltest.Engine(t, o)
	}
	return map[string]*engine.Engine{"native": start(engine.Options{}), "blind": start(engine.Options{Offloader: blindHTP{start(engine.Options{})}})}
}

// decibels is the SQNR over the elements that have a finite right value, without the worst of each hundred.
func decibels(want, got *ir.Tensor) float64 {
	var energy, lost float64
	var squares []float64
	numbers := got.Floats()
	for i, x := range want.Floats() {
		if difference := numbers[i] - x; math.IsNaN(difference) && !math.IsNaN(x) && !math.IsInf(x, 0) {
			return math.Inf(-1)
		} else if !math.IsNaN(x) && !math.IsInf(x, 0) {
			energy, squares = energy+x*x, append(squares, difference*difference)
		}
	}
	slices.Sort(squares)
	for _, square := range squares[:len(squares)-len(squares)/100] {
		lost += square
	}
	if lost == 0 {
		return math.Inf(1)
	}
	return 10 * math.Log10(energy/lost)
}

func writeSamples(t *testing.T, count int, sample func() []*ir.Tensor) string {
	var stacked []float64
	var shape []int
	for range count {
		x := sample()[0]
		stacked, shape = append(stacked, x.Floats()...), append([]int{count}, x.Shape...)
	}
	return writeNPZ(t, filepath.Join(t.TempDir(), "samples.npz"), map[string]*ir.Tensor{"x": ir.FromFloats(ir.F32, stacked, shape...)})
}

// TestNoResultIsBothWrongAndSilent compiles each graph in fp16 and in one quantized precision, and runs it on inputs of
// the size that it was calibrated for and of two others. The right result is the plain interpreter's. There is none
// where fp32 itself parts from fp64.
//
// A graph that turns on a near tie can be tipped by any rounding, on a single input that no limit can tell from the
// others. Such graphs are counted, and must stay under a thousandth in fp16 and a hundredth when quantized.
func TestNoResultIsBothWrongAndSilent(t *testing.T) {
	count := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*extremeGraphs; seed++ {
		for _, precision := range []string{"keep", []string{"w8a16", "w8a8", "w4a16", "w8a16", "w8a8", "w8", "w4"}[seed%7]} {
			t.Run(fmt.Sprint(seed, " ", precision), func(t *testing.T) { tryExtreme(t, seed, precision, count) })
		}
	}
	t.Log(count)
	assert.LessOrEqual(t, count["fp16 wrong and silent"], int(*extremeGraphs/1000))
	assert.LessOrEqual(t, count["quantized wrong and silent"], int(*extremeGraphs/100))
	for _, kind := range []string{"fp16", "quantized"} {
		assert.Greater(t, count[kind+" right on the HTP"], (count[kind+" recomputed"]+count[kind+" right on the CPU"])/4, "hardly anything is left on the HTP")
	}
}

func tryExtreme(t *testing.T, seed uint64, precision string, count map[string]int) {
	e, rng, kind := randomgraph.NewExtreme(seed), rand.New(rand.NewPCG(seed, 2)), "fp16"
	source := &model.Model{Entries: []*model.Entry{{Name: "main", Graph: e.Graph}}}
	device := modeltest.SoC(t, map[bool]string{false: "sm8650", true: "qcm6490"}[precision != "keep" && seed%3 == 0])
	o := seam.Options{Target: device, Quantization: seam.Quantization{Precision: precision}, Placement: seam.Placement{Max: true}}
	if precision != "keep" || seed%4 == 0 {
		o.Quantization.Calibration = writeSamples(t, 16, func() []*ir.Tensor { return e.Inputs(rng, e.Scale) })
	}
	if precision != "keep" {
		kind = "quantized"
	}
	m, err := seam.Build(t.Context(), source, o)
	if err != nil {
		require.Equal(t, "quantized", kind, err)
		require.NotContains(t, err.Error(), "internal error")
		count["quantized refused"]++
		return
	}
	unrounded, err := seam.Build(t.Context(), source, seam.Options{})
	require.NoError(t, err)
	engines := nativeAndBlind(t)
	if *onEmulator {
		offloader, err := provider.New(m, provider.Options{CacheDir: t.TempDir()})
		require.NoError(t, err)
		engines["qnn"], err = engine.New(engine.Options{Offloader: offloader})
		require.NoError(t, err)
		defer func() { assert.NoError(t, engines["qnn"].Close()) }()
	}
	type loading struct {
		*engine.Engine
		*model.Model
	}
	runners := map[loading]model.Runner{}
	run := func(on *engine.Engine, m *model.Model, inputs []*ir.Tensor) model.Call {
		if runners[loading{on, m}] == nil {
			runners[loading{on, m}], err = on.Load(m.Entries[0])
			require.NoError(t, err)
		}
		c := model.Call{Inputs: inputs}
		require.NoError(t, c.Do(t.Context(), runners[loading{on, m}]))
		return c
	}
	for _, scale := range []float64{e.Scale, randomgraph.AnyScale(rng), e.Scale * math.Pow(10, 2*rng.Float64()-1)} {
		inputs := e.Inputs(rng, scale)
		want := irtest.Run(t, e.Graph, inputs)[0]
		if double := inDouble(t, e.Graph, inputs); double == nil || decibels(double, want) < 50 || decibels(want, run(engines["native"], unrounded, inputs).Outputs[0]) < 50 {
			count["too much for fp32"]++
			continue
		}
		for name, on := range engines {
			c := run(on, m, inputs)
			if got := decibels(want, c.Outputs[0]); got < wrongBelow[precision] && c.Breach == nil {
				count[kind+" wrong and silent"]++
				t.Logf("%s gives %.1f dB at scale %.3g (made for %.3g)\n%s\nbecame\n%s%v\n%s", name, got, scale, e.Scale,
					text.Print(e.Graph), text.Print(m.Entries[0].Graph), m.Entries[0].Plan.Regions, limitsOf(m.Entries[0]))
				return
			}
			switch {
			case c.Breach != nil:
				// A result of zeros may be no more than what cancellation left of the source's own.
				if kind == "fp16" && slices.ContainsFunc(want.Floats(), func(x float64) bool { return x != 0 }) {
					assert.GreaterOrEqual(t, decibels(want, c.Outputs[0]), wrongBelow[precision], "recomputed")
				}
				count[kind+" recomputed"]++
			case slices.ContainsFunc(m.Entries[0].Plan.Regions, func(r plan.Region) bool { return r.Device == plan.HTP }):
				count[kind+" right on the HTP"]++
			default:
				count[kind+" right on the CPU"]++
			}
		}
	}
}

// inDouble runs a graph in fp64, on the same constants and inputs. It returns nil if a value on the way is too large for fp32.
func inDouble(t *testing.T, g *ir.Graph, inputs []*ir.Tensor) *ir.Tensor {
	widened := func(x *ir.Tensor) *ir.Tensor { return ir.FromFloats(ir.F64, x.Floats(), x.Shape...) }
	g = g.Clone()
	for _, n := range g.Nodes {
		for i, v := range n.In {
			if v.IsConst() && v.DType == ir.F32 {
				stored, err := v.Const.Load()
				require.NoError(t, err)
				n.In[i] = ir.Const(widened(stored))
			}
		}
	}
	overflows := false
	outputs, err := ir.Interpreter{Observe: func(_ *ir.Value, x *ir.Tensor) {
		overflows = overflows || slices.Max(x.Floats()) > math.MaxFloat32
	}}.Run(t.Context(), g, []*ir.Tensor{widened(inputs[0])})
	if require.NoError(t, err); overflows {
		return nil
	}
	return outputs[0]
}

func limitsOf(e *model.Entry) (list string) {
	for v, limits := range e.Envelope.ByValue() {
		for _, l := range limits {
			list += fmt.Sprintf("%s: %s from %.3g to %.3g\n", v.Label(), l.Measure, l.Low, l.High)
		}
	}
	return list
}
