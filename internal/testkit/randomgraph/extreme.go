package randomgraph

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Extreme is a short network whose constants, like its inputs, may be far outside what fp16 holds.
type Extreme struct {
	Graph *ir.Graph
	// Scale is a size for the inputs, from 1e-12 to 1e12.
	Scale float64

	shape func(rng *rand.Rand, row int) float64
}

// The shape of every value between an Extreme's blocks.
const (
	extremeRows  = 8
	extremeWidth = 16
)

// NewExtreme returns the network of a seed. Each node has a source of its own.
func NewExtreme(seed uint64) Extreme {
	e := &extremes{Rand: rand.New(rand.NewPCG(seed, 1))}
	x := e.Input("x", ir.TypeOf(ir.F32, extremeRows, extremeWidth))
	for range 2 + e.IntN(4) {
		if e.IntN(5) < 2 {
			x = e.layer(x)
		} else {
			x = extremeBlocks[e.IntN(len(extremeBlocks))](e, x)
		}
	}
	e.Output("y", x)
	g, err := e.Graph()
	if err != nil {
		panic(err)
	}
	for i, n := range g.Nodes {
		n.Sources = []string{fmt.Sprint(n.Op.Name(), "_", i)}
	}
	return Extreme{g, AnyScale(e.Rand), inputShapes[e.IntN(len(inputShapes))]}
}

// AnyScale draws a size from 1e-12 to 1e12. Half of them are within a hundred times of 1.
func AnyScale(rng *rand.Rand) float64 {
	return math.Pow(10, []float64{2, 12}[rng.IntN(2)]*(2*rng.Float64()-1))
}

// Inputs draws inputs of a size, all of one kind.
func (e Extreme) Inputs(rng *rand.Rand, scale float64) []*ir.Tensor {
	numbers := make([]float64, extremeRows*extremeWidth)
	for i := range numbers {
		numbers[i] = scale * e.shape(rng, i/extremeWidth)
	}
	return []*ir.Tensor{ir.FromFloats(ir.F32, numbers, extremeRows, extremeWidth)}
}

// inputShapes are normal, uniform, heavy-tailed and nearly constant numbers, and rows of zeros or of unlike sizes.
var inputShapes = []func(rng *rand.Rand, row int) float64{
	func(rng *rand.Rand, _ int) float64 { return rng.NormFloat64() },
	func(rng *rand.Rand, _ int) float64 { return rng.NormFloat64() },
	func(rng *rand.Rand, _ int) float64 { return rng.Float64() },
	func(rng *rand.Rand, _ int) float64 { return math.Exp(1.5 * rng.NormFloat64()) },
	func(rng *rand.Rand, _ int) float64 { return 1 + 1e-3*rng.NormFloat64() },
	func(rng *rand.Rand, row int) float64 { return float64(row%2) * rng.NormFloat64() },
	func(rng *rand.Rand, row int) float64 { return math.Pow(10, -float64(row)) * rng.NormFloat64() },
}

type extremes struct {
	ir.Builder
	*rand.Rand
}

// between draws a number whose decimal exponent is uniform.
func (e *extremes) between(low, high float64) float64 {
	return math.Pow(10, low+(high-low)*e.Float64())
}

func number(x float64) *ir.Value { return ir.Const(ir.Scalar(float32(x))) }

func (e *extremes) normal(scale float64, shape ...int) *ir.Value {
	numbers := make([]float64, ir.Count(shape))
	for i := range numbers {
		numbers[i] = scale * e.NormFloat64()
	}
	return ir.Const(ir.FromFloats(ir.F32, numbers, shape...))
}

func (e *extremes) layer(x *ir.Value) *ir.Value {
	scale := 1.0
	if e.IntN(3) == 0 {
		scale = e.between(-9, 7)
	}
	y := e.Emit(op.MatMul{}, x, e.normal(scale/4, extremeWidth, extremeWidth))
	if e.IntN(2) == 0 {
		y = e.Emit(op.Add, y, e.normal([]float64{0.1, scale}[e.IntN(2)], extremeWidth))
	}
	if act := []op.Unary{{}, {}, op.Relu, op.Relu, op.Tanh, op.Gelu, op.Sigmoid}[e.IntN(7)]; act != (op.Unary{}) {
		y = e.Emit(act, y)
	}
	return y
}

