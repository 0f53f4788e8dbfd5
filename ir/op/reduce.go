package op

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkReduction, Quantizable, Reduce{})
	register(WorkSoftmax, Quantizable, Softmax{})
}

// Reduction is a way to combine many elements into one.
type Reduction string

// The reductions. Over no elements, each gives its identity.
const (
	ReduceSum  Reduction = "sum"
	ReduceMean Reduction = "mean"
	ReduceMax  Reduction = "max"
	ReduceMin  Reduction = "min"
	ReduceProd Reduction = "prod"
)

var reductionSteps = map[Reduction]Binary{
	ReduceSum: Add, ReduceMean: Add, ReduceMax: Max, ReduceMin: Min, ReduceProd: Mul,
}

// Reduce (x, [axes]) combines the elements along the given axes: all if the operand is
// absent, and none if it is empty.
type Reduce struct {
	Fn       Reduction
	KeepDims bool
}

// Name implements ir.Op.
func (Reduce) Name() string { return "reduce" }

func (o Reduce) moreTraits() Trait { return when(o.Fn != ReduceProd, Homogeneous|PiecewiseLinear) }

// ReducedAxes marks the axes that a Reduce node reduces, if they are known before the run.
func ReducedAxes(n *ir.Node) ([]bool, bool) {
	axes, known := n.Operand(1).Ints()
	if n.In[0].Unranked || (!known && n.Operand(1) != nil) {
		return nil, false
	}
	set, err := reducedAxes(axes, n.In[0].Rank())
	return set, err == nil
}

func reducedAxes(axes []int, rank int) ([]bool, error) {
	if axes == nil {
		return slices.Repeat([]bool{true}, rank), nil
	}
	return axisSet(axes, rank)
}

// Infer implements ir.Op.
func (o Reduce) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 1, 2)
	if err != nil {
		return nil, err
	}
	if _, ok := reductionSteps[o.Fn]; !ok {
		return nil, fmt.Errorf("unknown reduction %q", o.Fn)
	}
	x := in[0].Type
	axes, known := in[1].Ints()
	switch {
	case in[1] == nil && !o.KeepDims:
		return one(x.WithShape(nil)), nil
	case x.Unranked || (in[1] != nil && !known && !o.KeepDims):
		return one(x.WithoutShape()), axisList(in[1])
	case in[1] != nil && !known:
		return one(ofRank(x, x.Rank())), axisList(in[1])
	}
	reduced, err := reducedAxes(axes, x.Rank())
	var shape ir.Shape
	for axis, gone := range reduced {
		if !gone {
			shape = append(shape, x.Shape[axis])
		} else if o.KeepDims {
			shape = append(shape, ir.Fixed(1))
		}
	}
	return one(x.WithShape(shape)), err
}

// Eval implements ir.Op.
func (o Reduce) Eval(out, in []*ir.Tensor) error {
	x := in[0]
	reduced, err := reducedAxes(ir.IntsOf(ir.Optional(in, 1)), len(x.Shape))
	if err != nil {
		return err
	}
	lo, hi := math.Inf(-1), math.Inf(1)
	if !x.DType.IsFloat() {
		lo, hi = x.DType.Range()
	}
	identity := ir.FromFloats(x.DType, []float64{map[Reduction]float64{ReduceMax: lo, ReduceMin: hi, ReduceProd: 1}[o.Fn]})
	switch {
	case x.DType.IsFloat():
		out[0].SetFloats(reduce(o.Fn, x.Floats(), x.Shape, reduced, identity.Floats()[0]))
	case x.DType == ir.U64:
		start := map[Reduction]uint64{ReduceMin: math.MaxUint64, ReduceProd: 1}[o.Fn]
		copy(ir.View[uint64](out[0]), reduce(o.Fn, ir.View[uint64](x), x.Shape, reduced, start))
	case x.DType == ir.I64 && o.Fn == ReduceMin: // no float64 holds its identity
		out[0].SetInts(reduce(o.Fn, x.Ints(), x.Shape, reduced, math.MaxInt64))
	default:
		out[0].SetInts(reduce(o.Fn, x.Ints(), x.Shape, reduced, identity.Ints()[0]))
	}
	return nil
}

func reduce[T float64 | int64 | uint64](fn Reduction, x []T, shape []int, reduced []bool, identity T) []T {
	kept := slices.Clone(shape)
	for axis, gone := range reduced {
		if gone {
			kept[axis] = 1
		}
	}
	y := slices.Repeat([]T{identity}, ir.Count(kept))
	step, strides := arithmetic[T](reductionSteps[fn]), broadcastStrides(kept, shape)
	for i, at := range coordinates(shape) {
		to := offset(at, strides)
		y[to] = step(y[to], x[i])
	}
	if fn == ReduceMean && len(x) > 0 {
		for i := range y {
			y[i] /= T(len(x) / len(y))
		}
	}
	return y
}

// Softmax normalizes exponentials along Axis, or gives their logarithms if Log is set.
type Softmax struct {
	Axis int
	Log  bool
}

// Name implements ir.Op.
func (Softmax) Name() string { return "softmax" }

func (o Softmax) moreTraits() Trait { return when(!o.Log, NeverGrows) }

func (o Softmax) along() (axis int, onward bool) { return o.Axis, false }

// Infer implements ir.Op.
func (o Softmax) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	return one(in[0].Type), hasAxis(in[0].Type, o.Axis)
}

// hasAxis checks an axis against as much as is known of t's rank.
func hasAxis(t ir.Type, axis int) error {
	if t.Unranked {
		return nil
	}
	_, err := ir.Axis(axis, t.Rank())
	return err
}

// Eval implements ir.Op.
func (o Softmax) Eval(out, in []*ir.Tensor) error {
	outer, length, inner := ir.Around(in[0].Shape, o.Axis)
	x, line := in[0].Floats(), make([]float64, length)
	for i := range outer * inner {
		start := i/inner*length*inner + i%inner
		for j := range line {
			line[j] = x[start+j*inner]
		}
		softmax(line, o.Log)
		for j, y := range line {
			x[start+j*inner] = y
		}
	}
	out[0].SetFloats(x)
	return nil
}

func softmax(x []float64, logarithm bool) {
	peak, sum := math.Inf(-1), 0.0
	for _, v := range x {
		peak = max(peak, v)
	}
	for _, v := range x {
		sum += math.Exp(v - peak)
	}
	for i, v := range x {
		if logarithm {
			x[i] = v - peak - math.Log(sum)
		} else {
			x[i] = math.Exp(v-peak) / sum
		}
	}
}
