package op

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/seam/seam/ir"
)

// Binary applies one function to each pair of elements, with NumPy's broadcasting. Both
// operands have one type, except that Pow's exponent may have any.
type Binary string

// The binary functions. The comparisons give Bool.
const (
	Add          Binary = "add"
	Sub          Binary = "sub"
	Mul          Binary = "mul"
	Div          Binary = "div" // integers round towards zero
	Pow          Binary = "pow"
	Mod          Binary = "mod"  // the result has the divisor's sign
	FMod         Binary = "fmod" // the result has the dividend's sign
	Max          Binary = "max"
	Min          Binary = "min"
	PRelu        Binary = "prelu"
	Equal        Binary = "equal"
	Less         Binary = "less"
	LessEqual    Binary = "less_equal"
	Greater      Binary = "greater"
	GreaterEqual Binary = "greater_equal"
	And          Binary = "and"
	Or           Binary = "or"
	Xor          Binary = "xor"
	BitAnd       Binary = "bit_and"
	BitOr        Binary = "bit_or"
	BitXor       Binary = "bit_xor"
	ShiftLeft    Binary = "shift_left"
	ShiftRight   Binary = "shift_right"
)

const linear = Quantizable | PiecewiseLinear

// operators describes each Binary as functions does each Unary.
var operators = map[Binary]struct {
	onnx   string
	work   Work
	traits Trait
}{
	Add:          {"Add", WorkArithmetic, linear | Commutative},
	Sub:          {"Sub", WorkArithmetic, linear},
	Mul:          {"Mul", WorkArithmetic, linear | Commutative},
	Div:          {"Div", WorkArithmetic, Quantizable},
	Pow:          {"Pow", WorkFunction, Quantizable},
	Mod:          {"Mod", WorkArithmetic, 0},
	FMod:         {"", WorkArithmetic, 0},
	Max:          {"Max", WorkArithmetic, linear | Commutative},
	Min:          {"Min", WorkArithmetic, linear | Commutative},
	PRelu:        {"PRelu", WorkArithmetic, linear},
	Equal:        {"Equal", WorkArithmetic, Compares | Commutative},
	Less:         {"Less", WorkArithmetic, Compares | Quantizable},
	LessEqual:    {"LessOrEqual", WorkArithmetic, Compares | Quantizable},
	Greater:      {"Greater", WorkArithmetic, Compares | Quantizable},
	GreaterEqual: {"GreaterOrEqual", WorkArithmetic, Compares | Quantizable},
	And:          {"And", WorkArithmetic, Commutative},
	Or:           {"Or", WorkArithmetic, Commutative},
	Xor:          {"Xor", WorkArithmetic, Commutative},
	BitAnd:       {"BitwiseAnd", WorkArithmetic, Commutative},
	BitOr:        {"BitwiseOr", WorkArithmetic, Commutative},
	BitXor:       {"BitwiseXor", WorkArithmetic, Commutative},
	ShiftLeft:    {"", WorkArithmetic, 0},
	ShiftRight:   {"", WorkArithmetic, 0},
}

func init() {
	for o := range operators {
		addPrototype(o)
	}
	register(WorkArithmetic, Elementwise|Copies|linear, Where{})
}

// ONNX names the ONNX op that is o when it has no attributes, or is empty if there is none.
func (o Binary) ONNX() string { return operators[o].onnx }

// Name implements ir.Op.
func (o Binary) Name() string { return string(o) }

// Infer implements ir.Op.
func (o Binary) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 2, 2); err != nil {
		return nil, err
	}
	if err := sameDType(in...); err != nil && o != Pow {
		return nil, err
	}
	d := in[0].DType
	switch {
	case Has(o, Compares):
		d = ir.Bool
	case d.IsFloat() && realArithmetic(o) == nil:
		return nil, fmt.Errorf("is not defined on %v", d)
	}
	return broadcastType(d, in)
}

func broadcastType(d ir.DType, in []*ir.Value) (_ []ir.Type, err error) {
	t := ir.Type{DType: d}
	for _, v := range in {
		if v.Unranked {
			return one(t.WithoutShape()), nil
		}
		if t.Shape, err = ir.Broadcast(t.Shape, v.Shape); err != nil {
			return nil, err
		}
	}
	return one(t), nil
}

// Eval implements ir.Op.
func (o Binary) Eval(out, in []*ir.Tensor) error {
	a, b := stretch(in[0], out[0].Shape), stretch(in[1], out[0].Shape)
	switch {
	case a.DType.IsFloat() || b.DType.IsFloat():
		out[0].SetFloats(combine(o, realArithmetic(o), a.Floats(), b.Floats()))
		return nil
	case a.DType == ir.U64:
		return evalIntegers[uint64](o, out[0], a, b)
	}
	return evalIntegers[int64](o, out[0], a, b)
}

