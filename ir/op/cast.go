package op

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkArithmetic, Elementwise|Converts, Cast{})
	register(WorkArithmetic, Elementwise|PiecewiseLinear, Convert{})
	register(WorkMove, Converts, QuantizeLinear{}, DequantizeLinear{})
}

// Cast changes the element type as ir.Tensor's SetFloats and SetInts do. Saturate clips
// floats to the range of To first.
type Cast struct {
	To       ir.DType
	Saturate bool
}

// Name implements ir.Op.
func (Cast) Name() string { return "cast" }

// Infer implements ir.Op.
func (o Cast) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	return one(in[0].WithDType(o.To)), nil
}

// Eval implements ir.Op.
func (o Cast) Eval(out, in []*ir.Tensor) error {
	if !in[0].DType.IsFloat() && !o.To.IsFloat() {
		out[0].SetInts(in[0].Ints())
		return nil
	}
	storeFloats(out[0], in[0].Floats(), o.Saturate)
	return nil
}

func storeFloats(out *ir.Tensor, numbers []float64, saturate bool) {
	if saturate {
		lo, hi := out.DType.Range()
		for i, x := range numbers {
			numbers[i] = min(max(x, lo), hi)
		}
	}
	out.SetFloats(numbers)
}

// Convert keeps the real numbers and changes how they are stored: it quantizes,
// dequantizes or requantizes, as the types of its operand and its result say.
type Convert struct{}

// Name implements ir.Op.
func (Convert) Name() string { return "convert" }

// Infer implements ir.Op.
func (Convert) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	return one(in[0].Type), nil
}

// Eval implements ir.Op.
func (Convert) Eval(out, in []*ir.Tensor) error { return copyBytes(out, in) }

// QuantizeLinear (x, scale, [zero]) is ONNX's op of that name, with its parameters as
// operands and a plain result of type To. A scale of one element serves the whole tensor;
// else it runs along Axis, in blocks if Block is set. Integers always saturate.
type QuantizeLinear struct {
	To          ir.DType
	Axis, Block int
	Saturate    bool
}

// Name implements ir.Op.
func (QuantizeLinear) Name() string { return "quantize_linear" }

// Infer implements ir.Op.
func (o QuantizeLinear) Infer(in []*ir.Value) ([]ir.Type, error) {
	return inferScaled(in, o.To, o.Axis, o.Block)
}

// Eval implements ir.Op.
func (o QuantizeLinear) Eval(out, in []*ir.Tensor) error {
	x, at := in[0].Floats(), scalesOf(in, o.Axis, o.Block)
	for i := range x {
		scale, _ := at(i)
		x[i] /= scale
	}
	// The division is in the scale's precision, which decides ties.
	if precision := in[1].DType; precision.IsFloat() && precision.Bits() >= 16 {
		x = ir.FromFloats(precision, x, len(x)).Floats()
	}
	for i := range x {
		if o.To.IsInteger() {
			x[i] = math.RoundToEven(x[i])
		}
		if _, zero := at(i); zero != 0 {
			x[i] += zero
		}
	}
	storeFloats(out[0], x, o.Saturate || o.To.IsInteger())
	return nil
}

// DequantizeLinear (x, scale, [zero]) is the inverse of QuantizeLinear.
type DequantizeLinear struct {
	To          ir.DType
	Axis, Block int
}

// Name implements ir.Op.
func (DequantizeLinear) Name() string { return "dequantize_linear" }

// Infer implements ir.Op.
func (o DequantizeLinear) Infer(in []*ir.Value) ([]ir.Type, error) {
	return inferScaled(in, o.To, o.Axis, o.Block)
}

// Eval implements ir.Op.
func (o DequantizeLinear) Eval(out, in []*ir.Tensor) error {
	x, at := in[0].Floats(), scalesOf(in, o.Axis, o.Block)
	for i := range x {
		scale, zero := at(i)
		x[i] = (x[i] - zero) * scale
	}
	out[0].SetFloats(x)
	return nil
}

func inferScaled(in []*ir.Value, to ir.DType, axis, block int) ([]ir.Type, error) {
	in, err := operands(in, 2, 3)
	if err != nil {
		return nil, err
	}
	x, scale, zero := in[0], in[1], in[2]
	result := one(x.WithDType(to))
	if zero != nil && zero.Static() && scale.Static() && zero.Elements() != scale.Elements() {
		return nil, fmt.Errorf("the zero point has shape %v, but the scale %v", zero.Shape, scale.Shape)
	}
	if x.Unranked || !scale.Static() || scale.Elements() == 1 {
		return result, nil
	}
	if axis, err = ir.Axis(axis, x.Rank()); err != nil {
		return nil, err
	}
	if block <= 0 {
		return result, hasShape("the scale", scale, x.Shape[axis])
	}
	want := slices.Clone(x.Shape)
	if want[axis].Known() {
		want[axis].Size = (want[axis].Size + block - 1) / block
	}
	return result, hasShape("the scale", scale, want...)
}

// scalesOf returns the function from an index in x to its scale and zero point.
func scalesOf(in []*ir.Tensor, axis, block int) func(i int) (scale, zero float64) {
	scales := in[1].Floats()
	zeros := floatsOr(ir.Optional(in, 2), len(scales), 0)
	index := func(int) int { return 0 }
	if shape := in[0].Shape; len(scales) != 1 {
		index = ir.ScaleIndex(shape, (axis+len(shape))%len(shape), max(block, 0))
	}
	return func(i int) (scale, zero float64) {
		at := index(i)
		return scales[at], zeros[at]
	}
}
