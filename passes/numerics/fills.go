package numerics

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
	"github.com/seam/seam/passes/internal/ranges"
)

// A mask hides a score by adding a fill. In a row that is hidden throughout, fp32 keeps the scores under a
// moderate fill, loses them under an absorbing one, and has no result under an infinite one.
const (
	leastFill      = 5000
	leastAbsorbing = 1 << 22
)

// The levels that stand for each kind of fill in fp16. Sums of a few stay apart, and within range.
const (
	moderateLevel  = 2048
	absorbingLevel = 8192
	infiniteLevel  = 16384
)

// mostMaskBytes bounds the constants that are searched for fills.
const mostMaskBytes = 16 << 20

// fill says what a value has to do with masks.
type fill struct {
	size     float64 // of the largest fill in it, as fp32 would have it; 0 if there is none
	depends  bool    // on a fill, as a comparison with one does
	impure   bool    // it has other numbers than zeros and fills
	open     bool    // it takes numbers from a real input, which may be fills
	computed bool    // it follows from a layer, as scores do
	tangled  bool    // a fill went through an op that does not keep it one
	switches []*ir.Value
}

// fills finds the fill of each value that it is asked for, from the nodes before it.
type fills struct {
	ranges *ranges.Analysis
	known  map[*ir.Value]fill
	levels map[*ir.Value]*ir.Value // constants, with levels for fills
}

func (f *fills) of(v *ir.Value) fill {
	found, ok := f.known[v]
	if ok || v == nil {
		return found
	}
	switch {
	case v.IsConst():
		found = constantFill(v)
	case v.Def == nil:
		found = fill{impure: true, open: v.DType == ir.F32}
	case ir.Is[ir.Product](v.Def) || v.Quant != nil:
		found = fill{impure: true, computed: true}
	default:
		found = f.ofResult(v.Def, v)
	}
	f.known[v] = found
	return found
}

// constantFill takes large numbers for fills only if they are few, unlike those of a steep bias.
func constantFill(c *ir.Value) fill {
	if !plainConstant(c) || c.Bytes() > mostMaskBytes {
		return fill{impure: true}
	}
	t, err := c.Const.Load()
	if err != nil {
		return fill{impure: true} // whoever runs or saves the model gets the error
	}
	var found fill
	var sizes []float64
	for _, x := range ir.View[float32](t) {
		if size := math.Abs(float64(x)); !(size >= leastFill) {
			found.impure = found.impure || x != 0
		} else if !slices.Contains(sizes, size) {
			if sizes = append(sizes, size); len(sizes) > 3 {
				return fill{impure: true}
			}
		}
	}
	if sizes != nil {
		found.size, found.depends = slices.Max(sizes), true
	}
	return found
}

func (f *fills) ofResult(n *ir.Node, v *ir.Value) (sum fill) {
	moved := op.Sources(n)
	adds := n.Op == op.Add || n.Op == op.Sub
	keeps := moved != nil || ir.Is[op.Cast](n) || adds || n.Op == op.Neg || n.Op == op.Min || n.Op == op.Max || n.Op == op.Mul || n.Op == op.Div
	for _, x := range n.In {
		// Only the ops that keep fills are searched for them, so that no weight is read.
		if x == nil || (x.IsConst() && !keeps && !op.Has(n.Op, op.Compares)) || (x.IsConst() && !f.mayHoldFill(n, x)) {
			sum.impure = sum.impure || (x != nil && x.DType.IsFloat())
			continue
		}
		operand := f.of(x)
		sum.depends, sum.computed, sum.tangled = sum.depends || operand.depends, sum.computed || operand.computed, sum.tangled || operand.tangled
		if sum.switches = append(sum.switches, operand.switches...); moved != nil && !slices.Contains(moved, x) {
			continue
		}
		sum.impure, sum.open = sum.impure || operand.impure, sum.open || operand.open
		if adds {
			sum.size = float64(float32(sum.size + operand.size))
		} else {
			sum.size = max(sum.size, operand.size)
		}
	}
	switch {
	case v.DType == ir.Bool:
		// Which entries are hidden may follow from anything, and says nothing of how.
		return fill{depends: sum.depends && !sum.computed, tangled: sum.tangled && !sum.computed}
	case !keeps && sum.computed:
		return fill{impure: true, computed: true}
	case n.Op == op.Mul || n.Op == op.Div:
		return f.ofProduct(n, sum)
	}
	sum.tangled = sum.tangled || (sum.size > 0 && (!keeps || !v.DType.IsFloat()))
	sum.impure, sum.open = sum.impure || !keeps, sum.open && keeps
	return sum
}

