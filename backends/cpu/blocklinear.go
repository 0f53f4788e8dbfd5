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
	if weights == nil || !plainFloats(n.In[:1], n.In[2:], n.Out) {
		return nil, nil
	}
	multiplier := b.blockMultiplier()
	var activate Kernel
	if o.Act != (op.Unary{}) {
		activate = b.mapElements(&ir.Node{Op: o.Act, In: n.Out, Out: n.Out}, functionOf(o.Act))
	}
	return func(out, in []*ir.Tensor) error {
		x, rows, columns := floatsOf(in[0]), in[1].Shape[0], in[1].Shape[1]
		multiplier.Multiply(weights, qgemm.Product{
			Out: floatsOf(out[0]), X: x, Data: in[1].Data, Bias: floatsOf(ir.Optional(in, 2)), Tokens: len(x) / columns, Rows: rows,
		})
		if activate == nil {
			return nil
		}
		return activate(out, out)
	}, nil
}

// blockWeights returns the kernels for a matrix of blocks of integers, or nil if v is none.
func (b *Backend) blockWeights(v *ir.Value) *qgemm.Weights {
	format, ok := layout.FormatOf(v.Layout)
	if !ok || format.Float8 || v.Quant != nil || v.Elements() == 0 {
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
