package op

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkSearch, Quantizable, ArgMax{})
	register(WorkSearch, 0, TopK{}, Unique{}, NonZero{})
}

// lines yields, for each line of shape along axis, its number and its first flat index. The
// elements of a line lie Around's inner apart.
func lines(shape []int, axis int) iter.Seq2[int, int] {
	outer, length, inner := ir.Around(shape, axis)
	return func(yield func(int, int) bool) {
		for line := range min(outer*inner, ir.Count(shape)) {
			if !yield(line, line/inner*length*inner+line%inner) {
				return
			}
		}
	}
}

// ordering returns the comparison of t's elements by their flat indices. NaN is greatest.
func ordering(t *ir.Tensor) func(i, j int) int {
	if t.DType.IsFloat() {
		x := t.Floats()
		return func(i, j int) int { return cmp.Compare(-x[j], -x[i]) }
	}
	x := t.Ints()
	if t.DType == ir.U64 {
		return func(i, j int) int { return cmp.Compare(uint64(x[i]), uint64(x[j])) }
	}
	return func(i, j int) int { return cmp.Compare(x[i], x[j]) }
}

// withDim returns t with another dimension on an axis that hasAxis has checked.
func withDim(t ir.Type, axis int, d ir.Dim) ir.Type {
	if t.Unranked {
		return t
	}
	shape := slices.Clone(t.Shape)
	shape[(axis+len(shape))%len(shape)] = d
	return t.WithShape(shape)
}

func setIndices(out *ir.Tensor, indices []int) { copy(out.Data, ir.FromInts(indices...).Data) }

// ArgMax gives the I64 position of the greatest element along Axis, or with Min of the
// least. Among equals it takes the first, or the Last.
type ArgMax struct {
	Axis                int
	Min, Last, KeepDims bool
}

// Name implements ir.Op.
func (ArgMax) Name() string { return "arg_max" }

// Infer implements ir.Op.
func (o ArgMax) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	if in[0].Dim(o.Axis).Size == 0 {
		return nil, fmt.Errorf("axis %d of %v is empty", o.Axis, in[0].Shape)
	}
	positions := &ir.Value{Type: in[0].WithDType(ir.I64)}
	return Reduce{Fn: ReduceMax, KeepDims: o.KeepDims}.Infer([]*ir.Value{positions, Ints(o.Axis)})
}

// Eval implements ir.Op.
func (o ArgMax) Eval(out, in []*ir.Tensor) error {
	_, length, inner := ir.Around(in[0].Shape, o.Axis)
	compare, best := ordering(in[0]), ir.View[int64](out[0])
	for line, start := range lines(in[0].Shape, o.Axis) {
		for i := range length {
			c := compare(start+i*inner, start+int(best[line])*inner)
			if (c == 0 && o.Last) || (c != 0 && c < 0 == o.Min) {
				best[line] = int64(i)
			}
		}
	}
	return nil
}

// TopK (x, k) gives the k greatest elements along Axis, or the Smallest, in order, and
// their I64 positions. Equal elements keep their order.
type TopK struct {
	Axis     int
	Smallest bool
}

// Name implements ir.Op.
func (TopK) Name() string { return "top_k" }

// Infer implements ir.Op.
func (o TopK) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	x, count := in[0].Type, ir.Unknown
	if err := errors.Join(hasAxis(x, o.Axis), integers(in[1]), scalars(in[1])); err != nil {
		return nil, err
	}
	if k, known := in[1].Ints(); known {
		if length := x.Dim(o.Axis); k[0] < 0 || (length.Known() && k[0] > length.Size) {
			return nil, fmt.Errorf("cannot take %d elements from axis %d of %v", k[0], o.Axis, x.Shape)
		}
		count = ir.Fixed(k[0])
	}
	values := withDim(x, o.Axis, count)
	return []ir.Type{values, values.WithDType(ir.I64)}, nil
}

