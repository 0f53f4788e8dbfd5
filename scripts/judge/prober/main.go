// Prober does for probes.py what `seam check`, `export` and `compile --prepare` do, without a new
// process for each of thousands of tiny models. It answers each line of JSON with one.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/seam/seam"
	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/internal/system/chatter"
	"github.com/seam/seam/internal/tools/check"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/partition/soc"
	"github.com/seam/seam/runtime/engine"
)

// request is about one ONNX file. Placement is always --placement max.
type request struct {
	Path, SoC string
	// Export is where to write the export. If it is empty, the model is prepared and run on Inputs.
	Export string
	Inputs map[string][]byte
}

type tensor struct {
	Name  string   `json:"name"`
	DType ir.DType `json:"dtype"`
	Shape []int    `json:"shape"`
	Data  []byte   `json:"data"`
}

type reply struct {
	AsIs    *check.Report `json:"as_is"`
	Placed  *check.Report `json:"placed"`
	Tensors []tensor      `json:"tensors"` // the export's inputs, or the run's outputs
	Error   string        `json:"error"`
}

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	stdout, err := chatter.Divert()
	if err != nil {
		return err
	}
	p := prober{compiler: &provider.Compiler{}}
	defer p.compiler.Keep()()
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(stdout); ; {
		var r request
		if err := in.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var a reply
		if err := p.answer(context.Background(), r, &a); err != nil {
			a.Error = err.Error()
		}
		if err := out.Encode(a); err != nil {
			return err
		}
	}
}

type prober struct {
	compiler *provider.Compiler
	// last stays open until the next is, which keeps Qualcomm's backend loaded.
	last model.Engine
}

func (p *prober) answer(ctx context.Context, r request, a *reply) error {
	target, err := soc.Lookup(r.SoC)
	if err != nil {
		return err
	}
	o := seam.Options{Target: target, Placement: seam.Placement{Max: true}}
	imported, err := seam.Import(ctx, r.Path, o)
	if err != nil {
		return err
	}
	defer func() { _ = imported.Close() }()
	if r.Export != "" {
		return checkAndExport(ctx, imported, o, r.Export, a)
	}
	o.Prepare = p.compiler.Prepare
	m, err := seam.Build(ctx, imported, o)
	if err != nil {
		return err
	}
	if a.Placed, err = check.New(m, false); err != nil {
		return err
	}
	return p.run(ctx, m, r.Inputs, a)
}

func checkAndExport(ctx context.Context, imported *model.Model, o seam.Options, path string, a *reply) error {
	asIs, err := check.PlanAsIs(imported, o.Target)
	if err != nil {
		return err
	}
	placed, err := seam.Plan(ctx, imported, o)
	if err != nil {
		return err
	}
	if a.AsIs, err = check.New(asIs, true); err != nil {
		return err
	}
	if a.Placed, err = check.New(placed, false); err != nil {
		return err
	}
	m, err := seam.Build(ctx, imported, o)
	if err != nil {
		return err
	}
	export, err := seam.Export(m, "", 0)
	if err != nil {
		return err
	}
	for _, in := range export.Inputs {
		sizes, _ := in.Value.Sizes()
		a.Tensors = append(a.Tensors, tensor{Name: in.Name, DType: in.Value.DType, Shape: sizes})
	}
	data, err := export.Bytes()
	return errors.Join(err, os.WriteFile(path, data, 0o600))
}

func (p *prober) run(ctx context.Context, m *model.Model, feeds map[string][]byte, a *reply) error {
	offloader, err := provider.New(m, provider.Options{Compiler: p.compiler})
	if err != nil {
		return err
	}
	e, err := engine.New(engine.Options{Threads: 1, NoRecompute: true, Offloader: offloader})
	if err != nil {
		return err
	}
	runner, err := e.Load(m.Entries[0])
	if p.last != nil {
		err = errors.Join(err, p.last.Close())
	}
	if p.last = e; err != nil {
		return err
	}
	var inputs []*ir.Tensor
	for _, v := range m.Entries[0].Graph.Inputs {
		sizes, _ := v.Sizes()
		t := ir.NewTensor(v.DType, sizes...)
		if t.Quant = v.Quant; copy(t.Data, feeds[v.Name]) != len(t.Data) {
			return fmt.Errorf("input %q is short", v.Name)
		}
		inputs = append(inputs, t)
	}
	outputs, err := runner.Run(ctx, inputs, nil)
	for _, t := range outputs {
		a.Tensors = append(a.Tensors, tensor{DType: t.DType, Shape: t.Shape, Data: t.Data})
	}
	return err
}
