package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/qgemm"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

func init() { bind(bindBlockLinear) }

// bindBlockLinear takes a Linear whose weight is in a layout of quantized blocks.
func bindBlockLinear(b *Backend, n *ir.Node, o op.Linear) (Kernel, error) {
	weights := b.blockWeights(n.In[1])
	if weights == nil || !barePlainFloats(n.In[0], n.Operand(2), n.Out[0]) || o.Act != (op.Unary{}) {
		return nil, nil
	}
	multiplier := b.blockMultiplier()
	return func(out, in []*ir.Tensor) error {
		p := qgemm.Product{Out: ir.View[float32](out[0]), X: ir.View[float32](in[0]), Data: in[1].Data, Rows: in[1].Shape[0]}
		p.Tokens = len(p.X) / in[1].Shape[1]
		if len(in) > 2 && in[2] != nil {
			p.Bias = ir.View[float32](in[2])
		}
		multiplier.Multiply(weights, p)
		return nil
	}, nil
}

// blockWeights returns the kernels for a matrix of quantized blocks, or nil if v is none.
func (b *Backend) blockWeights(v *ir.Value) *qgemm.Weights {
	format, ok := layout.FormatOf(v.Layout)
	if !ok || v.Quant != nil || v.Elements() == 0 {
		return nil
	}
	return qgemm.Prepare(b.level, format, v.Dim(1).Size)
}

func (b *Backend) blockMultiplier() *qgemm.Multiplier {
	shared := sharedState[*qgemm.Multiplier](b)
	if *shared == nil {
		*shared = qgemm.NewMultiplier(b.pool)
	}
	return *shared
}

// barePlainFloats reports whether each value is absent, or holds unpacked F32 elements.
func barePlainFloats(values ...*ir.Value) bool {
	for _, v := range values {
		if v != nil && (v.DType != ir.F32 || v.Layout != "" || v.Sequence) {
			return false
		}
	}
	return true
}
