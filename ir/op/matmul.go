package op

import (
	"errors"
	"fmt"

	"github.com/seam/seam/ir"
)

func init() { register(WorkProduct, Quantizable|PiecewiseLinear, MatMul{}, Linear{}) }

// MatMul is NumPy's matmul: leading axes broadcast, and an operand may be a vector.
type MatMul struct{}

// Name implements ir.Op.
func (MatMul) Name() string { return "matmul" }

// Infer implements ir.Op.
func (MatMul) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := uniformOperands(in, 2, 2); err != nil {
		return nil, err
	}
	a, b := in[0], in[1]
	if a.Unranked || b.Unranked {
		return one(a.WithoutShape()), nil
	}
	if a.Rank() == 0 || b.Rank() == 0 {
		return nil, errors.New("an operand is a scalar")
	}
	if a.Dim(-1).Conflicts(b.Dim(max(b.Rank()-2, 0))) {
		return nil, fmt.Errorf("cannot multiply %v by %v", a.Shape, b.Shape)
	}
	shape, err := ir.Broadcast(batchOf(a.Shape), batchOf(b.Shape))
	if a.Rank() > 1 {
		shape = append(shape, a.Dim(-2))
	}
	if b.Rank() > 1 {
		shape = append(shape, b.Dim(-1))
	}
	return one(a.WithShape(shape)), err
}

func batchOf[S ~[]E, E int | ir.Dim](shape S) S { return shape[:max(len(shape)-2, 0)] }

// MACs implements ir.Product.
func (MatMul) MACs(n *ir.Node) int64 { return macsPerResult(n, n.In[0].Dim(-1)) }

// macsPerResult counts the multiply-adds of a node that sums over dims for each result.
func macsPerResult(n *ir.Node, dims ...ir.Dim) int64 {
	sizes, _ := ir.Shape(dims).Bounds()
	return int64(n.Out[0].Elements()) * int64(ir.Count(sizes))
}

// Eval implements ir.Op.
func (MatMul) Eval(out, in []*ir.Tensor) error {
	if a, b := in[0], in[1]; a.DType.IsFloat() {
		out[0].SetFloats(multiply(a.Floats(), b.Floats(), a.Shape, b.Shape, out[0].Shape))
	} else {
		out[0].SetInts(multiply(a.Ints(), b.Ints(), a.Shape, b.Shape, out[0].Shape))
	}
	return nil
}

func multiply[T float64 | int64](a, b []T, aShape, bShape, shape []int) []T {
	rows, depth, columns := 1, aShape[len(aShape)-1], 1
	if len(aShape) > 1 {
		rows = aShape[len(aShape)-2]
	}
	if len(bShape) > 1 {
		columns = bShape[len(bShape)-1]
	}
	batch := shape[:max(len(batchOf(aShape)), len(batchOf(bShape)))]
	aStrides, bStrides := broadcastStrides(batchOf(aShape), batch), broadcastStrides(batchOf(bShape), batch)
	y := make([]T, ir.Count(shape))
	for i, at := range coordinates(batch) {
		left, right := a[offset(at, aStrides)*rows*depth:], b[offset(at, bStrides)*depth*columns:]
		for r := range rows {
			sums := y[(i*rows+r)*columns:][:columns]
			for k, x := range left[r*depth:][:depth] {
				for c, w := range right[k*columns:][:columns] {
					sums[c] += T(x * w) //nolint:unconvert // forbids a fused multiply-add
				}
			}
		}
	}
	return y
}

// Linear (x, weight, [bias]) is Act(x times the transpose of weight, plus bias), for
// floats x[..., K], weight[N, K] and bias[N].
type Linear struct{ Act Unary }

// Name implements ir.Op.
func (Linear) Name() string { return "linear" }

// Infer implements ir.Op.
func (o Linear) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := uniformOperands(in, 2, 3)
	if err != nil {
		return nil, err
	}
	x, weight := in[0], in[1]
	if x.Rank() == 0 || !x.DType.IsFloat() || x.DType == ir.F64 {
		return nil, fmt.Errorf("the operand is %v, want rows of floats of 32 bits at most", x.Type)
	}
	return one(withDim(x.Type, -1, weight.Dim(0))), errors.Join(
		hasShape("the weight", weight, ir.Unknown, x.Dim(-1)),
		hasShape("the bias", in[2], weight.Dim(0)),
		o.Act.checkActivation())
}

// MACs implements ir.Product.
func (Linear) MACs(n *ir.Node) int64 { return macsPerResult(n, n.In[1].Dim(1)) }

// ReadsRows implements ir.RowReader.
func (Linear) ReadsRows(operand int) bool { return operand == 1 }

// Eval implements ir.Op.
func (o Linear) Eval(out, in []*ir.Tensor) error {
	readWeights, err := in[1].Rows()
	if err != nil {
		return err
	}
	width, depth := in[1].Shape[0], in[1].Shape[1]
	x, bias := in[0].Floats(), floatsOr(ir.Optional(in, 2), width, 0)
	y, weights := make([]float64, out[0].Len()), make([]float32, depth)
	for column := range min(width, len(y)) {
		readWeights(column, weights)
		for row := range len(y) / width {
			y[row*width+column] = dot(weights, x[row*depth:]) + bias[column]
		}
	}
	o.Act.store(out[0], y)
	return nil
}
