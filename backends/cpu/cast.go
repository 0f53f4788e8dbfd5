package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(func(b *Backend, n *ir.Node, _ op.Convert) (Kernel, error) { return b.recodeNode(n), nil })
	bind(bindCast)
	bind(func(b *Backend, n *ir.Node, _ op.QuantizeLinear) (Kernel, error) { return b.rescale(n, true), nil })
	bind(func(b *Backend, n *ir.Node, _ op.DequantizeLinear) (Kernel, error) { return b.rescale(n, false), nil })
	bind(bindDynamicQuantize)
}

// recodeNode returns the kernel that stores the first operand's numbers as the result's type says.
func (b *Backend) recodeNode(n *ir.Node) Kernel {
	codecs, ok := codecsOf(n.Out[0], n.In[0])
	if !ok {
		return nil
	}
	run := func(t *task, first, end int) { recode(t, codecs[0], codecs[1], t.out[0], t.in[0], first, end) }
	return b.single(func(out, _ []*ir.Tensor) job { return job{out[0].Len(), 1, run} })
}

func bindCast(b *Backend, n *ir.Node, o op.Cast) (Kernel, error) {
	from := n.In[0].DType
	switch {
	case !storedPlainly(n.In[0], n.Out[0]) || o.Saturate:
		return nil, nil
	case from.IsFloat():
		return b.recodeNode(n), nil
	}
	bySource := map[ir.DType]func(*Backend, ir.DType) Kernel{
		ir.Bool: castIntegers[uint8], ir.U8: castIntegers[uint8], ir.I8: castIntegers[int8],
		ir.I32: castIntegers[int32], ir.I64: castIntegers[int64],
	}
	if cast := bySource[from]; cast != nil {
		return cast(b, o.To), nil
	}
	return nil, nil
}

func castIntegers[T uint8 | int8 | int32 | int64](b *Backend, to ir.DType) Kernel {
	switch to {
	case ir.F32:
		return mapScalars(b, func(x T) float32 { return float32(x) })
	case ir.I32:
		return mapScalars(b, func(x T) int32 { return int32(x) })
	case ir.I64:
		return mapScalars(b, func(x T) int64 { return int64(x) })
	case ir.Bool:
		return mapScalars(b, func(x T) bool { return x != 0 })
	}
	return nil
}

func mapScalars[T, R ir.Element](b *Backend, f func(T) R) Kernel {
	run := func(t *task, first, end int) {
		y := ir.View[R](t.out[0])[first:end]
		for i, x := range ir.View[T](t.in[0])[first:end] {
			y[i] = f(x)
		}
	}
	return b.single(func(out, _ []*ir.Tensor) job { return job{out[0].Len(), scalarCost / 4, run} })
}

// rescale returns the kernel of a QuantizeLinear or a DequantizeLinear with one scale.
func (b *Backend) rescale(n *ir.Node, quantizes bool) Kernel {
	codes, numbers := n.In[0], n.Out[0]
	if quantizes {
		codes, numbers = numbers, codes
	}
	kind, ok := storageKinds[codes.DType]
	if !ok || codes.DType.IsFloat() || !storedPlainly(slices.Concat(n.In, n.Out)...) || !plainFloats([]*ir.Value{numbers, n.In[1]}) ||
		!n.In[1].Static() || n.In[1].Elements() != 1 {
		return nil
	}
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		to, from := codec{}, codec{vec.Encoding{Kind: kind, Scale: floatsOf(in[1])[0]}, true}
		if zero := ir.IntsOf(ir.Optional(in, 2)); zero != nil {
			from.Zero = int32(zero[0])
		}
		if quantizes {
			to, from = from, to
		}
		return []job{{out[0].Len(), 1, func(t *task, first, end int) { recode(t, to, from, t.out[0], t.in[0], first, end) }}}, nil
	}, n.In[1:]...)
}

// quantizeDynamically returns the jobs that set an encoding from the range of the first operand's
// elements, and then write their codes where codes says.
func quantizeDynamically(elements int, e *vec.Encoding, codes func(*task) []byte) []job {
	const span = 1 << 14
	lows, highs := make([]float32, elements/span+1), make([]float32, elements/span+1)
	measure := func(t *task, first, end int) {
		for i := first; i < end; i++ {
			x := floatsOf(t.in[0])[i*span : min((i+1)*span, elements)]
			lows[i], highs[i] = t.vec.Min(x), t.vec.Max(x)
		}
	}
	choose := func(t *task, _, _ int) {
		scale, zero := op.DynamicQuantize{}.Encoding(t.vec.Min(lows), t.vec.Max(highs))
		*e = vec.Encoding{Kind: vec.U8, Scale: scale, Zero: int32(zero)}
	}
	encode := func(t *task, first, end int) {
		t.vec.Narrow(*e, codes(t)[first:], floatsOf(t.in[0])[first:], vec.Run(end-first))
	}
	return []job{{len(lows), span, measure}, {1, 1, choose}, {elements, 2, encode}}
}

func bindDynamicQuantize(b *Backend, n *ir.Node, _ op.DynamicQuantize) (Kernel, error) {
	if !plainFloats(n.In) || !storedPlainly(n.Out...) {
		return nil, nil
	}
	return b.planned(func(_, in []*ir.Tensor) ([]job, error) {
		var e vec.Encoding
		report := func(t *task, _, _ int) { floatsOf(t.out[1])[0], t.out[2].Data[0] = e.Scale, uint8(e.Zero) }
		return append(quantizeDynamically(in[0].Len(), &e, func(t *task) []byte { return t.out[0].Data }), job{1, 1, report}), nil
	}), nil
}
