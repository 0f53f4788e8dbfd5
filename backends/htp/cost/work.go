package cost

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// MatrixTile is the side of the tiles that the HMX multiplies.
const MatrixTile = 32

// Work is what a node asks of the HTP's two compute units.
type Work struct {
	MACs     float64 // on the HMX, with padding
	Elements float64 // on the HVX

	// Matrix and Vector are the terms of those two.
	Matrix, Vector target.Term
}

// WorkOf counts the work of making a part of n's first result that has the
// given shape.
func WorkOf(n *ir.Node, shape []int) Work {
	if op.KeepsBytes(n.Op) || len(n.Out) == 0 {
		return Work{}
	}
	if cast, ok := n.Op.(op.Cast); ok && cast.To.IsFloat() && n.In[0].DType.IsFloat() {
		return Work{} // all floats are fp16 there
	}
	w := Work{Matrix: matrixTerm(n), Vector: vectorTerm(n)}
	results := float64(ir.Count(shape))
	share := results / float64(max(n.Out[0].Elements(), 1))
	macs := share * float64(n.MACs())
	switch o := n.Op.(type) {
	case op.Conv:
		if o.Groups > 1 && n.In[1].Dim(1).Size == 1 {
			w.Vector, w.Elements = Depthwise, macs
			return w
		}
		filters := min(length(shape, 1), n.In[1].Dim(0).Size/max(o.Groups, 1))
		depth := n.In[1].Elements() / max(n.In[1].Dim(0).Size, 1)
		w.MACs = macs * waste(ir.Count(shape)/length(shape, 1)) * waste(filters) * waste(depth)
		w.Elements = activation(o.Act) * results
	case op.Linear:
		w.MACs = macs * waste(ir.Count(shape)/length(shape, -1)) * waste(length(shape, -1)) * waste(n.In[0].Dim(-1).Size)
		w.Elements = activation(o.Act) * results
	case op.MatMul:
		w.MACs = macs * waste(length(shape, -2)) * waste(length(shape, -1)) * waste(n.In[0].Dim(-1).Size)
	case op.Attention:
		keys := n.In[1].Dim(2).Size
		w.MACs = macs * waste(length(shape, -2)) * waste(length(shape, -1)) * waste(keys)
		w.Elements = results / float64(length(shape, -1)) * float64(max(keys, 1))
	case op.StepAttention:
		rows, keys := length(shape, 0), n.In[5].Dim(1).Size
		if n.Out[0].Dim(0).Size == 1 { // the heads that share keys are the rows of one product
			rows = n.In[0].Dim(1).Size / n.In[1].Dim(1).Size
		}
		w.MACs = macs * waste(rows) * waste(o.HeadDim) * waste(keys)
		w.Elements = results / float64(o.HeadDim) * float64(keys)
	case op.Concat:
		// Its operands go straight into their places, unless they must be rescaled.
		if _, past := ir.DefinedBy[op.CacheRead](n.In[0]); !past && n.Out[0].Quant != nil {
			w.Vector, w.Elements = Rescale, results
		}
	default:
		if w.MACs = macs; macs == 0 {
			w.Elements = share * float64(target.ElementsTouched(n))
		}
	}
	return w
}

// length is that of one axis, or 1 if there is no such axis.
func length(shape []int, axis int) int {
	if axis, err := ir.Axis(axis, len(shape)); err == nil {
		return max(shape[axis], 1)
	}
	return 1
}

// waste is the factor by which padding to whole tiles lengthens an axis.
func waste(length int) float64 {
	length = max(length, 1)
	return float64((length+MatrixTile-1)/MatrixTile*MatrixTile) / float64(length)
}

// activation is 0 for a function that the HMX applies as it writes its results.
func activation(f op.Unary) float64 {
	if f == (op.Unary{}) || op.Has(f, op.Clamps) {
		return 0
	}
	return 1
}

// vectorTerms prices the kinds of work that the HVX does not do at the speed of a copy.
var vectorTerms = map[op.Work]target.Term{
	op.WorkArithmetic: Elementwise, op.WorkFunction: Function, op.WorkProduct: Function, op.WorkReduction: Pool, op.WorkNorm: Norm,
}

// longScores is the size of one head's attention scores from which they and their
// softmax no longer fit 8 MiB of VTCM together.
const longScores = 2 << 20

func softmaxOver(queries, keys ir.Dim) target.Term {
	if ir.Count([]int{queries.Size, keys.Size}) >= longScores {
		return LongSoftmax
	}
	return Softmax
}

func vectorTerm(n *ir.Node) target.Term {
	switch n.Op.(type) {
	case op.Convert:
		if n.In[0].Quant != nil && n.Out[0].Quant != nil {
			return Rescale
		}
	case op.Transpose:
		return Transpose
	case op.Softmax:
		return softmaxOver(n.In[0].Dim(-2), n.In[0].Dim(-1))
	case op.Attention:
		return softmaxOver(n.In[0].Dim(2), n.In[1].Dim(2))
	case op.StepAttention:
		return Softmax // its branches are cut to fit
	}
	if term, priced := vectorTerms[op.WorkOf(n.Op)]; priced {
		return term
	}
	return Move
}

func matrixTerm(n *ir.Node) target.Term {
	switch result, weight := n.Out[0], n.Operand(1); {
	case result.DType.IsFloat():
		return MatrixFP16
	case weight != nil && weight.DType.Bits() <= 4:
		return MatrixInt4
	case result.DType.Size() == 1:
		return MatrixInt8
	}
	return MatrixInt16
}
