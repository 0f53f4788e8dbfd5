package op

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkOther, 0, Range{}, Random{})
	register(WorkOther, Quantizable, Cumulate{})
}

// Range (start, limit, step) counts from start to just short of limit.
type Range struct{}

// Name implements ir.Op.
func (Range) Name() string { return "range" }

// Infer implements ir.Op.
func (Range) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := uniformOperands(in, 3, 3); err != nil {
		return nil, err
	}
	start, startKnown := in[0].Float()
	limit, limitKnown := in[1].Float()
	step, stepKnown := in[2].Float()
	if !startKnown || !limitKnown || !stepKnown {
		return one(ir.TypeOf(in[0].DType, -1)), scalars(in...)
	}
	extent := limit - start
	if in[0].DType == ir.F32 {
		extent = float64(float32(extent))
	}
	count := max(math.Ceil(extent/step), 0)
	if in[0].DType == ir.I64 && step != 0 {
		count = wholeSteps(in)
	}
	if step == 0 || !(count <= ir.MaxTensorBytes) {
		return nil, fmt.Errorf("cannot count from %v to %v in steps of %v", start, limit, step)
	}
	return one(ir.TypeOf(in[0].DType, int(count))), nil
}

// wholeSteps counts the terms between known integers, which may be too large for a float64.
func wholeSteps(in []*ir.Value) float64 {
	known := func(i int) int {
		numbers, _ := in[i].Ints()
		return numbers[0]
	}
	start, limit, step := known(0), known(1), known(2)
	if step < 0 {
		start, limit, step = limit, start, -step
	}
	if limit <= start {
		return 0
	}
	return float64((uint64(limit)-uint64(start)-1)/uint64(step) + 1)
}

// Eval implements ir.Op.
func (Range) Eval(out, in []*ir.Tensor) error {
	if out[0].DType.IsFloat() {
		out[0].SetFloats(progression(in[0].Floats()[0], in[2].Floats()[0], out[0].Len()))
	} else {
		out[0].SetInts(progression(in[0].Ints()[0], in[2].Ints()[0], out[0].Len()))
	}
	return nil
}

func progression[T float64 | int64](start, step T, count int) []T {
	terms := make([]T, count)
	for i := range terms {
		terms[i] = start + T(T(i)*step) //nolint:unconvert // forbids a fused multiply-add
	}
	return terms
}

// Cumulate (x, axis) gives running sums along an axis, or running products. Exclusive leaves
// each element out of its own total, and Reverse runs from the end.
type Cumulate struct{ Product, Exclusive, Reverse bool }

// Name implements ir.Op.
func (Cumulate) Name() string { return "cumulate" }

// Infer implements ir.Op.
func (Cumulate) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	err := errors.Join(integers(in[1]), scalars(in[1]))
	if axis, known := in[1].Ints(); known && err == nil {
		err = hasAxis(in[0].Type, axis[0])
	}
	return one(in[0].Type), err
}

// Eval implements ir.Op.
func (o Cumulate) Eval(out, in []*ir.Tensor) error {
	if x, axis := in[0], ir.IntsOf(in[1])[0]; x.DType.IsFloat() {
		out[0].SetFloats(cumulate(o, x.Floats(), x.Shape, axis))
	} else {
		out[0].SetInts(cumulate(o, x.Ints(), x.Shape, axis))
	}
	return nil
}

func cumulate[T float64 | int64](o Cumulate, x []T, shape []int, axis int) []T {
	_, length, step := ir.Around(shape, axis)
	f, identity := arithmetic[T](Add), T(0)
	if o.Product {
		f, identity = arithmetic[T](Mul), 1
	}
	first := 0
	if o.Reverse {
		first, step = (length-1)*step, -step
	}
	for _, start := range lines(shape, axis) {
		total := identity
		for i := range length {
			element, before := &x[start+first+i*step], total
			total = f(total, *element)
			if *element = total; o.Exclusive {
				*element = before
			}
		}
	}
	return x
}

// Random (shape) draws F32 numbers: uniform in [0, 1), or standard Normal. If Seeded, every
// run draws the same ones.
type Random struct {
	Normal, Seeded bool
	Seed           float32
}

// Name implements ir.Op.
func (Random) Name() string { return "random" }

// Opaque implements ir.Opaque.
func (Random) Opaque() {}

// Infer implements ir.Op.
func (Random) Infer(in []*ir.Value) ([]ir.Type, error) {
	return Expand{}.Infer(append([]*ir.Value{{Type: ir.TypeOf(ir.F32)}}, in...))
}

// Eval implements ir.Op.
func (o Random) Eval(out, _ []*ir.Tensor) error {
	seed := rand.Uint64()
	if o.Seeded {
		seed = uint64(math.Float32bits(o.Seed))
	}
	source, y := rand.New(rand.NewPCG(seed, 0)), ir.View[float32](out[0])
	for i := range y {
		if o.Normal {
			y[i] = float32(source.NormFloat64())
		} else {
			y[i] = source.Float32()
		}
	}
	return nil
}
