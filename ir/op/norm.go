package op

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkNorm, Quantizable, LayerNorm{}, RMSNorm{}, GroupNorm{})
	register(WorkArithmetic, PiecewiseLinear, BatchNorm{})
}

// LayerNorm (x, [gain], [bias]) gives zero mean and unit variance to each run of the axes
// from Axis on, then applies a gain and a bias, which broadcast to x.
type LayerNorm struct {
	Axis int
	Eps  float32
}

// Name implements ir.Op.
func (LayerNorm) Name() string { return "layer_norm" }

func (o LayerNorm) along() (axis int, onward bool) { return o.Axis, true }

// Infer implements ir.Op.
func (o LayerNorm) Infer(in []*ir.Value) ([]ir.Type, error) { return inferNorm(in, 3, o.Axis) }

// Eval implements ir.Op.
func (o LayerNorm) Eval(out, in []*ir.Tensor) error {
	_, length, inner := ir.Around(in[0].Shape, o.Axis)
	y := normalize(in[0].Floats(), length*inner, o.Eps, true)
	storeAffine(out[0], y, ir.Optional(in, 1), ir.Optional(in, 2))
	return nil
}

// RMSNorm (x, [gain]) divides each run of the axes from Axis on by its root mean square,
// then applies a gain, which broadcasts to x.
type RMSNorm struct {
	Axis int
	Eps  float32
}

// Name implements ir.Op.
func (RMSNorm) Name() string { return "rms_norm" }

func (o RMSNorm) along() (axis int, onward bool) { return o.Axis, true }

// Infer implements ir.Op.
func (o RMSNorm) Infer(in []*ir.Value) ([]ir.Type, error) { return inferNorm(in, 2, o.Axis) }

// Eval implements ir.Op.
func (o RMSNorm) Eval(out, in []*ir.Tensor) error {
	_, length, inner := ir.Around(in[0].Shape, o.Axis)
	storeAffine(out[0], normalize(in[0].Floats(), length*inner, o.Eps, false), ir.Optional(in, 1), nil)
	return nil
}

func inferNorm(in []*ir.Value, most, axis int) ([]ir.Type, error) {
	in, err := uniformOperands(in, 1, most)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	if x.Unranked {
		return one(x), nil
	}
	for _, parameter := range in[1:] {
		err = errors.Join(err, broadcastsTo("the gain or bias", parameter, x.Shape))
	}
	return one(x), errors.Join(err, hasAxis(x, axis))
}

// normalize scales each run of x to unit mean square, in place, after centring it if asked.
func normalize(x []float64, run int, eps float32, centre bool) []float64 {
	for row := range slices.Chunk(x, max(run, 1)) {
		if centre {
			mean := 0.0
			for _, v := range row {
				mean += v
			}
			mean /= float64(run)
			for i := range row {
				row[i] -= mean
			}
		}
		deviation := math.Sqrt(dot(row, row)/float64(run) + float64(eps))
		for i := range row {
			row[i] /= deviation
		}
	}
	return x
}

// storeAffine stores y*gain + bias. Both are optional, and broadcast to out.
func storeAffine(out *ir.Tensor, y []float64, gain, bias *ir.Tensor) {
	if gain != nil {
		combine(Mul, realArithmetic(Mul), y, stretch(gain, out.Shape).Floats())
	}
	if bias != nil {
		combine(Add, realArithmetic(Add), y, stretch(bias, out.Shape).Floats())
	}
	out.SetFloats(y)
}

// GroupNorm (x, [gain], [bias]) normalizes x[N, C, ...] over each group of channels, then
// applies a gain and a bias for each channel. Groups of 0 means a group for each channel:
// instance normalization.
type GroupNorm struct {
	Groups int
	Eps    float32
}

// Name implements ir.Op.
func (GroupNorm) Name() string { return "group_norm" }

// Infer implements ir.Op.
func (o GroupNorm) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := uniformOperands(in, 1, 3)
	if err != nil {
		return nil, err
	}
	if channels := in[0].Dim(1); o.Groups < 0 || (o.Groups > 0 && channels.Known() && channels.Size%o.Groups != 0) {
		return nil, fmt.Errorf("%v channels do not make %d groups", channels, o.Groups)
	}
	return inferPerChannel(in)
}

func inferPerChannel(in []*ir.Value) ([]ir.Type, error) {
	x := in[0].Type
	err := hasAxis(x, 1)
	for _, parameter := range in[1:] {
		if err == nil {
			err = hasShape("a parameter", parameter, x.Dim(1))
		}
	}
	return one(x), err
}

// Eval implements ir.Op.
func (o GroupNorm) Eval(out, in []*ir.Tensor) error {
	_, channels, area := ir.Around(in[0].Shape, 1)
	run := area
	if o.Groups > 0 {
		run *= channels / o.Groups
	}
	y := normalize(in[0].Floats(), run, o.Eps, true)
	gain, bias := floatsOr(ir.Optional(in, 1), channels, 1), floatsOr(ir.Optional(in, 2), channels, 0)
	for i := range y {
		c := i / area % channels
		y[i] = y[i]*gain[c] + bias[c]
	}
	out[0].SetFloats(y)
	return nil
}

// BatchNorm (x, gain, bias, mean, variance) normalizes each channel of x[N, C, ...] by the
// given statistics.
type BatchNorm struct{ Eps float32 }

// Name implements ir.Op.
func (BatchNorm) Name() string { return "batch_norm" }

// Infer implements ir.Op.
func (BatchNorm) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 5, 5); err != nil {
		return nil, err
	}
	return inferPerChannel(in)
}

// Affine returns the factor and the offset for each channel, given the last four operands.
func (o BatchNorm) Affine(parameters []*ir.Tensor) (factor, offset []float64) {
	factor, offset = parameters[0].Floats(), parameters[1].Floats()
	mean := parameters[2].Floats()
	for c, variance := range parameters[3].Floats() {
		factor[c] /= math.Sqrt(variance + float64(o.Eps))
		offset[c] -= float64(mean[c] * factor[c])
	}
	return factor, offset
}

// Eval implements ir.Op.
func (o BatchNorm) Eval(out, in []*ir.Tensor) error {
	_, channels, area := ir.Around(in[0].Shape, 1)
	factor, offset := o.Affine(in[1:])
	y := in[0].Floats()
	for i := range y {
		c := i / area % channels
		y[i] = y[i]*factor[c] + offset[c]
	}
	out[0].SetFloats(y)
	return nil
}
