package quantize

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

func isHalf(v *ir.Value) bool {
	return v != nil && (v.DType == ir.F16 || v.DType == ir.BF16) && !v.Sequence
}

// widen makes the nodes that can be quantized compute in F32 where they did in 16-bit
// floats, since integers stand for F32 numbers. Inputs and outputs keep their types.
func widen(g *ir.Graph) error {
	wide := map[*ir.Value]*ir.Value{}
	_, err := rewrite.Sweep(g, func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		in, changed := make([]*ir.Value, len(n.In)), false
		for i, v := range n.In {
			if in[i] = v; isHalf(v) && roleOf(n) != stays {
				if wide[v] == nil {
					wide[v] = widened(b, v)
				}
				in[i], changed = wide[v], true
			}
		}
		if !changed {
			return nil
		}
		out := b.EmitN(len(n.Out), n.Op, in...)
		for i, v := range out {
			if v.Name = n.Out[i].Name; isHalf(n.Out[i]) {
				out[i] = b.Emit(op.Cast{To: n.Out[i].DType}, v)
				wide[out[i]] = v
			}
		}
		return out
	})
	return err
}

func widened(b *rewrite.Builder, v *ir.Value) *ir.Value {
	if !v.IsConst() {
		return b.Emit(op.Cast{To: ir.F32}, v)
	}
	return v.Converted(v.WithDType(ir.F32))
}

// unmerge takes merged linear layers apart. One encoding for queries, keys and values
// together would leave the smallest of them few steps.
func unmerge(g *ir.Graph) error {
	_, err := rewrite.Sweep(g, func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		if len(n.In) == 0 || n.In[0] == nil || !isLinear(n.In[0].Def) || b.Uses(n.In[0]) != 1 || n.In[0].Def.In[1].Quant != nil {
			return nil
		}
		merged := n.In[0].Def
		switch o := n.Op.(type) {
		case op.Split:
			if isLastAxis(n.In[0], o.Axis) {
				return parts(b, merged, o.Sizes...)
			}
		case op.GLU:
			half := n.Out[0].Dim(-1).Size
			halves := parts(b, merged, half, half)
			return []*ir.Value{b.Emit(op.Mul, b.Emit(o.Act, halves[0]), halves[1])}
		}
		return nil
	})
	return err
}

// decomposeBatchNorms turns each one that no convolution could absorb into a product and a sum. Inside a
// network of images it becomes a depthwise Conv, which rounds once and takes the HTP a fraction of the time.
// Over time, that pays only where it saves a change from 8 bits to 16.
func (q *quantizer) decomposeBatchNorms(g *ir.Graph) error {
	_, err := rewrite.Sweep(g, rewrite.One(func(b *rewrite.Builder, n *ir.Node) *ir.Value {
		norm, ok := n.Op.(op.BatchNorm)
		if !ok || n.In[0].Unranked || varyingOperands(n) > 1 {
			return nil
		}
		x, shape := n.In[0], slices.Concat([]int{n.In[1].Elements()}, slices.Repeat([]int{1}, n.In[0].Rank()-2))
		part := func(i int, shape ...int) *ir.Value {
			return ir.ConstValue("", ir.Derive(ir.TypeOf(x.DType, shape...), func(in []*ir.Tensor) (*ir.Tensor, error) {
				factor, offset := norm.Affine(in)
				return ir.FromFloats(x.DType, [][]float64{factor, offset}[i], shape...), nil
			}, n.In[1].Const, n.In[2].Const, n.In[3].Const, n.In[4].Const))
		}
		pays := x.Rank() == 4 || x.Rank() == 3 && q.Precision == W8A8
		if channels := shape[0]; pays && channels >= 16 && x.Def != nil { // an input's channels may differ greatly
			return b.Emit(op.Conv{Groups: channels}, x, part(0, append(shape, 1)...), part(1, channels))
		}
		return b.Emit(op.Add, b.Emit(op.Mul, x, part(0, shape...)), part(1, shape...))
	}))
	return err
}

func isLastAxis(v *ir.Value, axis int) bool { return axis == -1 || axis == v.Rank()-1 }

func parts(b *rewrite.Builder, merged *ir.Node, sizes ...int) (out []*ir.Value) {
	from := 0
	for _, size := range sizes {
		in := []*ir.Value{merged.In[0], rowsOf(merged.In[1], from, size), nil}
		if bias := merged.Operand(2); bias != nil {
			in[2] = rowsOf(bias, from, size)
		}
		out, from = append(out, b.Emit(merged.Op, in...)), from+size
	}
	return out
}
