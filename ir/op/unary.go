package op

import (
	"fmt"
	"math"

	"github.com/seam/seam/ir"
)

// Unary applies one function to each element. It is comparable. As the fused activation of
// another op, its zero value means none.
type Unary struct {
	Fn          string `json:"-"`
	Alpha, Beta float32
}

// The functions without parameters.
var (
	Abs        = Unary{Fn: "abs"}
	Neg        = Unary{Fn: "neg"}
	Sign       = Unary{Fn: "sign"}
	Ceil       = Unary{Fn: "ceil"}
	Floor      = Unary{Fn: "floor"}
	Round      = Unary{Fn: "round"} // half to even
	Sqrt       = Unary{Fn: "sqrt"}
	Reciprocal = Unary{Fn: "reciprocal"}
	Exp        = Unary{Fn: "exp"}
	Log        = Unary{Fn: "log"}
	Sin        = Unary{Fn: "sin"}
	Cos        = Unary{Fn: "cos"}
	Tan        = Unary{Fn: "tan"}
	Asin       = Unary{Fn: "asin"}
	Acos       = Unary{Fn: "acos"}
	Atan       = Unary{Fn: "atan"}
	Sinh       = Unary{Fn: "sinh"}
	Cosh       = Unary{Fn: "cosh"}
	Tanh       = Unary{Fn: "tanh"}
	Asinh      = Unary{Fn: "asinh"}
	Acosh      = Unary{Fn: "acosh"}
	Atanh      = Unary{Fn: "atanh"}
	Erf        = Unary{Fn: "erf"}
	Sigmoid    = Unary{Fn: "sigmoid"}
	Relu       = Unary{Fn: "relu"}
	HardSwish  = Unary{Fn: "hard_swish"}
	Softplus   = Unary{Fn: "softplus"}
	Gelu       = Unary{Fn: "gelu"}
	GeluTanh   = Unary{Fn: "gelu_tanh"}
	SiLU       = Unary{Fn: "silu"}
	Not        = Unary{Fn: "not"}
	BitNot     = Unary{Fn: "bit_not"}
	IsNaN      = Unary{Fn: "is_nan"}
)

// The Fn of the functions with parameters.
const (
	FnLeakyRelu   = "leaky_relu"
	FnElu         = "elu"
	FnClip        = "clip"
	FnHardSigmoid = "hard_sigmoid"
)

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

var realFunctions = map[Unary]func(float64) float64{
	Abs: math.Abs, Sign: sign[float64], Ceil: math.Ceil, Floor: math.Floor, Round: math.RoundToEven,
	Sqrt: math.Sqrt, Exp: math.Exp, Log: math.Log, Erf: math.Erf, Sigmoid: sigmoid,
	Sin: math.Sin, Cos: math.Cos, Tan: math.Tan, Asin: math.Asin, Acos: math.Acos, Atan: math.Atan,
	Sinh: math.Sinh, Cosh: math.Cosh, Tanh: math.Tanh, Asinh: math.Asinh, Acosh: math.Acosh, Atanh: math.Atanh,

	Neg:        func(x float64) float64 { return -x },
	Reciprocal: func(x float64) float64 { return 1 / x },
	Relu:       func(x float64) float64 { return max(x, 0) },
	HardSwish:  func(x float64) float64 { return x * min(max(x/6+0.5, 0), 1) },
	Softplus:   func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
	Gelu:       func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
	GeluTanh:   func(x float64) float64 { return x * sigmoid(2*math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)) },
	SiLU:       func(x float64) float64 { return x * sigmoid(x) },
	Not:        func(x float64) float64 { return truth(x == 0) },
	IsNaN:      func(x float64) float64 { return truth(math.IsNaN(x)) },
}

// integerFunctions are exact on signed integers too large for a float64.
var integerFunctions = map[Unary]func(int64) int64{
	Abs:    func(x int64) int64 { return max(x, -x) },
	Neg:    func(x int64) int64 { return -x },
	Relu:   func(x int64) int64 { return max(x, 0) },
	Sign:   sign[int64],
	BitNot: func(x int64) int64 { return ^x },
}

func init() {
	register(BitNot, LeakyRelu(0), Elu(0), Clip(0, 0), HardSigmoid(0, 0))
	for u := range realFunctions {
		register(u)
	}
}

// Function returns u as a function of one real number, or nil if it is not one. The zero
// Unary gives the identity.
func (u Unary) Function() func(float64) float64 {
	alpha, beta := float64(u.Alpha), float64(u.Beta)
	switch u.Fn {
	case "":
		return func(x float64) float64 { return x }
	case FnLeakyRelu:
		return func(x float64) float64 { return max(x, 0) + alpha*min(x, 0) }
	case FnElu:
		return func(x float64) float64 { return max(x, 0) + alpha*math.Expm1(min(x, 0)) }
	case FnClip:
		return func(x float64) float64 { return min(max(x, alpha), beta) }
	case FnHardSigmoid:
		return func(x float64) float64 { return min(max(alpha*x+beta, 0), 1) }
	}
	return realFunctions[u]
}

// Name implements ir.Op.
func (u Unary) Name() string { return u.Fn }

// Infer implements ir.Op.
func (u Unary) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	switch u {
	case IsNaN, Not:
		return one(in[0].WithDType(ir.Bool)), nil
	case BitNot:
		return one(in[0].Type), integers(in[0])
	}
	return one(in[0].Type), u.checkActivation()
}

func (u Unary) checkActivation() error {
	if u.Function() == nil {
		return fmt.Errorf("%+v is no function of real numbers", u)
	}
	return nil
}

// Eval implements ir.Op.
func (u Unary) Eval(out, in []*ir.Tensor) error {
	d := in[0].DType
	if d.IsUnsigned() && (u == Abs || u == Relu) {
		return copyBytes(out, in)
	}
	if f := integerFunctions[u]; f != nil && d.IsInteger() && (d != ir.U64 || u == BitNot) {
		whole := in[0].Ints()
		for i, x := range whole {
			whole[i] = f(x)
		}
		out[0].SetInts(whole)
		return nil
	}
	u.store(out[0], in[0].Floats())
	return nil
}

// store applies u to numbers, in place, and stores them in out.
func (u Unary) store(out *ir.Tensor, numbers []float64) {
	f := u.Function()
	for i, x := range numbers {
		numbers[i] = f(x)
	}
	out.SetFloats(numbers)
}

// GLU splits the last axis into a gate and a value half, and gives Act(gate) * value.
type GLU struct{ Act Unary }

func init() { register(GLU{}) }

// Name implements ir.Op.
func (GLU) Name() string { return "glu" }

// Infer implements ir.Op.
func (o GLU) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	width := in[0].Dim(-1)
	if !width.Known() || width.Size%2 != 0 {
		return nil, fmt.Errorf("the last axis of %v does not split in two", in[0].Type)
	}
	return one(withLastDim(in[0].Type, ir.Fixed(width.Size/2))), o.Act.checkActivation()
}

// Eval implements ir.Op.
func (o GLU) Eval(out, in []*ir.Tensor) error {
	_, half, _ := around(out[0].Shape, -1)
	x, y, act := in[0].Floats(), make([]float64, out[0].Len()), o.Act.Function()
	for i := range y {
		gate := i/half*2*half + i%half
		y[i] = act(x[gate]) * x[gate+half]
	}
	out[0].SetFloats(y)
	return nil
}
