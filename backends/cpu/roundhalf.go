package cpu

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

// htpHalfLimit is where the HTP's fp16 saturates: it spends the exponent of the infinities
// on one more binade of numbers.
const htpHalfLimit = 131008

// constantLimit is where its constants do.
const constantLimit = 65536

// RoundHalf rounds F32 elements to the HTP's fp16. The engine puts one after each node of an
// HTP region that it computes on the host; it is never part of an artifact.
type RoundHalf struct {
	// Watch, if set, notices the numbers that fp16 cannot hold.
	Watch *Watch
}

// Watch looks out for the overflow of one value, and for NaN.
type Watch struct {
	Value *ir.Value
	// MaySaturate lets numbers pass that are too low.
	MaySaturate bool
	// Tripped gets the first watch to see something. Many share it.
	Tripped *atomic.Pointer[Watch]
}

// look costs one pass over numbers that are in the cache, unless they are large.
func (w *Watch) look(k *vec.Kernels, x []float32) {
	const limit = ir.MaxHalf
	energy := k.SumSquares(x, 0)
	if energy < limit*limit {
		return
	}
	if math.IsNaN(energy) || k.Max(x) > limit || (!w.MaySaturate && k.Min(x) < -limit) {
		w.Tripped.CompareAndSwap(nil, w)
	}
}

func (r RoundHalf) function() function {
	return function{Activation: vec.Activation{Function: vec.RoundHalf}, watch: r.Watch}
}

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

// HalfConstant returns a plain F32 constant as the HTP holds it: rounded to fp16, and saturated.
func (b *Backend) HalfConstant(c *ir.Constant) *ir.Constant {
	return ir.Derive(c.Type, func(in []*ir.Tensor) (*ir.Tensor, error) {
		k, out := vec.For(b.level), ir.NewTensor(ir.F32, in[0].Shape...)
		if y := floatsOf(out); len(y) > 0 {
			k.Apply(vec.Activation{Function: vec.Clip, Alpha: -constantLimit, Beta: constantLimit}, y, floatsOf(in[0]))
			k.Apply(vec.Activation{Function: vec.RoundHalf}, y, y)
		}
		return out, nil
	}, c)
}
