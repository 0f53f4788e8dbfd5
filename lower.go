package seam

import (
	"context"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/backends/htp"
	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/partition"
	"github.com/seam/seam/passes/numerics"
	"github.com/seam/seam/passes/probe"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/passes/specialize"
	"github.com/seam/seam/runtime/engine"
)

// onDevices runs the passes that the target's devices have for one phase.
func onDevices(phase device.Phase) stage {
	return func(_ context.Context, m *model.Model, o *Options) error { return o.devices.Run(phase, m) }
}

// lowerUnprobed makes a model's graphs fit for the target and places them, from the graphs alone.
func lowerUnprobed(_ context.Context, m *model.Model, o *Options) error {
	err := numerics.StabilizeModel(m, false)
	if err == nil {
		_, err = o.place(m, numerics.Kept{})
	}
	return err
}

// lower is lowerUnprobed that also runs the result.
func lower(ctx context.Context, m *model.Model, o *Options) error {
	probing := probe.Options{Place: o.place, Engine: engine.Open, Calibration: o.Quantization.calibration, Progress: o.Progress}
	if o.Quantization.Calibration == "" {
		probing.BuiltInText = func(tokens int) (quantize.Data, error) {
			return dataset.BuiltIn(m, dataset.Options{Limit: 1, Window: tokens})
		}
	}
	probe.HoldWeights(m, probing.Floats)
	if err := numerics.StabilizeModel(m, true); err != nil {
		return err
	}
	return probe.Run(ctx, m, probing)
}

// place is what probing repeats whenever it has to keep more nodes on the CPU.
func (o *Options) place(m *model.Model, kept numerics.Kept) (narrowed []numerics.Narrowed, err error) {
	placing := partition.Options{Max: o.Placement.Max || o.Placement.NoFallback, OnCPU: o.Placement.OnCPU, Unsafe: kept}
	if o.Quantization.shadowed() {
		placing.IsShadow = quantize.IsShadow
	}
	for _, step := range []func() error{
		func() error { narrowed, err = numerics.NarrowModel(m, kept); return err },
		func() error { return specialize.FixRows(m, o.Language.Chunk, o.Quantization.shadowed(), o.devices) },
		func() error { return o.devices.Run(device.Unplaced, m) },
		func() error { return partition.Place(m, o.devices, placing) },
		func() error { return specialize.PreferPaged(m, o.devices, placing.Max) },
		func() error { return o.devices.Run(device.Placed, m) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return narrowed, nil
}

func shareWeights(_ context.Context, m *model.Model, _ *Options) error {
	return probe.ShareWeights(m.Entries)
}

// holdToPlacement comes once placement is final.
func holdToPlacement(_ context.Context, m *model.Model, o *Options) error {
	return o.Placement.Unmet(m)
}

func pack(_ context.Context, m *model.Model, _ *Options) error { return cpu.Pack(m) }

// Export returns one entry of a compiled model as ONNX: all of it, or only the HTP region with the
// given number, counted from 1. An empty name means the first entry.
func Export(m *model.Model, entry string, region int) (*qnn.Export, error) {
	return htp.Export(m, entry, region)
}
