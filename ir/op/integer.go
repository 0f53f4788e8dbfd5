package op

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkOther, 0, DynamicQuantize{})
	register(WorkProduct, 0, MatMulInteger{}, ConvInteger{}, DynamicLinear{}, DynamicConv{})
	register(WorkMove, Converts, BitCast{})
}

// DynamicQuantize maps the range of its F32 operand, with zero, onto U8. It gives the codes,
// then their scale and their zero point as scalars.
type DynamicQuantize struct{}

// Name implements ir.Op.
func (DynamicQuantize) Name() string { return "dynamic_quantize" }

// Infer implements ir.Op.
func (DynamicQuantize) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	return []ir.Type{in[0].WithDType(ir.U8), ir.TypeOf(ir.F32), ir.TypeOf(ir.U8)}, singlePrecision(in[0])
}

func singlePrecision(v *ir.Value) error {
	if v.DType != ir.F32 {
		return fmt.Errorf("the operand is %v, want f32", v.DType)
	}
	return nil
}

// Encoding returns the scale and the zero point for numbers from lo to hi.
func (DynamicQuantize) Encoding(lo, hi float32) (scale float32, zero uint8) {
	lo, hi = min(lo, 0), max(hi, 0)
	if scale = (hi - lo) / math.MaxUint8; !(scale > 0) {
		return 1, 0
	}
	return scale, uint8(min(math.RoundToEven(float64(-lo/scale)), math.MaxUint8))
}

// Eval implements ir.Op.
func (o DynamicQuantize) Eval(out, in []*ir.Tensor) error {
	codes, err := o.quantize(in[0])
	if err != nil {
		return err
	}
	copy(out[0].Data, codes.Data)
	scale, zero, _ := codes.Quant.Scalar()
	ir.View[float32](out[1])[0], out[2].Data[0] = scale, uint8(zero)
	return nil
}

func (o DynamicQuantize) quantize(x *ir.Tensor) (*ir.Tensor, error) {
	var lo, hi float32
	for _, v := range ir.View[float32](x) {
		lo, hi = min(lo, v), max(hi, v)
	}
	scale, zero := o.Encoding(lo, hi)
	return ir.Quantize(x, ir.U8, ir.PerTensor(scale, int32(zero)))
}

// DynamicLinear is Linear with x first rounded to 8 bits as by DynamicQuantize. Its weight
// is a quantized constant of 8 bits, with one scale or one for each row.
type DynamicLinear struct{ Linear }

// Name implements ir.Op.
func (DynamicLinear) Name() string { return "dynamic_linear" }

// Infer implements ir.Op.
func (o DynamicLinear) Infer(in []*ir.Value) ([]ir.Type, error) { return inferRounded(o.Linear, in) }

// Eval implements ir.Op.
func (o DynamicLinear) Eval(out, in []*ir.Tensor) error { return evalRounded(o.Linear, out, in) }

// DynamicConv is to Conv what DynamicLinear is to Linear.
type DynamicConv struct{ Conv }

// Name implements ir.Op.
func (DynamicConv) Name() string { return "dynamic_conv" }

// Infer implements ir.Op.
func (o DynamicConv) Infer(in []*ir.Value) ([]ir.Type, error) { return inferRounded(o.Conv, in) }

// Eval implements ir.Op.
func (o DynamicConv) Eval(out, in []*ir.Tensor) error { return evalRounded(o.Conv, out, in) }

func inferRounded(op ir.Op, in []*ir.Value) ([]ir.Type, error) {
	types, err := op.Infer(in)
	if err != nil {
		return nil, err
	}
	return types, singlePrecision(in[0])
}

func evalRounded(op ir.Op, out, in []*ir.Tensor) error {
	codes, err := DynamicQuantize{}.quantize(in[0])
	if err != nil {
		return err
	}
	in = slices.Clone(in)
	if in[0], err = codes.Plain(); err != nil {
		return err
	}
	return op.Eval(out, in)
}

// MatMulInteger (a, b, [aZero], [bZero]) is the I32 MatMul of two tensors of 8-bit integers,
// each less its zero points, which broadcast to it.
type MatMulInteger struct{ MatMul }

// Name implements ir.Op.
func (MatMulInteger) Name() string { return "matmul_integer" }

// Infer implements ir.Op.
func (o MatMulInteger) Infer(in []*ir.Value) ([]ir.Type, error) { return inferCentred(o.MatMul, in) }

// Eval implements ir.Op.
func (o MatMulInteger) Eval(out, in []*ir.Tensor) error { return o.MatMul.Eval(out, centred(in)) }

// ConvInteger (x, weight, [xZero], [weightZero]) is to Conv what MatMulInteger is to MatMul.
// Padding counts as the zero point.
type ConvInteger struct{ Conv }

// Name implements ir.Op.
func (ConvInteger) Name() string { return "conv_integer" }

// Infer implements ir.Op.
func (o ConvInteger) Infer(in []*ir.Value) ([]ir.Type, error) { return inferCentred(o.Conv, in) }

// Eval implements ir.Op.
func (o ConvInteger) Eval(out, in []*ir.Tensor) error { return o.Conv.Eval(out, centred(in)) }

func inferCentred(op ir.Op, in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 2, 4)
	if err != nil {
		return nil, err
	}
	wide := make([]*ir.Value, 2)
	for i, v := range in[:2] {
		if v.DType != ir.U8 && v.DType != ir.I8 {
			return nil, fmt.Errorf("operand %d is %v, want integers of 8 bits", i, v.DType)
		}
		if !v.Unranked {
			err = errors.Join(err, broadcastsTo("a zero point", in[i+2], v.Shape))
		}
		wide[i] = &ir.Value{Type: v.WithDType(ir.I32)}
	}
	if err != nil {
		return nil, err
	}
	return op.Infer(wide)
}

// centred returns the first two operands as I32, each less its zero points.
func centred(in []*ir.Tensor) []*ir.Tensor {
	wide := make([]*ir.Tensor, 2)
	for i, t := range in[:2] {
		whole := t.Ints()
		if zero := ir.Optional(in, i+2); zero != nil {
			combine(Sub, arithmetic[int64](Sub), whole, stretch(zero, t.Shape).Ints())
		}
		wide[i] = ir.NewTensor(ir.I32, t.Shape...)
		wide[i].SetInts(whole)
	}
	return wide
}

// BitCast reads each element's bits as type To, which has the same width of a byte or more.
type BitCast struct{ To ir.DType }

// Name implements ir.Op.
func (BitCast) Name() string { return "bit_cast" }

// Infer implements ir.Op.
func (o BitCast) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	if from := in[0].DType; from.Bits() != o.To.Bits() || from.Bits() < 8 {
		return nil, fmt.Errorf("cannot read %v as %v", from, o.To)
	}
	return one(in[0].WithDType(o.To)), nil
}

// Eval implements ir.Op.
func (o BitCast) Eval(out, in []*ir.Tensor) error {
	copy(out[0].Data, in[0].Data)
	for i := 0; o.To == ir.Bool && i < len(out[0].Data); i++ {
		out[0].Data[i] = min(out[0].Data[i], 1)
	}
	return nil
}
