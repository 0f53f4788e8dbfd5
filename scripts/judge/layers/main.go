// Layers runs each node of an artifact's HTP regions twice, on the same inputs: on the native engine
// and on Qualcomm's emulator. It prints how far they agree as JSON, for layers.py.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/internal/system/chatter"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/runtime/engine"
)

// layer is the agreement on one result.
type layer struct {
	Name  string   `json:"name"`
	Op    string   `json:"op"`
	Types []string `json:"types"`
	DB    float64  `json:"db"`
	// Steps is the root of the mean squared difference, in steps of a quantized result.
	Steps float64 `json:"steps"`
	Error string  `json:"error"`
}

func main() {
	repeats := flag.Int("repeats", math.MaxInt, "compare at most this many nodes of one op and shape")
	flag.Parse()
	if err := run(context.Background(), flag.Arg(0), flag.Arg(1), *repeats); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, artifact, samples string, repeats int) error {
	stdout, err := chatter.Divert()
	if err != nil {
		return err
	}
	m, err := artifacts.Open(artifact)
	if err != nil {
		return err
	}
	set, err := dataset.Open(ctx, samples, m, dataset.Options{Limit: 1})
	if err != nil {
		return err
	}
	sample, err := set.Sample(ctx, 0)
	if err != nil {
		return err
	}
	c := &comparison{model: m, repeats: repeats, seen: map[string]int{}}
	if err := c.walk(ctx, m.Entries[sample.Entry], sample.Inputs); err != nil {
		return err
	}
	return json.NewEncoder(stdout).Encode(c.layers)
}

type comparison struct {
	model   *model.Model
	repeats int
	seen    map[string]int
	layers  []layer
	// last stays open until the next is, which keeps Qualcomm's backend loaded.
	last *provider.Offloader
}

// walk runs an entry one node at a time, and passes on the native engine's results.
func (c *comparison) walk(ctx context.Context, e *model.Entry, inputs []*ir.Tensor) error {
	native, err := engine.New(engine.Options{Threads: 1, NoRecompute: true})
	if err != nil {
		return err
	}
	values, users := map[*ir.Value]*ir.Tensor{}, e.Graph.Users()
	for i, v := range e.Graph.Inputs {
		values[v] = inputs[i]
	}
	for i, n := range e.Graph.Nodes {
		part, in, out := e.Graph.Extract(i, i+1, users)
		verdict := e.Plan.Verdicts[i]
		alone := &model.Entry{Graph: part, Plan: &plan.Plan{Verdicts: []plan.Verdict{verdict}, Regions: []plan.Region{{Device: verdict.Device, End: 1}}}}
		operands := make([]*ir.Tensor, len(in))
		for k, v := range in {
			operands[k] = values[v]
		}
		runner, err := native.Load(alone)
		if err != nil {
			return err
		}
		results, err := runner.Run(ctx, operands, nil)
		if err != nil {
			return err
		}
		for k, v := range out {
			values[v] = results[k].Clone()
		}
		if verdict.Offloaded() && !op.Has(n.Op, op.Moves) && len(out) > 0 {
			c.compare(ctx, n, alone, operands, results)
		}
	}
	return native.Close()
}

func (c *comparison) compare(ctx context.Context, n *ir.Node, alone *model.Entry, operands, want []*ir.Tensor) {
	kind := fmt.Sprint(n.Op, n.In[0].Shape, n.Out[0].Shape)
	if c.seen[kind]++; c.seen[kind] > c.repeats {
		return
	}
	l := layer{Name: n.Label(), Op: n.Op.Name()}
	for _, v := range append(n.In[:min(len(n.In), 2):min(len(n.In), 2)], n.Out[0]) {
		if v != nil {
			l.Types = append(l.Types, v.String())
		}
	}
	got := make([]*ir.Tensor, len(want))
	for i, t := range want {
		got[i] = ir.NewTensor(t.DType, t.Shape...)
	}
	if err := c.emulate(ctx, alone, got, operands); err != nil {
		l.Error = err.Error()
	}
	l.DB, l.Steps = agreement(want[0], got[0])
	c.layers = append(c.layers, l)
}

func (c *comparison) emulate(ctx context.Context, alone *model.Entry, out, in []*ir.Tensor) error {
	offloader, err := provider.New(c.model, provider.Options{})
	if err != nil {
		return err
	}
	call, err := offloader.Prepare(alone, 0, alone.Graph)
	if err != nil {
		return err
	}
	if c.last != nil {
		err = c.last.Close()
	}
	c.last = offloader
	return errors.Join(err, call(ctx, out, in))
}

// agreement compares stored numbers. Equal ones agree to 200 dB.
func agreement(want, got *ir.Tensor) (db, steps float64) {
	_, zero, quantized := want.Quant.Scalar()
	signal, noise, other := 1e-30, 0.0, got.Floats()
	for i, x := range want.Floats() {
		signal, noise = signal+(x-float64(zero))*(x-float64(zero)), noise+(x-other[i])*(x-other[i])
	}
	if quantized {
		steps = math.Sqrt(noise / float64(len(other)))
	}
	if db = 10 * math.Log10(signal/noise); math.IsNaN(db) {
		db = math.Inf(-1)
	}
	return min(max(db, -200), 200), steps
}
