package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/engine"
)

// subject is a graph in the IR's text form, whose every node is put on the HTP, whatever the compiler would do.
type subject struct {
	source string
	// input gives element i of a sample's inputs, from a Gaussian x. If nil, that is x.
	input func(sample, i int, x float64) float64
	// change alters the tested model alone.
	change func(*ir.Graph)
	// offloader, if set, runs the HTP's regions.
	offloader func(*model.Model) (device.Executor, error)
	gates     Gates
}

func (s subject) model(t *testing.T, device plan.Device) *model.Model {
	g := irtest.Parse(t, s.source)
	if device == plan.HTP && s.change != nil {
		s.change(g)
	}
	p := &plan.Plan{Regions: []plan.Region{{Device: device, End: len(g.Nodes)}}}
	for _, n := range g.Nodes {
		n.Sources, p.Verdicts = []string{n.Out[0].Name}, append(p.Verdicts, plan.Verdict{Device: device, Supported: true})
	}
	target := modeltest.SoC(t, "sm8650")
	return &model.Model{Target: target, Entries: []*model.Entry{{Name: "main", Graph: g, Plan: p}}}
}

type samples []quantize.Sample

func (s samples) Len() int { return len(s) }

func (s samples) Sample(_ context.Context, i int) (quantize.Sample, error) { return s[i], nil }

func (s subject) samples(t *testing.T) (data samples) {
	random, inputs := rand.New(rand.NewPCG(1, 2)), irtest.Parse(t, s.source).Inputs
	for sample := range 16 {
		data = append(data, quantize.Sample{Name: fmt.Sprint("sample ", sample)})
		for _, v := range inputs {
			values := make([]float64, v.Elements())
			for i := range values {
				if values[i] = random.NormFloat64(); s.input != nil {
					values[i] = s.input(sample, i, values[i])
				}
			}
			shape, _ := v.Sizes()
			data[sample].Inputs = append(data[sample].Inputs, ir.FromFloats(v.DType, values, shape...))
		}
	}
	return data
}

func (s subject) verify(t *testing.T) *Result {
	return verifyWith(t, Options{Tested: s.model(t, plan.HTP), Reference: s.model(t, plan.CPU), Data: s.samples(t), Gates: s.gates}, s.offloader)
}

func verifyWith(t *testing.T, o Options, offloader func(*model.Model) (device.Executor, error)) *Result {
	o.Progress = func(string, int64, int64) {}
	o.Native = func(observe func(*ir.Value, *ir.Tensor)) (model.Engine, error) {
		return engine.New(engine.Options{Threads: 1, Observe: observe, NoRecompute: true})
	}
	o.Start = func(m *model.Model) (_ model.Engine, err error) {
		options := engine.Options{Threads: 1, NoRecompute: true}
		if offloader != nil {
			if options.Offloader, err = offloader(m); err != nil {
				return nil, err
			}
		}
		return engine.New(options)
	}
	r, err := Run(t.Context(), o)
	require.NoError(t, err)
	return r
}

func textOf(t *testing.T, r *Result) string {
	var out strings.Builder
	require.NoError(t, r.WriteText(&out, false))
	return out.String()
}

func requireBlamed(t *testing.T, r *Result, layer string, cause Cause) {
	t.Helper()
	text := textOf(t, r)
	t.Log(text)
	require.NotNil(t, r.FirstDrift)
	assert.Equal(t, layer+": "+string(cause), r.FirstDrift.Name+": "+string(r.FirstDrift.Cause))
	assert.NotContains(t, text, "No layer drifts")
	assert.NotEmpty(t, Gates{NoDrift: true}.Unmet(r))
}

// flawed is a runtime that computes regions exactly, but for the nodes that spoil picks: it scales their results.
type flawed struct {
	spoil  func(e *model.Entry, n *ir.Node) bool
	factor float32 // by default 0.5
	refuse func(*ir.Graph) bool
}

func (f flawed) start(*model.Model) (device.Executor, error) { return f, nil }

func (flawed) Name() string { return "flawed" }

func (flawed) Close() error { return nil }

func (f flawed) Prepare(e *model.Entry, _ int, g *ir.Graph) (func(context.Context, []*ir.Tensor, []*ir.Tensor) error, error) {
	if f.refuse != nil && f.refuse(g) {
		return nil, errors.New("refused")
	}
	for _, n := range g.Nodes {
		if f.spoil(e, n) {
			n.Op = scaled{n.Op, cmp.Or(f.factor, 0.5)}
		}
	}
	return func(ctx context.Context, out, in []*ir.Tensor) error {
		results, err := ir.Interpreter{}.Run(ctx, g, in)
		for i, result := range results {
			copy(out[i].Data, result.Data)
		}
		return err
	}, nil
}

type scaled struct {
	ir.Op
	factor float32
}

func (h scaled) Eval(out, in []*ir.Tensor) error {
	err := h.Op.Eval(out, in)
	for i := range ir.View[float32](out[0]) {
		ir.View[float32](out[0])[i] *= h.factor
	}
	return err
}
