package op

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() {
	register(WorkOther, 0, Route{})
	register(WorkProduct, Quantizable, RoutedLinear{})
}

// Route (scores) picks for each row of scores[rows, experts] the Top experts, best first and
// the lower index first among equals. Its results are their indices, I32 [rows, Top], and
// their shares: the softmax over all experts, or with Normalize over the chosen ones.
type Route struct {
	Top       int
	Normalize bool
}

// Name implements ir.Op.
func (Route) Name() string { return "route" }

// Infer implements ir.Op.
func (o Route) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	scores := in[0]
	if scores.Rank() != 2 || !scores.DType.IsFloat() || o.Top < 1 || o.Top > scores.Dim(1).Size {
		return nil, fmt.Errorf("cannot choose %d experts by the scores %v", o.Top, scores.Type)
	}
	shares := withDim(scores.Type, -1, ir.Fixed(o.Top))
	return []ir.Type{shares.WithDType(ir.I32), shares}, nil
}

// Eval implements ir.Op.
func (o Route) Eval(out, in []*ir.Tensor) error {
	experts, shares := ir.View[int32](out[0])[:0], make([]float64, 0, out[1].Len())
	order := make([]int, in[0].Shape[1])
	for scores := range slices.Chunk(in[0].Floats(), len(order)) {
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		if !o.Normalize {
			softmax(scores, false)
		}
		for _, expert := range order[:o.Top] {
			experts, shares = append(experts, int32(expert)), append(shares, scores[expert])
		}
		if o.Normalize {
			softmax(shares[len(shares)-o.Top:], false)
		}
	}
	out[1].SetFloats(shares)
	return nil
}

// RoutedLinear (x, weight, experts) is a Linear whose weight is chosen for each row.
// weight[Experts*N, K] stacks one matrix for each expert, experts is I32 [rows, top], and the
// result is [rows, top, N]. x is [rows, top, K], or [rows, K] if a row's experts share it.
type RoutedLinear struct{ Experts int }

// Name implements ir.Op.
func (RoutedLinear) Name() string { return "routed_linear" }

// Infer implements ir.Op.
func (o RoutedLinear) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 3, 3); err != nil {
		return nil, err
	}
	x, weight, experts := in[0], in[1], in[2]
	if !weight.Static() || weight.Rank() != 2 || weight.Elements() == 0 || o.Experts < 1 || weight.Dim(0).Size%o.Experts != 0 {
		return nil, fmt.Errorf("the weight %v does not stack %d experts", weight.Type, o.Experts)
	}
	if !x.DType.IsFloat() || experts.DType != ir.I32 {
		return nil, fmt.Errorf("the operands are %v and %v, want floats and i32", x.DType, experts.DType)
	}
	rows, top := experts.Dim(0), experts.Dim(1)
	operand := ir.Shape{rows, top, weight.Dim(1)}
	if x.Rank() == 2 {
		operand = ir.Shape{rows, weight.Dim(1)}
	}
	return one(x.WithShape(ir.Shape{rows, top, ir.Fixed(weight.Dim(0).Size / o.Experts)})), errors.Join(
		sameDType(x, weight),
		hasShape("the list of experts", experts, rows, top),
		hasShape("the operand", x, operand...))
}

// MACs implements ir.Product. Only the chosen experts count.
func (RoutedLinear) MACs(n *ir.Node) int64 { return macsPerResult(n, n.In[1].Dim(1)) }

// ReadsRows implements ir.RowReader.
func (RoutedLinear) ReadsRows(operand int) bool { return operand == 1 }

// Eval implements ir.Op.
func (o RoutedLinear) Eval(out, in []*ir.Tensor) error {
	readWeights, err := in[1].Rows()
	if err != nil {
		return err
	}
	top, width, depth := out[0].Shape[1], out[0].Shape[2], in[1].Shape[1]
	x, y, weights := in[0].Floats(), make([]float64, out[0].Len()), make([]float32, depth)
	for choice, expert := range ir.IntsOf(in[2]) {
		if expert < 0 || expert >= o.Experts {
			return fmt.Errorf("there is no expert %d among %d", expert, o.Experts)
		}
		row := choice
		if len(in[0].Shape) == 2 {
			row /= top
		}
		for column := range width {
			readWeights(expert*width+column, weights)
			y[choice*width+column] = dot(weights, x[row*depth:])
		}
	}
	out[0].SetFloats(y)
	return nil
}
