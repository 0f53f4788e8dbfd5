package op

import (
	"math"

	"github.com/seam/seam/ir"
)

// function is all that Seam knows of one Unary. The importer, the passes and the back ends read it.
type function struct {
	// onnx names the ONNX op without attributes that it is imported from and exported as, if there is one.
	onnx string
	// work is WorkFunction unless it is set.
	work   Work
	traits Trait
	// varies bounds the inputs outside which it is constant, to within a 16-bit step. Zeros mean no bounds.
	varies [2]float32

	// real computes it. A function with parameters has shaped instead.
	real   func(x float64) float64
	shaped func(x, alpha, beta float64) float64
	// integer is exact on signed integers too large for a float64.
	integer func(x int64) int64
	// formula, if set, builds it from other ops, in steps that all stay within fp16's range. A device that
	// has no kernel for the function runs that, and so does a quantized graph unless it is Quantizable.
	formula Formula
}

// Formula builds a function of x from the nodes that emit adds.
type Formula func(emit func(ir.Op, ...*ir.Value) *ir.Value, x *ir.Value) *ir.Value

const (
	activation = Quantizable | Fusable
	rounding   = Monotonic | Rounds
	clamp      = activation | Monotonic | Clamps | PiecewiseLinear
	gated      = Gated | NeverGrows
	signs      = Quantizable | Homogeneous | PiecewiseLinear | NeverGrows
)

var infinity = float32(math.Inf(1))

// The functions without parameters.
var (
	Abs = define("abs", function{onnx: "Abs", work: WorkArithmetic, traits: signs,
		real: math.Abs, integer: func(x int64) int64 { return max(x, -x) }})
	Neg = define("neg", function{onnx: "Neg", work: WorkArithmetic, traits: signs | Monotonic,
		real: func(x float64) float64 { return -x }, integer: func(x int64) int64 { return -x }})
	Sign  = define("sign", function{onnx: "Sign", work: WorkArithmetic, traits: rounding, real: sign[float64], integer: sign[int64]})
	Ceil  = define("ceil", function{onnx: "Ceil", work: WorkArithmetic, traits: rounding, real: math.Ceil})
	Floor = define("floor", function{onnx: "Floor", work: WorkArithmetic, traits: rounding, real: math.Floor})
	Round = define("round", function{onnx: "Round", work: WorkArithmetic, traits: rounding, real: math.RoundToEven})

	Reciprocal = define("reciprocal", function{onnx: "Reciprocal", traits: Quantizable, real: func(x float64) float64 { return 1 / x }})

	Sqrt  = define("sqrt", function{onnx: "Sqrt", traits: Quantizable, real: math.Sqrt})
	Exp   = define("exp", function{onnx: "Exp", traits: Quantizable | Monotonic | Decays, real: math.Exp})
	Log   = define("log", function{onnx: "Log", traits: Quantizable, real: math.Log})
	Sin   = define("sin", function{onnx: "Sin", traits: Quantizable, real: math.Sin})
	Cos   = define("cos", function{onnx: "Cos", traits: Quantizable, real: math.Cos})
	Tan   = define("tan", function{onnx: "Tan", real: math.Tan})
	Asin  = define("asin", function{onnx: "Asin", real: math.Asin})
	Acos  = define("acos", function{onnx: "Acos", real: math.Acos})
	Atan  = define("atan", function{onnx: "Atan", traits: Quantizable | Monotonic, real: math.Atan})
	Sinh  = define("sinh", function{onnx: "Sinh", traits: Monotonic, real: math.Sinh})
	Cosh  = define("cosh", function{onnx: "Cosh", real: math.Cosh})
	Asinh = define("asinh", function{onnx: "Asinh", traits: Monotonic, real: math.Asinh})
	Acosh = define("acosh", function{onnx: "Acosh", real: math.Acosh})
	Atanh = define("atanh", function{onnx: "Atanh", real: math.Atanh})
	Erf   = define("erf", function{onnx: "Erf", traits: Monotonic, real: math.Erf})

	Tanh    = define("tanh", function{onnx: "Tanh", traits: activation | Monotonic | NeverGrows, varies: [2]float32{-6, 6}, real: math.Tanh})
	Sigmoid = define("sigmoid", function{onnx: "Sigmoid", traits: activation | Monotonic | NeverGrows, varies: [2]float32{-12, 12}, real: sigmoid})
	Relu    = define("relu", function{onnx: "Relu", work: WorkArithmetic, traits: clamp | Homogeneous | NeverGrows, varies: [2]float32{0, infinity},
		real: func(x float64) float64 { return max(x, 0) }, integer: func(x int64) int64 { return max(x, 0) }})
	HardSwish = define("hard_swish", function{onnx: "HardSwish", traits: activation | gated, varies: [2]float32{-3, infinity},
		real: func(x float64) float64 { return x * min(max(x/6+0.5, 0), 1) }})
	Softplus = define("softplus", function{onnx: "Softplus", traits: Quantizable | Monotonic | Decays, real: softplus})
	Gelu     = define("gelu", function{traits: activation | gated, varies: [2]float32{-5, infinity},
		real: func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }})
	GeluTanh = define("gelu_tanh", function{traits: activation | gated, varies: [2]float32{-5, infinity},
		real: func(x float64) float64 { return x * sigmoid(2*math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)) }})
	SiLU = define("silu", function{traits: activation | gated | Decays, real: func(x float64) float64 { return x * sigmoid(x) }})
	// With s = sigmoid(x) and t = s * (2 - s), tanh(softplus(x)) is t / (2 - t).
	Mish = define("mish", function{onnx: "Mish", traits: gated,
		real: func(x float64) float64 { return x * math.Tanh(softplus(x)) },
		formula: func(emit func(ir.Op, ...*ir.Value) *ir.Value, x *ir.Value) *ir.Value {
			s, two := emit(Sigmoid, x), ir.Const(ir.FromFloats(x.Plain().DType, []float64{2}))
			t := emit(Mul, s, emit(Sub, two, s))
			return emit(Mul, x, emit(Div, t, emit(Sub, two, t)))
		}})

	Not    = define("not", function{onnx: "Not", work: WorkArithmetic, real: func(x float64) float64 { return truth(x == 0) }})
	IsNaN  = define("is_nan", function{onnx: "IsNaN", work: WorkArithmetic, real: func(x float64) float64 { return truth(math.IsNaN(x)) }})
	BitNot = define("bit_not", function{onnx: "BitwiseNot", work: WorkArithmetic, integer: func(x int64) int64 { return ^x }})
)