// scalars checks that the values that are present have one element each.
func scalars(values ...*ir.Value) error {
	for _, v := range values {
		if v != nil && v.Static() && v.Elements() != 1 {
			return fmt.Errorf("%s has shape %v, want one element", v.Label(), v.Shape)
		}
	}
	return nil
}

// Eval implements ir.Op.
func (o TopK) Eval(out, in []*ir.Tensor) error {
	_, length, inner := ir.Around(in[0].Shape, o.Axis)
	_, k, _ := ir.Around(out[0].Shape, o.Axis)
	compare, order, places := ordering(in[0]), make([]int, length), make([]int, out[0].Len())
	positions := ir.View[int64](out[1])
	for line, start := range lines(in[0].Shape, o.Axis) {
		for i := range order {
			order[i] = start + i*inner
		}
		slices.SortFunc(order, func(i, j int) int {
			if o.Smallest {
				return cmp.Or(compare(i, j), i-j)
			}
			return cmp.Or(compare(j, i), i-j)
		})
		for rank, place := range order[:k] {
			to := (line/inner*k+rank)*inner + line%inner
			places[to], positions[to] = place, int64((place-start)/inner)
		}
	}
	gatherRuns(out[0], in[0], places, 1)
	return nil
}

// Unique finds the distinct slices of its operand along the first axis, in ascending order
// if Sorted and else as they first appear. It gives three I64 vectors: where each first
// appears, which of them each slice is, and how often each appears.
type Unique struct{ Sorted bool }

// Name implements ir.Op.
func (Unique) Name() string { return "unique" }

// Infer implements ir.Op.
func (Unique) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	distinct := ir.TypeOf(ir.I64, -1)
	return []ir.Type{distinct, distinct.WithShape(ir.Shape{in[0].Dim(0)}), distinct}, hasAxis(in[0].Type, 0)
}

// Eval implements ir.Op.
func (o Unique) Eval(out, in []*ir.Tensor) error {
	_, count, width := ir.Around(in[0].Shape, 0)
	elements := ordering(in[0])
	compare := func(a, b int) (c int) {
		for i := 0; c == 0 && i < width; i++ {
			c = elements(a*width+i, b*width+i)
		}
		return c
	}
	order := make([]int, count)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, compare)
	var groups [][]int
	for i, slice := range order {
		if i == 0 || compare(order[i-1], slice) != 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], slice)
	}
	if !o.Sorted {
		sort.SliceStable(groups, func(i, j int) bool { return groups[i][0] < groups[j][0] })
	}
	firsts, counts := make([]int, len(groups)), make([]int, len(groups))
	for g, members := range groups {
		firsts[g], counts[g] = members[0], len(members)
		for _, slice := range members {
			ir.View[int64](out[1])[slice] = int64(g)
		}
	}
	*out[0], *out[2] = *ir.FromInts(firsts...), *ir.FromInts(counts...)
	return nil
}

// NonZero gives the coordinates of the elements that are not zero, as I64 [rank, count]. A
// scalar counts as a vector.
type NonZero struct{}

// Name implements ir.Op.
func (NonZero) Name() string { return "non_zero" }

// Infer implements ir.Op.
func (NonZero) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	return one(ir.TypeOf(ir.I64, cmp.Or(in[0].Rank(), 1), -1)), nil
}

// Eval implements ir.Op.
func (NonZero) Eval(out, in []*ir.Tensor) error {
	shape, x := in[0].Shape, in[0].Floats()
	if len(shape) == 0 {
		shape = []int{1}
	}
	rows := make([][]int, len(shape))
	for i, at := range coordinates(shape) {
		for axis := 0; x[i] != 0 && axis < len(at); axis++ {
			rows[axis] = append(rows[axis], at[axis])
		}
	}
	*out[0] = *ir.NewTensor(ir.I64, len(rows), len(rows[0]))
	setIndices(out[0], slices.Concat(rows...))
	return nil
}
