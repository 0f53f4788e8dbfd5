package onnx

import (
	"math"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	ops := map[string]func(*node) *ir.Value{
		"Clip": clip, "IsInf": isInf, "Cast": castTo, "PRelu": parametricRelu, "Gelu": gelu, "Shrink": shrink,

		"Sum": variadic(op.Add), "Max": variadic(op.Max), "Min": variadic(op.Min),
		"Mean": func(n *node) *ir.Value { return n.div(variadic(op.Add)(n), number(n.in(0), len(n.operands))) },

		"Where":    direct(op.Where{}),
		"CastLike": func(n *node) *ir.Value { return n.convert(n.in(0), n.in(1).DType) },
		"BitCast":  func(n *node) *ir.Value { return n.emit(op.BitCast{To: n.dtype("to", ir.Invalid)}, n.in(0)) },
		"BitShift": func(n *node) *ir.Value {
			return binary(choice(n, "direction", "", map[string]op.Binary{"LEFT": op.ShiftLeft, "RIGHT": op.ShiftRight}))(n)
		},
		"Mod": func(n *node) *ir.Value {
			if n.only("fmod", 0, 1); n.flag("fmod") {
				return binary(op.FMod)(n)
			}
			return binary(op.Mod)(n)
		},
	}
	// The functions and operators that name their ONNX op, and need no more care than that.
	for _, name := range op.Names() {
		prototype, _ := op.ByName(name)
		if o, ok := prototype.(op.Unary); ok && o.ONNX() != "" && activations[o.ONNX()].apply == nil {
			ops[o.ONNX()] = direct(o)
		} else if o, ok := prototype.(op.Binary); ok && o.ONNX() != "" && ops[o.ONNX()] == nil {
			ops[o.ONNX()] = binary(o)
		}
	}
	define(standard, ops)
}

// direct lowers an op whose inputs are the core op's operands.
func direct(o ir.Op) func(*node) *ir.Value {
	return func(n *node) *ir.Value { return n.forward(o) }
}

// forward gives a core op the node's inputs as they are.
func (n *node) forward(o ir.Op) *ir.Value {
	in := make([]*ir.Value, len(n.operands))
	for i := range in {
		in[i] = n.maybe(i)
	}
	return n.emit(o, in...)
}

func binary(o op.Binary) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		a, b := n.in(0), n.in(1)
		if n.flag("broadcast") && n.has("axis") { // before opset 7, b lines up with a at that axis
			b = n.unsqueeze(b, counting(rankOf(b), rankOf(a)-axisOf(a, n.int("axis", 0)))...)
		} else if n.opset < 7 {
			n.passOver("axis")
		}
		return n.emit(o, a, b)
	}
}

func variadic(o op.Binary) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		y := n.in(0)
		for _, x := range n.from(1) {
			y = n.emit(o, y, x)
		}
		return y
	}
}

// shrink tests the lower side first, which matters where lambd is negative.
func shrink(n *node) *ir.Value {
	x, threshold := n.asReal(n.in(0)), n.float("lambd", 0.5)
	bias := number(x, n.float("bias", 0))
	upper := n.where(n.emit(op.Greater, x, number(x, threshold)), n.sub(x, bias), number(x, 0))
	return n.cast(n.where(n.emit(op.Less, x, number(x, -threshold)), n.add(x, bias), upper), n.in(0).DType)
}

func parametricRelu(n *node) *ir.Value {
	x, slope := n.in(0), n.in(1)
	if n.opset < 7 && slope.Rank() == 1 && x.Rank() > 2 { // one slope a channel
		slope = n.alongAxis(slope, 1, x.Rank())
	}
	return n.emit(op.PRelu, x, slope)
}

func clip(n *node) *ir.Value {
	x, infinity := n.in(0), float32(math.Inf(1))
	bounds := [2]float32{n.float("min", -infinity), n.float("max", infinity)}
	constant := true
	for i := range bounds {
		if v := n.nonEmpty(1 + i); v != nil {
			bound, known := v.Float()
			bounds[i], constant = float32(bound), constant && known && x.DType.IsFloat() && x.DType != ir.F64
		}
	}
	if constant {
		return n.emit(op.Clip(bounds[0], bounds[1]), x)
	}
	for i, o := range []op.Binary{op.Max, op.Min} {
		if v := n.nonEmpty(1 + i); v != nil {
			x = n.emit(o, x, n.scalar(v))
		}
	}
	return x
}

// isInf compares in double precision: most one-byte floats have no infinity, and an accelerator
// would saturate it.
func isInf(n *node) *ir.Value {
	x, infinity := n.cast(n.in(0), ir.F64), math.Inf(1)
	switch positive, negative := n.int("detect_positive", 1) != 0, n.int("detect_negative", 1) != 0; {
	case positive && negative:
		x = n.emit(op.Abs, x)
	case negative:
		infinity = -infinity
	case !positive:
		infinity = math.NaN()
	}
	return n.emit(op.Equal, x, number(x, infinity))
}

func castTo(n *node) *ir.Value {
	n.require("to")
	if n.wire.Attribute("to").Kind == onnxwire.KindString { // the first opset names the type
		return n.convert(n.in(0), supported(choice(n, "to", "", map[string]onnxwire.DataType{
			"FLOAT": onnxwire.Float, "FLOAT16": onnxwire.Float16, "DOUBLE": onnxwire.Double, "BOOL": onnxwire.Bool,
			"INT8": onnxwire.Int8, "INT16": onnxwire.Int16, "INT32": onnxwire.Int32, "INT64": onnxwire.Int64,
			"UINT8": onnxwire.Uint8, "UINT16": onnxwire.Uint16, "UINT32": onnxwire.Uint32, "UINT64": onnxwire.Uint64,
		})))
	}
	return n.convert(n.in(0), n.dtype("to", ir.Invalid))
}

// convert is ONNX's Cast, in which narrow floats saturate unless the node says otherwise.
func (n *node) convert(x *ir.Value, to ir.DType) *ir.Value {
	n.passOver("saturate", "round_mode") // unless the result is a narrow float
	if x.DType == to {
		return x
	}
	if to == ir.F8E8M0 {
		x = n.powerOfTwo(n.cast(x, ir.F64))
	}
	return n.emit(op.Cast{To: to, Saturate: to.IsFloat() && to.Size() == 1 && n.int("saturate", 1) != 0}, x)
}

// powerOfTwo rounds as the node's round_mode says.
func (n *node) powerOfTwo(x *ir.Value) *ir.Value {
	// The slack keeps an exact power from moving by the logarithm's rounding.
	const slack = 1e-12
	shift := choice(n, "round_mode", "up", map[string]float64{"up": 1 - slack, "down": slack, "nearest": slack + math.Log2(4.0/3)})
	exponent := n.div(n.emit(op.Log, n.emit(op.Abs, x)), number(x, math.Ln2))
	return n.emit(op.Pow, number(x, 2), n.emit(op.Floor, n.add(exponent, number(x, shift))))
}
