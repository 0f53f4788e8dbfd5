package op

import (
	"cmp"
	"fmt"

	"github.com/seam/seam/ir"
)

// Unary applies one function to each element. It is comparable. As the fused activation of
// another op, its zero value means none.
type Unary struct {
	Fn          string `json:"-"`
	Alpha, Beta float32
}

var functions = map[string]function{}

func define(name string, f function) Unary {
	f.work, f.traits = cmp.Or(f.work, WorkFunction), f.traits|Elementwise
	functions[name] = f
	addPrototype(Unary{Fn: name})
	return Unary{Fn: name}
}

// Function returns u as a function of one real number, or nil if it is not one. The zero
// Unary gives the identity.
func (u Unary) Function() func(float64) float64 {
	switch f := functions[u.Fn]; {
	case u.Fn == "":
		return func(x float64) float64 { return x }
	case f.shaped != nil:
		shaped, alpha, beta := f.shaped, float64(u.Alpha), float64(u.Beta)
		return func(x float64) float64 { return shaped(x, alpha, beta) }
	case u.Alpha == 0 && u.Beta == 0:
		return f.real
	}
	return nil
}

// Formula returns the way to build u from other ops, or nil if it has none.
func (u Unary) Formula() Formula { return functions[u.Fn].formula }

// ONNX names the ONNX op that is u and has no attributes, or is empty if there is none.
func (u Unary) ONNX() string { return functions[u.Fn].onnx }

// Varies returns the inputs outside which u is constant, to within a 16-bit step. An end may be infinite.
func (u Unary) Varies() (low, high float32) {
	if u.Fn == FnClip {
		return u.Alpha, u.Beta
	}
	bounds := cmp.Or(functions[u.Fn].varies, [2]float32{-infinity, infinity})
	return bounds[0], bounds[1]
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
	if f := functions[u.Fn].integer; f != nil && d.IsInteger() && (d != ir.U64 || u == BitNot) {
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

func init() { register(WorkFunction, Quantizable, GLU{}) }

// Name implements ir.Op.
func (GLU) Name() string { return "glu" }

func (GLU) along() (axis int, onward bool) { return -1, false }

// Infer implements ir.Op.
func (o GLU) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	width := in[0].Dim(-1)
	if !width.Known() || width.Size%2 != 0 {
		return nil, fmt.Errorf("the last axis of %v does not split in two", in[0].Type)
	}
	return one(withDim(in[0].Type, -1, ir.Fixed(width.Size/2))), o.Act.checkActivation()
}

// Eval implements ir.Op.
func (o GLU) Eval(out, in []*ir.Tensor) error {
	_, half, _ := ir.Around(out[0].Shape, -1)
	x, y, act := in[0].Floats(), make([]float64, out[0].Len()), o.Act.Function()
	for i := range y {
		gate := i/half*2*half + i%half
		y[i] = act(x[gate]) * x[gate+half]
	}
	out[0].SetFloats(y)
	return nil
}