func evalIntegers[T int64 | uint64](o Binary, out, a, b *ir.Tensor) error {
	x, y := ir.View[T](ir.FromSlice(a.Ints())), ir.View[T](ir.FromSlice(b.Ints()))
	for _, divisor := range y {
		if divisor == 0 && (o == Div || o == Mod || o == FMod) {
			return errors.New("integer division by zero")
		}
	}
	out.SetInts(ir.View[int64](ir.FromSlice(combine(o, integerArithmetic[T](o), x, y))))
	return nil
}

// combine overwrites a with the results of o, which is f unless o is a comparison.
func combine[T int64 | uint64 | float64](o Binary, f func(a, b T) T, a, b []T) []T {
	if holds := comparison[T](o); holds != nil {
		f = func(a, b T) T { return T(truth(holds(a, b))) }
	}
	for i := range a {
		a[i] = f(a[i], b[i])
	}
	return a
}

func comparison[T cmp.Ordered](o Binary) func(a, b T) bool {
	switch o {
	case Equal:
		return func(a, b T) bool { return a == b }
	case Less:
		return func(a, b T) bool { return a < b }
	case LessEqual:
		return func(a, b T) bool { return a <= b }
	case Greater:
		return func(a, b T) bool { return a > b }
	case GreaterEqual:
		return func(a, b T) bool { return a >= b }
	}
	return nil
}

func arithmetic[T int64 | uint64 | float64](o Binary) func(a, b T) T {
	switch o {
	case Add:
		return func(a, b T) T { return a + b }
	case Sub:
		return func(a, b T) T { return a - b }
	case Mul:
		return func(a, b T) T { return a * b }
	case Div:
		return func(a, b T) T { return a / b }
	case Max:
		return func(a, b T) T { return max(a, b) }
	case Min:
		return func(a, b T) T { return min(a, b) }
	case PRelu:
		return func(a, slope T) T { return max(a, 0) + slope*min(a, 0) }
	}
	return nil
}

// towardsDivisor turns a remainder with the dividend's sign into one with the divisor's.
func towardsDivisor[T int64 | uint64 | float64](remainder, divisor T) T {
	if remainder != 0 && (remainder < 0) != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}

func realArithmetic(o Binary) func(a, b float64) float64 {
	switch o {
	case Pow:
		return math.Pow
	case FMod:
		return math.Mod
	case Mod:
		return func(a, b float64) float64 { return towardsDivisor(math.Mod(a, b), b) }
	}
	return arithmetic[float64](o)
}

func integerArithmetic[T int64 | uint64](o Binary) func(a, b T) T {
	switch o {
	case Pow:
		return integerPower[T]
	case FMod:
		return func(a, b T) T { return a % b }
	case Mod:
		return func(a, b T) T { return towardsDivisor(a%b, b) }
	case And, BitAnd:
		return func(a, b T) T { return a & b }
	case Or, BitOr:
		return func(a, b T) T { return a | b }
	case Xor, BitXor:
		return func(a, b T) T { return a ^ b }
	case ShiftLeft:
		return func(a, b T) T { return a << uint64(b) }
	case ShiftRight:
		return func(a, b T) T { return a >> uint64(b) }
	}
	return arithmetic[T](o)
}

func integerPower[T int64 | uint64](base, exponent T) T {
	if exponent < 0 {
		if base*base != 1 {
			return 0
		}
		exponent &= 1
	}
	result := T(1)
	for ; exponent > 0; exponent >>= 1 {
		if exponent&1 != 0 {
			result *= base
		}
		base *= base
	}
	return result
}

// Where (condition, a, b) takes each element from a where the condition holds, else from b.
type Where struct{}

// Name implements ir.Op.
func (Where) Name() string { return "where" }

func (Where) sources(n *ir.Node) []*ir.Value { return n.In[1:] }

// Infer implements ir.Op.
func (Where) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 3, 3); err != nil {
		return nil, err
	}
	if in[0].DType != ir.Bool {
		return nil, fmt.Errorf("the condition is %v, want bool", in[0].DType)
	}
	if err := sameDType(in[1:]...); err != nil {
		return nil, err
	}
	return broadcastType(in[1].DType, in)
}

// Eval implements ir.Op.
func (Where) Eval(out, in []*ir.Tensor) error {
	y, size := out[0], out[0].DType.Size()
	copy(y.Data, stretch(in[2], y.Shape).Data)
	chosen := stretch(in[1], y.Shape)
	for i, holds := range stretch(in[0], y.Shape).Data {
		if holds != 0 {
			copy(y.Data[i*size:][:size], chosen.Data[i*size:])
		}
	}
	return nil
}
