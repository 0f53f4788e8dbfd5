package passes

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// Absorb keeps a file that arrives quantized so: it turns QuantizeLinear and
// DequantizeLinear with constant parameters into quantized types. An op that stands between
// the two then reads and writes integers, and op.Convert remains where a type changes.
func Absorb(g *ir.Graph) error {
	if !arrivesQuantized(g) {
		return nil
	}
	weights := []rewrite.Rule{
		rewrite.One(fuseIntegerProduct), editReals, rewrite.One(hoistDequantize), rewrite.One(encodeConstant),
		rewrite.One(widenAroundWeight), rewrite.One(transposeEncoded), rewrite.One(linearFromMatMul), rewrite.One(attachBias),
	}
	if err := rewrite.Apply(g, weights...); err != nil {
		return err
	}
	// One sweep only: these rules emit the nodes that they match.
	if _, err := rewrite.Sweep(g, rewrite.One(markQuantize), rewrite.One(markDequantize)); err != nil {
		return err
	}
	if err := rewrite.Apply(g, rewrite.One(quantizeBeforeClamp)); err != nil {
		return err
	}
	g.Walk(dequantizeLater)
	g.Walk(quantizeSooner)
	g.Walk(computeInIntegers)
	g.Walk(decodeStrayConstants)
	return rewrite.Apply(g, rewrite.One(dropIdentity), rewrite.One(dropIdleRoundTrip), rewrite.One(blockPacker()))
}

func arrivesQuantized(g *ir.Graph) (found bool) {
	g.Walk(func(g *ir.Graph) {
		found = found || slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool {
			switch n.Op.(type) {
			case op.QuantizeLinear, op.DequantizeLinear, op.MatMulInteger, op.ConvInteger:
				return true
			}
			return false
		})
	})
	return found
}

// selects reports whether each element of n's result is one of its first operand's, whatever
// increasing function is applied to them all.
func selects(n *ir.Node) bool {
	if n == nil || len(n.Out) != 1 {
		return false
	}
	switch o := n.Op.(type) {
	case op.MaxPool:
		return true
	case op.Resize:
		return o.Mode == op.InterpolateNearest && n.Operand(1) == nil
	}
	return op.Has(n.Op, op.Rearranges)
}

// maxHoist bounds the chain of nodes that a DequantizeLinear is moved above.
const maxHoist = 16

// hoistDequantize moves a DequantizeLinear above nodes that only select among integers, up to
// where those were made: a table of embeddings, or a QuantizeLinear.
func hoistDequantize(b *rewrite.Builder, n *ir.Node) *ir.Value {
	t, ok := activationType(n)
	if _, dequantizes := n.Op.(op.DequantizeLinear); !ok || !dequantizes || !selects(n.In[0].Def) {
		return nil
	}
	root := n.In[0]
	for depth := 0; selects(root.Def) && depth < maxHoist; depth++ {
		root = root.Def.In[0]
	}
	if _, quantizes := ir.DefinedBy[op.QuantizeLinear](root); !quantizes && !root.IsConst() {
		return nil
	}
	withParameters := func(o ir.Op, x *ir.Value) *ir.Value { return b.Emit(o, append([]*ir.Value{x}, n.In[1:]...)...) }
	selection := n.In[0].Def
	b.Fold = false
	y := b.Emit(selection.Op, append([]*ir.Value{withParameters(n.Op, selection.In[0])}, selection.In[1:]...)...)
	if root.IsConst() {
		return y
	}
	return withParameters(n.Op, withParameters(op.QuantizeLinear{To: t.DType}, y))
}

// markQuantize puts a round trip before a QuantizeLinear, which changes no code.
func markQuantize(b *rewrite.Builder, n *ir.Node) *ir.Value {
	t, ok := activationType(n)
	if _, quantizes := n.Op.(op.QuantizeLinear); !ok || !quantizes {
		return nil
	}
	return b.Emit(n.Op, append([]*ir.Value{roundTrip(b, n.In[0], t)}, n.In[1:]...)...)
}

// markDequantize replaces a DequantizeLinear by the round trip before its QuantizeLinear.
// If the integers come from elsewhere, such as the user, it puts one after it.
func markDequantize(b *rewrite.Builder, n *ir.Node) *ir.Value {
	t, ok := activationType(n)
	if _, dequantizes := n.Op.(op.DequantizeLinear); !ok || !dequantizes {
		return nil
	}
	if made, ok := activationType(n.In[0].Def); ok && sameEncoding(made, t) {
		return n.In[0].Def.In[0]
	}
	return roundTrip(b, b.Emit(n.Op, n.In...), t)
}

