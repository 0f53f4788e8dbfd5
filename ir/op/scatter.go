package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkMove, Indexes|Copies|KeepsEncoding|PiecewiseLinear, GatherElements{})
	register(WorkMove, Indexes|Copies|PiecewiseLinear, GatherND{})
	register(WorkMove, Indexes|Quantizable|PiecewiseLinear, ScatterElements{})
	register(WorkMove, Indexes|PiecewiseLinear, ScatterND{})
}

// GatherElements (x, indices) has the indices' shape. Each element is x's at the same
// coordinates, but with the index in place of the one on Axis.
type GatherElements struct{ Axis int }

// Name implements ir.Op.
func (GatherElements) Name() string { return "gather_elements" }

// Infer implements ir.Op.
func (o GatherElements) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	return one(in[1].WithDType(in[0].DType)), indexesElements(in[0], in[1], o.Axis)
}

// Eval implements ir.Op.
func (o GatherElements) Eval(out, in []*ir.Tensor) error {
	places, err := elementPlaces(in[0].Shape, in[1], o.Axis)
	gatherRuns(out[0], in[0], places, 1)
	return err
}

func indexesElements(x, indices *ir.Value, axis int) error {
	if err := errors.Join(integers(indices), hasAxis(x.Type, axis)); err != nil || x.Unranked || indices.Unranked {
		return err
	}
	fits := x.Rank() == indices.Rank()
	for i, d := range x.Shape {
		fits = fits && (i == (axis+x.Rank())%x.Rank() || !d.Known() || indices.Dim(i).Size <= d.Size)
	}
	if !fits {
		return fmt.Errorf("indices of shape %v do not fit %v", indices.Shape, x.Shape)
	}
	return nil
}

// position resolves an index that may count from the end.
func position(index, length int) (int, error) {
	if index < -length || index >= length {
		return 0, fmt.Errorf("index %d is outside an axis of length %d", index, length)
	}
	return (index + length) % length, nil
}

// elementPlaces returns the flat index, in a tensor of the given shape, that each index names.
func elementPlaces(shape []int, indices *ir.Tensor, axis int) ([]int, error) {
	axis = (axis + len(shape)) % len(shape)
	places, strides := ir.IntsOf(indices), ir.Strides(shape)
	for i, at := range coordinates(indices.Shape) {
		index, err := position(places[i], shape[axis])
		if err != nil {
			return nil, err
		}
		places[i] = offset(at, strides) + (index-at[axis])*strides[axis]
	}
	return places, nil
}

// gatherRuns fills out with the runs of x that start at the given flat indices.
func gatherRuns(out, x *ir.Tensor, places []int, run int) {
	size := x.DType.Size()
	for i, place := range places {
		copy(out.Data[i*run*size:][:run*size], x.Data[place*size:])
	}
}

// GatherND (x, indices) takes the slice of x that each row of indices names. The first
// BatchDims axes of both operands run together.
type GatherND struct{ BatchDims int }

// Name implements ir.Op.
func (GatherND) Name() string { return "gather_nd" }

// Infer implements ir.Op.
func (o GatherND) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	slicesType, err := o.resultType(in[0], in[1])
	return one(slicesType), err
}

func (o GatherND) resultType(x, indices *ir.Value) (ir.Type, error) {
	depth := indices.Dim(-1)
	if x.Unranked || indices.Unranked || (indices.Rank() > 0 && !depth.Known()) {
		return x.WithoutShape(), integers(indices)
	}
	if o.BatchDims < 0 || o.BatchDims >= indices.Rank() || depth.Size > x.Rank()-o.BatchDims ||
		!x.WithShape(x.Shape[:o.BatchDims]).Agrees(x.WithShape(indices.Shape[:o.BatchDims])) {
		return x.Type, fmt.Errorf("indices of shape %v do not fit %v", indices.Shape, x.Shape)
	}
	return x.WithShape(slices.Concat(indices.Shape[:indices.Rank()-1], x.Shape[o.BatchDims+depth.Size:])), integers(indices)
}

