// Package seam compiles ONNX, GGUF and Hugging Face models for Snapdragon devices.
//
// It is the pipeline that every command shares: import, optimize, quantize, legalize, place,
// tile and pack. An app that only runs artifacts should import the packages under runtime
// instead, which link no compiler.
package seam

import (
	"context"
	"crypto/sha256"
	"fmt"
	"runtime/debug"

	"github.com/seam/seam/backends"
	"github.com/seam/seam/internal/formats/modelfiles"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/hidden"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes"
)

// stage is one step of the pipeline. It changes the model in place.
type stage func(ctx context.Context, m *model.Model, o *Options) error

// Plan places a copy of an imported model on the target, without reading a weight. Quantized
// values get placeholder scales, so the result can be inspected but not run.
func Plan(ctx context.Context, imported *model.Model, o Options) (*model.Model, error) {
	return runStages(ctx, imported, o, optimize, quantizeWithPlaceholders, lowerUnprobed, markPlanned)
}

// Build compiles a copy of an imported model. The result can be run, or saved as an artifact,
// for as long as the imported model is open.
func Build(ctx context.Context, imported *model.Model, o Options) (*model.Model, error) {
	return runStages(ctx, imported, o, requireExecutable, optimize, calibrate, lower, onDevices(device.Scaled), shareWeights, prepare,
		holdToPlacement, onDevices(device.Final), pack, declareHidden, stamp)
}

// Compile imports and builds the model at source (see Import). The caller closes the result.
func Compile(ctx context.Context, source string, o Options) (*model.Model, error) {
	imported, err := Import(ctx, source, o)
	if err != nil {
		return nil, err
	}
	m, err := Build(ctx, imported, o)
	if err != nil {
		_ = imported.Close()
	}
	return m, err
}

// Reference compiles the model at source as a yardstick for other builds: for the CPU, in its
// own precision, and with no layers merged, so that each can be compared.
func Reference(ctx context.Context, source string, o Options) (*model.Model, error) {
	o.Target, o.Quantization = nil, Quantization{apart: true}
	return Compile(ctx, source, o)
}

func runStages(ctx context.Context, imported *model.Model, o Options, stages ...stage) (_ *model.Model, err error) {
	o.fillDefaults()
	if o.devices, err = backends.For(o.Target); err != nil {
		return nil, err
	}
	if err := imported.Lifetime.Hold(); err != nil {
		return nil, err
	}
	defer imported.Lifetime.Release()
	m := imported.Clone()
	m.Target = o.Target
	for _, run := range stages {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := run(ctx, m, &o); err != nil {
			return nil, err
		}
	}
	m.ShareLifetime()
	return m, nil
}

func declareHidden(_ context.Context, m *model.Model, _ *Options) error {
	hidden.Declare(m)
	return m.CheckFunctions()
}

func markPlanned(_ context.Context, m *model.Model, _ *Options) error {
	for _, e := range m.Entries {
		e.Planned = true
	}
	return nil
}

func optimize(_ context.Context, m *model.Model, o *Options) error {
	run := passes.OptimizeApart // where activations are quantized, each layer needs a range, and a name, of its own
	if q, _ := o.quantizer(); !q.Static() && !o.Quantization.apart {
		run = passes.Optimize
	}
	for _, e := range m.Entries {
		if err := run(e.Graph); err != nil {
			return err
		}
	}
	return nil
}

func prepare(ctx context.Context, m *model.Model, o *Options) error {
	if o.Prepare == nil {
		return nil
	}
	return o.Prepare(ctx, m)
}

func requireExecutable(_ context.Context, m *model.Model, _ *Options) error {
	return passes.RequireExecutable(m)
}

const modulePath = "github.com/seam/seam"

// Version is the version of this module in the running program, or "devel" if the build
// recorded none.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}

// stamp records what the model was compiled from.
func stamp(_ context.Context, m *model.Model, o *Options) error {
	hash, err := modelfiles.Fingerprint(m, o.Progress)
	if err != nil {
		return err
	}
	m.Provenance = model.Provenance{SourceHash: hash, Options: o.flags(), Tool: "seam " + Version()}
	m.Identity = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", m.Provenance)))
	return nil
}