// dropIdleRoundTrip takes back the marks that no op has absorbed.
func dropIdleRoundTrip(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if codes := codesOf(n.Out[0]); op.Is(codes, op.Convert{}) {
		x := codes.Def.In[0]
		if t, ok := activationType(x.Def); ok && sameEncoding(t, codes.Type) {
			return x
		}
	}
	t, ok := activationType(n)
	if codes := codesOf(n.Operand(0)); ok && op.Is(codes, op.Convert{}) && sameEncoding(t, codes.Type) && codes.Def.In[0].Quant == nil {
		return b.Emit(n.Op, append([]*ir.Value{codes.Def.In[0]}, n.In[1:]...)...)
	}
	return nil
}

// quantizeBeforeClamp lets the op before a Relu or a Clip write integers, since rounding and
// clamping commute. The clamp goes if the encoding's own range does its work.
func quantizeBeforeClamp(b *rewrite.Builder, n *ir.Node) *ir.Value {
	y := n.Out[0]
	clamp, ok := ir.DefinedBy[op.Unary](n.Operand(0))
	if n.Op != (op.Convert{}) || y.Quant == nil || !ok || !op.Has(clamp, op.Clamps) || !interior(b, n.In[0]) {
		return nil
	}
	x := n.In[0].Def.In[0]
	if !interior(b, x) || codesOf(x) != nil || !readsIntegers(x.Def) {
		return nil
	}
	scale, zero, _ := y.Quant.Scalar()
	least, most := y.DType.Range()
	code := func(x float64) float64 { return math.RoundToEven(clamp.Function()(x)/float64(scale)) + float64(zero) }
	if code(math.Inf(-1)) <= least && code(math.Inf(1)) >= most {
		return quantized(b, x, y.Type)
	}
	return quantized(b, b.Emit(clamp, roundTrip(b, x, y.Type)), y.Type)
}

// readsIntegers reports whether n could read all its real operands quantized. Small
// parameters, such as a bias or an exponent, may stay floats.
func readsIntegers(n *ir.Node) bool {
	switch n.Op.(type) {
	case op.QuantizeLinear, op.DequantizeLinear, op.Cast, op.BitCast, op.Sequence, op.SequenceEdit, op.SequenceSplit,
		op.DynamicQuantize, op.DynamicLinear, op.DynamicConv, ir.Control, ir.Opaque:
		return false
	}
	some := false
	for i, v := range n.In {
		switch {
		case v == nil || !v.Plain().DType.IsFloat():
		case v.Quant != nil || codesOf(v) != nil:
			some = true
		case !v.IsConst() || isWeight(n, i):
			return false
		}
	}
	return some
}

// isWeight reports whether operand i is one that n multiplies by, or looks rows up in.
func isWeight(n *ir.Node, i int) bool {
	switch n.Op.(type) {
	case op.Gather:
		return i == 0
	case op.MatMul:
		return true
	}
	return ir.Is[ir.Product](n) && i == 1
}

// computeInIntegers moves the conversions around a node into its types, if it is between
// them on all sides. Those after it are left as identities.
func computeInIntegers(g *ir.Graph) {
	users := g.Users()
	for _, n := range g.Nodes {
		types, ok := quantizedResults(n, users)
		if !ok || !readsIntegers(n) {
			continue
		}
		for i, v := range n.In {
			if codes := codesOf(v); codes != nil {
				n.In[i] = codes
			}
		}
		for i, v := range n.Out {
			v.DType, v.Quant = types[i].DType, types[i].Quant
		}
	}
}

// quantizedResults returns n's result types, if each real one is only ever quantized, in one way.
func quantizedResults(n *ir.Node, users map[*ir.Value][]*ir.Node) (types []ir.Type, some bool) {
	for _, v := range n.Out {
		t := v.Type
		for i, user := range users[v] {
			if !v.DType.IsFloat() {
				break
			}
			if user == nil || user.Op != (op.Convert{}) || user.Out[0].Quant == nil || (i > 0 && !sameEncoding(t, user.Out[0].Type)) {
				return nil, false
			}
			t, some = user.Out[0].Type, true
		}
		types = append(types, t)
	}
	return types, some
}

// decodeStrayConstants leaves quantized only the weights, and the constants of nodes that
// compute in integers.
func decodeStrayConstants(g *ir.Graph) {
	decode := func(v *ir.Value) *ir.Value {
		if !v.IsConst() || v.Quant == nil {
			return v
		}
		return ir.ConstValue(v.Name, recast(v, ir.F32, v.Shape))
	}
	for _, n := range g.Nodes {
		inIntegers := slices.ContainsFunc(n.Out, func(v *ir.Value) bool { return v.Quant != nil })
		for i, v := range n.In {
			if !inIntegers && !isWeight(n, i) {
				n.In[i] = decode(v)
			}
		}
	}
	for i, o := range g.Outputs {
		g.Outputs[i].Value = decode(o.Value)
	}
}
