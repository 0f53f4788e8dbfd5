package legalize

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

func casts(b *decompose.Builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.Cast)
	if !is {
		return nil
	}
	x, from := n.In[0], n.In[0].Plain().DType
	switch {
	case o.To == ir.Bool && from != ir.Bool:
		return b.Emit(op.Not, b.With(op.Equal, x, 0))
	case (o.To == ir.I64 || o.To == ir.U8) && (from.IsFloat() || from == ir.Bool):
		return b.Cast(b.Cast(x, ir.I32), o.To)
	case o.To == ir.U32 && from == ir.F16:
		return b.Cast(b.Cast(x, ir.I32), o.To)
	case from == ir.I16 && o.To != ir.I32:
		return b.Cast(b.Cast(x, ir.I32), o.To)
	case from == ir.U8 && o.To.IsFloat():
		return b.Cast(b.Cast(x, ir.I32), o.To)
	case from == ir.I32 || from == ir.I64:
		// Qualcomm's compiler joins neighbouring casts, and loses the first one's truncation.
		if _, follows := ir.DefinedBy[op.Cast](x); follows {
			return b.Cast(b.With(op.Max, x, math.MinInt32), o.To)
		}
	}
	return nil
}

func integerArithmetic(b *decompose.Builder, n *ir.Node) *ir.Value {
	x := n.In[0]
	if _, where := n.Op.(op.Where); where && n.Out[0].DType == ir.Bool {
		return b.Emit(op.Or, b.Emit(op.And, x, n.In[1]), b.Emit(op.And, b.Emit(op.Not, x), n.In[2]))
	}
	if x.DType == ir.Bool && n.Op == op.Equal {
		return b.Emit(op.Not, b.Emit(op.Xor, x, n.In[1]))
	}
	if x.Quant != nil || (x.DType != ir.I32 && x.DType != ir.I64) {
		return nil
	}
	switch o := n.Op.(type) {
	case op.Unary:
		switch o {
		case op.Neg:
			return b.Times(x, -1)
		case op.BitNot:
			return b.Sub(decompose.Number(x, -1), x)
		case op.Relu:
			return b.With(op.Max, x, 0)
		case op.Sign:
			return b.Emit(op.Clip(-1, 1), x)
		}
	case op.Binary:
		return integerBinary(b, o, x, n.In[1])
	}
	return nil
}

// highestPower bounds the exponents that become repeated products.
const highestPower = 8

func integerBinary(b *decompose.Builder, o op.Binary, x, y *ir.Value) *ir.Value {
	number, constant := y.Float()
	switch {
	case o == op.Div && constant && number > 1:
		return b.Times(b.Div(x, b.Times(y, -1)), -1) // only a positive divisor becomes a shift
	case o == op.Pow && constant && number >= 2 && number <= highestPower && number == math.Floor(number) && y.Rank() <= x.Rank():
		power := x
		for range int(number) - 1 {
			power = b.Mul(power, x)
		}
		return power
	case o == op.FMod:
		return b.Sub(x, b.Mul(b.Div(x, y), y))
	case o == op.Mod:
		rest, sign := b.Sub(x, b.Mul(b.Div(x, y), y)), op.Clip(-1, 1)
		opposed := b.With(op.Less, b.Mul(b.Emit(sign, rest), b.Emit(sign, y)), 0)
		return b.Emit(op.Where{}, opposed, b.Add(rest, y), rest)
	}
	return nil
}

// fitsInt32 reports whether v can be narrowed. The HTP narrows run-time int64 values in any case.
func fitsInt32(v *ir.Value) bool {
	if v.DType != ir.I64 || !v.IsConst() {
		return true
	}
	t, err := v.Const.Load()
	return err == nil && !slices.ContainsFunc(t.Ints(), func(x int64) bool { return x != int64(int32(x)) })
}

