package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/paged"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() { bind(bindCachedAttention) }

func bindCachedAttention(b *Backend, n *ir.Node, o op.CachedAttention) (Kernel, error) {
	if !plainFloats(n.In[:3], n.Out) || o.HeadDim < paged.MinDim || o.HeadDim > paged.MaxDim {
		return nil, nil
	}
	shared := sharedState[*paged.Attention](b)
	if *shared == nil {
		*shared = paged.New(b.level, b.pool)
	}
	attention := *shared
	return func(out, in []*ir.Tensor) error {
		positions, sequences := ir.View[int32](in[3]), ir.View[int32](in[4])
		if err := o.CheckCache(b.Cache, positions, sequences); err != nil {
			return err
		}
		attention.Run(paged.Step{
			CachedAttention: o, Cache: b.Cache, Positions: positions, Sequences: sequences,
			Out: floatsOf(out[0]), Q: floatsOf(in[0]), K: floatsOf(in[1]), V: floatsOf(in[2]),
		})
		return nil
	}, nil
}
