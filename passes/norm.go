package passes

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// fuseNormalization recognizes x / sqrt(mean(x²) + eps) as RMSNorm, and as LayerNorm where x
// is itself a deviation from a mean.
func fuseNormalization(b *rewrite.Builder, n *ir.Node) *ir.Value {
	x, variance := dividedByRoot(n)
	if x == nil {
		return nil
	}
	meanSquare, eps, ok := plus(variance)
	if !ok {
		meanSquare, eps = variance, 0
	}
	square, axis := trailingMean(meanSquare)
	if square == nil {
		return nil
	}
	if c, k := powerOf(square, x); c != 1 || k != 2 {
		return nil
	}
	if in := operandsOf(x, op.Sub); in != nil {
		if of, meanAxis := trailingMean(in[1]); of == in[0] && meanAxis == axis {
			return b.Emit(op.LayerNorm{Axis: axis, Eps: float32(eps)}, of)
		}
	}
	return b.Emit(op.RMSNorm{Axis: axis, Eps: float32(eps)}, x)
}

// dividedByRoot returns x and v for n = x / sqrt(v), however the reciprocal is spelt.
func dividedByRoot(n *ir.Node) (x, v *ir.Value) {
	if n.Op == op.Div {
		if v = raisedTo(n.In[1], 0.5); v != nil {
			return n.In[0], v
		}
	}
	if n.Op != op.Mul {
		return nil, nil
	}
	for _, pair := range eitherOrder(n.In) {
		if v = raisedTo(pair[1], -0.5); v == nil {
			v = raisedTo(raisedTo(pair[1], -1), 0.5)
		}
		if v != nil {
			return pair[0], v
		}
	}
	return nil, nil
}

// raisedTo returns x for v = x to the given power, as one node. v may be nil.
func raisedTo(v *ir.Value, power float64) *ir.Value {
	if in := operandsOf(v, op.Pow); in != nil {
		if exponent, ok := scalar(in[1], in[0]); ok && exponent == power {
			return in[0]
		}
	}
	if in := operandsOf(v, op.Sqrt); in != nil && power == 0.5 {
		return in[0]
	}
	if in := operandsOf(v, op.Reciprocal); in != nil && power == -1 {
		return in[0]
	}
	if in := operandsOf(v, op.Div); in != nil && power == -1 {
		if dividend, ok := scalar(in[0], in[1]); ok && dividend == 1 {
			return in[1]
		}
	}
	return nil
}

// trailingMean returns x and a negative axis for v = the mean of x over the axes from that
// one on, with dimensions kept.
func trailingMean(v *ir.Value) (x *ir.Value, axis int) {
	in := operandsOf(v, op.Reduce{Fn: op.ReduceMean, KeepDims: true})
	if in == nil {
		return nil, 0
	}
	if axes, _ := v.Def.Operand(1).Ints(); slices.Equal(axes, []int{-1}) {
		return in[0], -1
	}
	reduced, _ := op.ReducedAxes(v.Def)
	first := slices.Index(reduced, true)
	if first < 0 || slices.Contains(reduced[first:], false) {
		return nil, 0
	}
	return in[0], first - len(reduced)
}

// fuseNormAffine moves a constant gain or bias into the normalization before it.
func fuseNormAffine(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul && n.Op != op.Add {
		return nil
	}
	for _, pair := range eitherOrder(n.In) {
		y, c := pair[0], pair[1]
		_, layer := ir.DefinedBy[op.LayerNorm](y)
		_, rms := ir.DefinedBy[op.RMSNorm](y)
		if (!layer && !rms) || !interior(b, y) || !alongAxis(c, y, y.Rank()-1) || !normalizesLastAxis(y.Def) {
			continue
		}
		switch norm, width := y.Def, y.Dim(-1).Size; {
		case n.Op == op.Mul && len(norm.In) == 1:
			return b.Emit(norm.Op, norm.In[0], vector(b, c, width))
		case n.Op == op.Add && layer && len(norm.In) == 2:
			return b.Emit(norm.Op, norm.In[0], norm.In[1], vector(b, c, width))
		}
	}
	return nil
}

// fuseGroupAffine does the same for a GroupNorm, which exporters give a gain of ones and a bias of zeros.
func fuseGroupAffine(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul && n.Op != op.Add {
		return nil
	}
	for _, pair := range eitherOrder(n.In) {
		y, c := pair[0], pair[1]
		if !ir.Is[op.GroupNorm](y.Def) || !interior(b, y) || !alongAxis(c, y, 1) {
			continue
		}
		gain, bias := y.Def.Operand(1), y.Def.Operand(2)
		if !gain.IsConst() || !bias.IsConst() || gain.Quant != nil || bias.Quant != nil || gain.Elements() != y.Dim(1).Size {
			continue
		}
		if c = vector(b, c, y.Dim(1).Size); n.Op == op.Mul {
			gain = b.Emit(op.Mul, gain, c)
		}
		return b.Emit(y.Def.Op, y.Def.In[0], gain, b.Emit(n.Op, bias, c))
	}
	return nil
}

func normalizesLastAxis(n *ir.Node) bool {
	layer, _ := n.Op.(op.LayerNorm)
	rms, _ := n.Op.(op.RMSNorm)
	return isLastAxis(layer.Axis+rms.Axis, n.In[0])
}

func isLastAxis(axis int, of *ir.Value) bool { return axis == -1 || (axis >= 0 && axis == of.Rank()-1) }