// mayHoldFill is false for a table that is looked up, or a bias as large as a weight that is added to features.
func (*fills) mayHoldFill(n *ir.Node, c *ir.Value) bool {
	if _, small := c.Floats(); small {
		return true
	}
	return !ir.Is[op.Gather](n) && c.Rank() >= 2
}

// ofProduct lets zeros and ones switch a fill on and off. Any other factor makes a scale of a lone constant.
func (f *fills) ofProduct(n *ir.Node, sum fill) fill {
	at := slices.IndexFunc(n.In, func(v *ir.Value) bool { return f.known[v].size > 0 })
	if at < 0 {
		return sum
	}
	filled, factor := f.known[n.In[at]], f.of(n.In[1-at])
	r := f.ranges.Of(n.In[1-at])
	switch {
	case n.Op == op.Mul && r.Whole && r.Within(-1, 1):
		sum.impure, sum.open, sum.computed = filled.impure, filled.open, filled.computed
	case n.Op == op.Mul && n.In[at].IsConst() && factor.open && !factor.computed && factor.size == 0 && switchInput(n.In[1-at]) != nil:
		sum.impure, sum.open, sum.switches = false, false, append(sum.switches, switchInput(n.In[1-at]))
	case n.In[at].IsConst():
		sum.size, sum.depends, sum.impure = 0, false, true
	default:
		sum.tangled = true
	}
	return sum
}

// switchInput returns the input m for v = 1 - m or v = m - 1, whatever moves come between; or nil.
func switchInput(v *ir.Value) *ir.Value {
	flipped := false
	for v != nil && v.Def != nil {
		if _, c := withConstant(v.Def); c != nil {
			if one, _ := c.Float(); one != 1 || v.Def.Op != op.Sub || flipped {
				return nil
			}
			flipped = true
		}
		v = affineOperand(v.Def)
	}
	if !flipped {
		return nil
	}
	return v
}

func levelOf(x float64) float64 {
	switch size := math.Abs(x); {
	case math.IsInf(x, 0):
		return math.Copysign(infiniteLevel, x)
	case size >= leastAbsorbing:
		return math.Copysign(absorbingLevel, x)
	case size >= leastFill:
		return math.Copysign(moderateLevel, x)
	}
	return x
}

// withLevels builds a mask again, with levels for its fills.
func (f *fills) withLevels(b *rewrite.Builder, v *ir.Value, copies map[*ir.Value]*ir.Value) *ir.Value {
	switch {
	case !f.known[v].depends:
		return v
	case v.IsConst():
		if f.levels[v] == nil {
			f.levels[v] = mapped(v, levelOf)
		}
		return f.levels[v]
	}
	return copyOf(b, v, copies, func(x *ir.Value) *ir.Value { return f.withLevels(b, x, copies) })
}

// copyOf builds v's node again, once, from what operand makes of each of its operands.
func copyOf(b *rewrite.Builder, v *ir.Value, copies map[*ir.Value]*ir.Value, operand func(*ir.Value) *ir.Value) *ir.Value {
	if copies[v] == nil {
		in := make([]*ir.Value, len(v.Def.In))
		for i, x := range v.Def.In {
			in[i] = operand(x)
		}
		for i, result := range b.EmitN(len(v.Def.Out), v.Def.Op, in...) {
			copies[v.Def.Out[i]] = result
		}
	}
	return copies[v]
}