// dataOperands returns the range of a node's operands that hold its data, if the op gives the same
// numbers in any integer type that holds them.
func dataOperands(n *ir.Node) (first, end int) {
	switch o := n.Op.(type) {
	case op.Concat:
		return 0, len(n.In)
	case op.Where:
		return 1, 3
	case op.Binary:
		if o == op.Max || o == op.Min || op.Has(o, op.Compares) {
			return 0, 2
		}
	case op.Reduce:
		if o.Fn == op.ReduceMax || o.Fn == op.ReduceMin {
			return 0, 1
		}
	case op.ArgMax, op.TopK, op.GatherElements, op.GatherND:
		return 0, 1
	}
	if op.Has(n.Op, op.Moves) && !op.KeepsBytes(n.Op) {
		return 0, 1
	}
	return 0, 0
}

// throughInt32 casts a node's integers or bools to int32, and its results back.
func throughInt32(b *decompose.Builder, n *ir.Node) []*ir.Value {
	first, end := dataOperands(n)
	if first == end || n.In[first].Quant != nil || !slices.Contains([]ir.DType{ir.I64, ir.U8, ir.Bool}, n.In[first].DType) {
		return nil
	}
	operands := slices.Clone(n.In)
	for i := first; i < end; i++ {
		// A table of bytes would take four times the room.
		if v := n.In[i]; !fitsInt32(v) || (v.IsConst() && v.DType == ir.U8 && v.Elements() > 1<<16) {
			return nil
		}
		operands[i] = b.Cast(n.In[i], ir.I32)
	}
	results := b.EmitN(len(n.Out), n.Op, operands...)
	for i, v := range results {
		results[i] = b.Cast(v, n.Out[i].DType)
	}
	return results
}

// throughUnsigned computes a node of signed quantized data on the same numbers, stored unsigned.
func throughUnsigned(b *decompose.Builder, n *ir.Node) []*ir.Value {
	switch n.Op.(type) {
	case op.Unary, op.Binary, op.Where, op.Reduce, op.Softmax, op.Pad, op.LayerNorm, op.RMSNorm:
	default:
		// Around an op on images, the runtime would move its own Transposes onto the signed codes.
		if !op.Has(n.Op, op.Moves) {
			return nil
		}
	}
	signed := func(v *ir.Value) bool { return v != nil && decompose.Unsigned(v) != nil }
	if !slices.ContainsFunc(n.In, signed) {
		return nil
	}
	operands := slices.Clone(n.In)
	for i, v := range n.In {
		switch {
		case !signed(v):
		case v.IsConst():
			operands[i] = v.Converted(decompose.Unsigned(v).Type)
		default:
			operands[i] = b.Stored(v, decompose.Unsigned(v))
		}
	}
	results := b.EmitN(len(n.Out), n.Op, operands...)
	for i, out := range n.Out {
		if signed(out) {
			b.Encode(results[i], decompose.Unsigned(out))
		}
	}
	return results
}

// requantize gives a result the one encoding that the HTP can write it in: its input's, or a fixed one.
func requantize(b *decompose.Builder, n *ir.Node) []*ir.Value {
	x, out := n.In[0], n.Out[0]
	if u, is := n.Op.(op.Unary); is && out.Quant != nil && (u == op.Sigmoid || u == op.Tanh || u.Fn == op.FnHardSigmoid) {
		y := b.Emit(u, x)
		if y.DType, y.Quant = out.DType, decompose.FixedEncoding(out.DType, u == op.Tanh); y.Quant.Equal(out.Quant) {
			return nil
		}
		return []*ir.Value{y}
	}
	if x.Quant == nil || out.Quant == nil || x.IsConst() || (x.DType == out.DType && x.Quant.Equal(out.Quant)) {
		return nil
	}
	switch o := n.Op.(type) {
	case op.Concat:
		return nil
	case op.Resize:
		if o.Mode == op.InterpolateCubic { // it overshoots the input's range
			return nil
		}
	case op.MaxPool:
	default:
		if !op.Has(n.Op, op.Moves) {
			return nil
		}
	}
	results := b.EmitN(len(n.Out), n.Op, n.In...)
	b.Encode(results[0], x)
	return results
}
