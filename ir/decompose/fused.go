package decompose

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// hiddenScore is what a mask adds to a score that must get no weight: the lowest fp16 number.
const hiddenScore = -65504

// Unfuse takes apart, by one level, a node that stands for several of the HTP's ops: attention,
// RoPE, SiLU, a gated unit, or a product with an activation.
var Unfuse = One(func(b *Builder, n *ir.Node) *ir.Value {
	switch o := n.Op.(type) {
	case op.Unary:
		if o == op.SiLU {
			return b.Mul(n.In[0], b.Encode(b.Emit(op.Sigmoid, n.In[0]), unitInterval(n.Out[0])))
		}
	case op.GLU:
		if half := n.Out[0].Dim(-1); half.Known() {
			halves := b.EmitN(2, op.Split{Axis: -1, Sizes: []int{half.Size, half.Size}}, n.In[0])
			return b.Mul(b.activate(o.Act, halves[0]), halves[1])
		}
	case op.Linear:
		return b.thenActivate(n, op.Linear{}, o.Act)
	case op.Conv:
		return b.thenActivate(n, op.Conv{Window: o.Window, Groups: o.Groups}, o.Act)
	case op.Attention:
		return b.attention(o, n)
	case op.RoPE:
		return b.rope(o, n.In[0], n.In[1], n.In[2])
	}
	return nil
})

// ByFormula builds a function of floats from other ops, if it has a formula.
var ByFormula = One(func(b *Builder, n *ir.Node) *ir.Value {
	if f, is := n.Op.(op.Unary); is && f.Formula() != nil && n.In[0].Plain().DType.IsFloat() {
		return f.Formula()(b.Emit, n.In[0])
	}
	return nil
})

// unitInterval stands for a sigmoid's result in the width of v: the encoding that the HTP fixes.
func unitInterval(v *ir.Value) *ir.Value {
	if v.Quant == nil {
		return v
	}
	return &ir.Value{Type: ir.Type{DType: v.DType, Quant: FixedEncoding(v.DType, false)}}
}

// FixedEncoding is the encoding in which the HTP writes a Sigmoid, or with signed a Tanh.
func FixedEncoding(d ir.DType, signed bool) *ir.Quant {
	lowest, highest := d.Range()
	count := highest - lowest + 1
	if signed || d == ir.I16 {
		return ir.PerTensor(float32(2/count), int32(lowest+count/2))
	}
	return ir.PerTensor(float32(1/count), int32(lowest))
}

func (b *Builder) thenActivate(n *ir.Node, bare ir.Op, act op.Unary) *ir.Value {
	if act == (op.Unary{}) {
		return nil
	}
	y, out := b.Emit(bare, n.In...), n.Out[0]
	lower, upper := act.Varies()
	low, high, clamps := float64(lower), float64(upper), op.Has(act, op.Clamps)
	if scale, zero, quantized := out.Quant.Scalar(); quantized && clamps {
		// A clamp commutes with quantization, and is needless where saturation does its work.
		b.Encode(y, out)
		least, most := out.DType.Range()
		if step := float64(scale); (least-float64(zero)+0.5)*step >= low && (most-float64(zero)-0.5)*step <= high {
			return y
		}
	}
	return b.Emit(act, y)
}

func (b *Builder) attention(o op.Attention, n *ir.Node) *ir.Value {
	q, k, mask := n.In[0], n.In[1], n.Operand(3)
	if (!q.Static() || !k.Static()) && (o.Causal || q.Dim(1) != k.Dim(1) || (q.Dim(1) == ir.Unknown && !o.Broadcasts)) {
		return nil
	}
	if o.Causal {
		keys := k.Dim(2).Size
		future := Computed(q, func(i int) float64 {
			if i%keys > i/keys {
				return hiddenScore
			}
			return 0
		}, q.Dim(2).Size, keys)
		mask = b.Add(future, mask)
	}
	withHeads := func(x *ir.Value, heads ir.Dim) *ir.Value {
		if x.Dim(1) == heads {
			return x
		}
		s := Sizes(x)
		return b.Reshape(x, s[0], heads.Size, s[1]*s[2]/heads.Size, s[3])
	}
	// Scaling the queries, not the scores, keeps the product inside fp16's range. The heads that share
	// a key head are rows of one product, so that no key is copied.
	heads, shared := q.Dim(1), k.Dim(1)
	q, k = b.Times(q, float64(o.Scale)), b.Transpose(k, 0, 1, 3, 2)
	scores := withHeads(b.Emit(op.MatMul{}, withHeads(q, shared), k), heads)
	if o.Softcap != 0 {
		scores = b.Capped(scores, float64(o.Softcap))
	}
	weights := b.Emit(op.Softmax{Axis: -1}, b.Add(scores, mask))
	return withHeads(b.Emit(op.MatMul{}, withHeads(weights, shared), n.In[2]), heads)
}

// Capped is limit * tanh(x / limit), in x's storage.
func (b *Builder) Capped(x *ir.Value, limit float64) *ir.Value {
	y := b.Emit(op.Tanh, b.Scaled(x, 1/limit))
	if x.Quant != nil {
		y.DType, y.Quant = x.DType, FixedEncoding(x.DType, true)
	}
	return b.Scaled(y, limit)
}

// Scaled is x times a positive number. A quantized x keeps its integers, under a new scale.
func (b *Builder) Scaled(x *ir.Value, factor float64) *ir.Value {
	scale, zero, quantized := x.Quant.Scalar()
	if !quantized || factor == 1 {
		return b.Times(x, factor)
	}
	y := b.Mul(x, Exact(x, factor))
	y.DType, y.Quant = x.DType, ir.PerTensor(scale*float32(factor), zero)
	return y
}

func (b *Builder) rope(o op.RoPE, x, cos, sin *ir.Value) *ir.Value {
	width, pairs := x.Dim(-1).Size, cos.Dim(-1).Size
	if width < 0 || pairs < 0 {
		return nil
	}
	leading := make([]int, x.Rank()-1) // a size of 0 keeps the dimension
	if width != o.HeadDim {
		x = b.Reshape(x, slices.Concat(leading, []int{width / o.HeadDim, o.HeadDim})...)
		cos, sin = b.Emit(op.Unsqueeze{}, cos, op.Ints(-2)), b.Emit(op.Unsqueeze{}, sin, op.Ints(-2))
	}
	half := func(which int) *ir.Value {
		if o.Interleaved {
			return b.Pick(x, -1, pairs, func(i int) int { return 2*i + which })
		}
		return b.Slice(x, -1, which*pairs, (which+1)*pairs)
	}
	first, second := half(0), half(1)
	parts := []*ir.Value{
		b.Sub(b.Mul(first, cos), b.Mul(second, sin)),
		b.Add(b.Mul(first, sin), b.Mul(second, cos)),
	}
	if 2*pairs < o.HeadDim {
		parts = append(parts, b.Slice(x, -1, 2*pairs, o.HeadDim))
	}
	y := b.Concat(-1, parts...)
	if o.Interleaved {
		y = b.Pick(y, -1, o.HeadDim, func(i int) int {
			if i >= 2*pairs {
				return i
			}
			return i/2 + i%2*pairs
		})
	}
	if width == o.HeadDim {
		return y
	}
	return b.Reshape(y, append(leading, width)...)
}