// The Fn of the functions with parameters.
const (
	FnLeakyRelu   = "leaky_relu"
	FnElu         = "elu"
	FnClip        = "clip"
	FnHardSigmoid = "hard_sigmoid"
)

func init() {
	define(FnLeakyRelu, function{work: WorkArithmetic, traits: activation | Homogeneous | PiecewiseLinear,
		shaped: func(x, alpha, _ float64) float64 { return max(x, 0) + alpha*min(x, 0) }})
	define(FnElu, function{traits: Quantizable | Decays,
		shaped: func(x, alpha, _ float64) float64 { return max(x, 0) + alpha*math.Expm1(min(x, 0)) }})
	define(FnClip, function{work: WorkArithmetic, traits: clamp,
		shaped: func(x, low, high float64) float64 { return min(max(x, low), high) }})
	define(FnHardSigmoid, function{traits: activation | Monotonic,
		shaped: func(x, alpha, beta float64) float64 { return min(max(alpha*x+beta, 0), 1) }})
}

// LeakyRelu multiplies negative numbers by alpha.
func LeakyRelu(alpha float32) Unary { return Unary{Fn: FnLeakyRelu, Alpha: alpha} }

// Elu maps a negative x to alpha * (exp(x) - 1).
func Elu(alpha float32) Unary { return Unary{Fn: FnElu, Alpha: alpha} }

// Clip is min(max(x, lo), hi). A bound may be infinite.
func Clip(lo, hi float32) Unary { return Unary{Fn: FnClip, Alpha: lo, Beta: hi} }

// HardSigmoid is alpha*x + beta, clipped to [0, 1].
func HardSigmoid(alpha, beta float32) Unary {
	return Unary{Fn: FnHardSigmoid, Alpha: alpha, Beta: beta}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func sign[T int64 | float64](x T) T {
	switch {
	case x > 0:
		return 1
	case x < 0:
		return -1
	}
	return x
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