func (e *extremes) alongRows(fn op.Reduction, x *ir.Value) *ir.Value {
	return e.Emit(op.Reduce{Fn: fn, KeepDims: true}, x, op.Ints(-1))
}

func (e *extremes) guarded(x *ir.Value) *ir.Value {
	guard := e.between(-20, -2)
	switch e.IntN(3) {
	case 0:
		return e.Emit(op.Add, x, number(guard))
	case 1:
		return e.Emit(op.Max, x, number(guard))
	}
	return e.Emit(op.Clip(float32(guard), math.MaxFloat32), x)
}

func (e *extremes) fill() *ir.Value {
	return number([]float64{-1e4, -1e9, -1e30, -math.MaxFloat32}[e.IntN(4)])
}

func (e *extremes) softplus(x *ir.Value) *ir.Value {
	return e.Emit(op.Log, e.Emit(op.Add, e.Emit(op.Exp, x), number(1)))
}

var extremeBlocks = []func(e *extremes, x *ir.Value) *ir.Value{
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Mul, x, number(e.between(-10, 10))) },
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Div, x, number(e.between(-10, 10))) },
	func(e *extremes, x *ir.Value) *ir.Value {
		centre := e.between(-2, 9)
		return e.Emit(op.Div, e.Emit(op.Sub, x, number(centre)), number(centre*e.between(-3, 0)))
	},
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Log, e.guarded(e.Emit(op.Mul, x, x))) },
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Log, e.guarded(e.Emit(op.Abs, x))) },
	func(e *extremes, x *ir.Value) *ir.Value {
		q := e.Emit(op.Relu, x)
		return e.Emit(op.Div, q, e.guarded(q))
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		return e.Emit(op.Div, x, e.guarded(e.Emit(op.Sqrt, e.alongRows(op.ReduceSum, e.Emit(op.Mul, x, x)))))
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		return e.Emit(op.Mul, x, e.Emit(op.Pow, e.guarded(e.alongRows(op.ReduceSum, e.Emit(op.Pow, x, number(2)))), number(-0.5)))
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		return e.Emit(op.LayerNorm{Axis: -1, Eps: float32(e.between(-12, -4))}, x)
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		return e.Emit(op.RMSNorm{Axis: -1, Eps: float32(e.between(-12, -4))}, x)
	},
	(*extremes).softplus,
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Mul, x, e.Emit(op.Tanh, e.softplus(x))) },
	func(e *extremes, x *ir.Value) *ir.Value {
		return e.Emit(op.Sub, x, e.Emit(op.Log, e.alongRows(op.ReduceSum, e.Emit(op.Exp, x))))
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		return e.Emit(op.Div, x, e.Emit(op.Add, number(1), e.Emit(op.Exp, e.Emit(op.Neg, x))))
	},
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Softmax{Axis: -1}, x) },
	func(e *extremes, x *ir.Value) *ir.Value {
		// The first two rows are hidden throughout.
		hidden := make([]bool, extremeRows*extremeWidth)
		for i := range hidden {
			hidden[i] = i%extremeWidth > i/extremeWidth || i%extremeWidth < 2
		}
		mask := e.Emit(op.Where{}, ir.Const(ir.FromSlice(hidden, extremeRows, extremeWidth)), e.fill(), number(0))
		return e.Emit(op.Softmax{Axis: -1}, e.Emit(op.Add, x, mask))
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		padded := e.Emit(op.Pad{Mode: op.PadConstant}, e.Emit(op.Unsqueeze{}, x, op.Ints(0)), op.Ints(0, 0, 1, 0, 0, 1), e.fill())
		return e.Emit(op.Squeeze{}, e.Emit(op.MaxPool{Kernel: []int{3}}, padded), op.Ints(0))
	},
	func(e *extremes, x *ir.Value) *ir.Value {
		bound := float32(e.between(-9, 9))
		return e.Emit(op.Clip(-bound, bound), x)
	},
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Mul, x, e.layer(x)) },
	func(e *extremes, x *ir.Value) *ir.Value { return e.Emit(op.Add, x, e.layer(x)) },
	func(e *extremes, x *ir.Value) *ir.Value {
		scores := e.Emit(op.MatMul{}, e.layer(x), e.Emit(op.Transpose{}, x))
		return e.Emit(op.MatMul{}, e.Emit(op.Softmax{Axis: -1}, scores), x)
	},
}
