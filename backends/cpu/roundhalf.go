package cpu

import (
	"errors"
	"math"

	"github.com/seam/seam/ir"
)

// htpHalfLimit is where the HTP's fp16 saturates: it spends the exponent of the infinities
// on one more binade of numbers.
const htpHalfLimit = 131008

// RoundHalf rounds F32 elements to the HTP's fp16. The engine puts one after each node of an
// HTP region that it computes on the host; it is never part of an artifact.
type RoundHalf struct{}

// Name implements ir.Op.
func (RoundHalf) Name() string { return "round_half" }

// Infer implements ir.Op.
func (RoundHalf) Infer(in []*ir.Value) ([]ir.Type, error) {
	if len(in) != 1 || in[0].DType != ir.F32 {
		return nil, errors.New("want one operand of f32")
	}
	return []ir.Type{in[0].Type}, nil
}

// Eval implements ir.Op.
func (RoundHalf) Eval(out, in []*ir.Tensor) error {
	y := in[0].Floats()
	for i, x := range y {
		x = min(max(x, -htpHalfLimit), htpHalfLimit)
		_, exponent := math.Frexp(x)
		step := math.Ldexp(1, max(exponent-11, -24))
		y[i] = math.RoundToEven(x/step) * step
	}
	out[0].SetFloats(y)
	return nil
}
