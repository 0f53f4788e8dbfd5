package seam

import (
	"cmp"
	"context"
	"strings"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/backends/htp/legalize"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/engine"
)

// wideGainsArch is the first Hexagon that takes the gain of a norm at 16 bits.
const wideGainsArch = 73

// GoalError says that the quality floor cannot be met.
type GoalError = quantize.GoalError

func (q Quantization) shadowed() bool { return strings.EqualFold(q.Precision, string(quantize.Shadow)) }

func (o *Options) quantizer() (quantize.Options, error) {
	q := o.Quantization
	options := quantize.Options{MinSQNR: q.MinSQNR, MaxKL: q.MaxKL, AcceptLoss: q.AcceptLoss, Samples: q.Samples, Progress: o.Progress}
	options.WideGains = !o.Target.HasHTP() || o.Target.Arch >= wideGainsArch
	options.CoarseOffsets = !options.WideGains // the same Hexagons, on the emulator
	if o.Target.HasHTP() {
		options.Decompose, options.IntegersOnly = legalize.Unfuse, !o.Target.FP16
	}
	err := options.Parse(q.Precision, q.NodePrecisions, q.Without)
	return options, err
}

func quantizeWithPlaceholders(ctx context.Context, m *model.Model, o *Options) error {
	options, err := o.quantizer()
	if err == nil {
		_, err = quantize.Run(ctx, m, options)
	}
	return err
}

func calibrate(ctx context.Context, m *model.Model, o *Options) error {
	q := &o.Quantization
	options, err := o.quantizer()
	if err = cmp.Or(err, q.Inputs.Apply(m)); err != nil {
		return err
	}
	if limit, err := options.SamplesWanted(m, q.Calibration != ""); err != nil {
		return err
	} else if limit > 0 {
		if options.Data, err = dataset.Calibration(ctx, q.Calibration, m, limit); err != nil {
			return err
		}
	}
	var product cpu.Multiplier
	options.Multiply, options.Open = product.Multiply, func(g *ir.Graph, observe func(*ir.Value, *ir.Tensor)) (model.Runner, func(), error) {
		return engine.Open(&model.Entry{Graph: g}, observe)
	}
	q.calibration, err = quantize.Run(ctx, m, options)
	return cmp.Or(err, product.Close())
}