// places returns the flat index at which each slice starts, and the slices' length.
func (o GatherND) places(shape []int, indices *ir.Tensor) (places []int, run int, err error) {
	rows, depth, _ := ir.Around(indices.Shape, -1)
	coordinates, inner := ir.IntsOf(indices), shape[o.BatchDims:]
	run, places = ir.Count(inner[depth:]), make([]int, rows)
	for row := range places {
		place := row / (rows / ir.Count(shape[:o.BatchDims]))
		for axis, index := range coordinates[row*depth:][:depth] {
			if index, err = position(index, inner[axis]); err != nil {
				return nil, 0, err
			}
			place = place*inner[axis] + index
		}
		places[row] = place * run
	}
	return places, run, nil
}

// Eval implements ir.Op.
func (o GatherND) Eval(out, in []*ir.Tensor) error {
	places, run, err := o.places(in[0].Shape, in[1])
	gatherRuns(out[0], in[0], places, run)
	return err
}

// ScatterElements (x, indices, updates) is x with the updates written where GatherElements
// would read them. If Combine is set (to Add, Mul, Max or Min), it merges old and new.
type ScatterElements struct {
	Axis    int
	Combine Binary
}

// Name implements ir.Op.
func (ScatterElements) Name() string { return "scatter_elements" }

// Infer implements ir.Op.
func (o ScatterElements) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 3, 3); err != nil {
		return nil, err
	}
	return one(in[0].Type), errors.Join(
		indexesElements(in[0], in[1], o.Axis),
		checkUpdates(in[2], in[1].WithDType(in[0].DType), o.Combine))
}

// Eval implements ir.Op.
func (o ScatterElements) Eval(out, in []*ir.Tensor) error {
	places, err := elementPlaces(in[0].Shape, in[1], o.Axis)
	scatterRuns(out[0], in[0], in[2], places, 1, o.Combine)
	return err
}

// ScatterND (x, indices, updates) is x with the updates written where GatherND would read
// them. Combine is as in ScatterElements.
type ScatterND struct{ Combine Binary }

// Name implements ir.Op.
func (ScatterND) Name() string { return "scatter_nd" }

// Infer implements ir.Op.
func (o ScatterND) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 3, 3); err != nil {
		return nil, err
	}
	want, err := GatherND{}.resultType(in[0], in[1])
	if err != nil {
		return nil, err
	}
	return one(in[0].Type), checkUpdates(in[2], want, o.Combine)
}

// Eval implements ir.Op.
func (o ScatterND) Eval(out, in []*ir.Tensor) error {
	places, run, err := GatherND{}.places(in[0].Shape, in[1])
	scatterRuns(out[0], in[0], in[2], places, run, o.Combine)
	return err
}

func checkUpdates(updates *ir.Value, want ir.Type, combine Binary) error {
	if !updates.Agrees(want) {
		return fmt.Errorf("the updates are %v, want %v", updates.Type, want)
	}
	if combine != "" && arithmetic[float64](combine) == nil {
		return fmt.Errorf("%q cannot combine updates", combine)
	}
	return nil
}

func scatterRuns(out, x, updates *ir.Tensor, places []int, run int, combine Binary) {
	switch size := x.DType.Size(); {
	case combine == "":
		copy(out.Data, x.Data)
		for i, place := range places {
			copy(out.Data[place*size:][:run*size], updates.Data[i*run*size:])
		}
	case x.DType.IsFloat():
		out.SetFloats(combineRuns(combine, x.Floats(), updates.Floats(), places, run))
	case x.DType == ir.U64:
		copy(out.Data, x.Data)
		combineRuns(combine, ir.View[uint64](out), ir.View[uint64](updates), places, run)
	default:
		out.SetInts(combineRuns(combine, x.Ints(), updates.Ints(), places, run))
	}
}

func combineRuns[T float64 | int64 | uint64](o Binary, x, updates []T, places []int, run int) []T {
	f := arithmetic[T](o)
	for i, place := range places {
		combine(o, f, x[place:][:run], updates[i*run:])
	}
	return x
}
