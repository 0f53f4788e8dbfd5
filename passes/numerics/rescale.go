package numerics

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// The binary exponents between which fp16 holds the largest of some factors, and most of the others. Small
// weights expect large inputs, and the other way round, so a constant is moved no further than it must be.
const (
	leastExponent, settledLow = -14, -10
	mostExponent, settledHigh = 15, 10
)

// gain is a node that multiplies its one variable operand by a constant: a layer, a Mul or a Div.
type gain struct {
	node     *ir.Node
	at       int // of the constant among the operands
	exponent int // of the largest factor
}

// rescale moves powers of two, which is exact, from each gain that fp16 cannot hold: to the next gain if that
// leans the other way, and else into Muls of their own. It returns the sources of the nodes concerned.
func rescale(g *ir.Graph, weights bool) ([]string, error) {
	gains, computed := map[*ir.Node]*gain{}, afterLayers(g)
	for _, n := range g.Nodes {
		found, err := gainOf(n, weights, computed)
		if err != nil {
			return nil, n.Blame(err)
		}
		gains[n] = found
	}
	users := g.Users()
	var changed []*ir.Node
	for _, n := range g.Nodes {
		if first := gains[n]; first != nil {
			if second := gains[nextGain(n, users, gains)]; second != nil && balance(first, second) {
				changed = append(changed, n, second.node)
			}
		}
	}
	split, err := sweep(g, func(b *rewrite.Builder, n *ir.Node) *ir.Value {
		if found := gains[n]; found != nil && found.excess() != 0 {
			return found.split(b, slices.Contains(users[n.Out[0]], nil))
		}
		return nil
	})
	return append(labels(changed), split...), err
}

func gainOf(n *ir.Node, weights bool, computed map[*ir.Value]bool) (*gain, error) {
	g := &gain{node: n, at: 1}
	if _, layer := activationOf(n); layer == nil {
		if n.Op != op.Mul && n.Op != op.Div {
			return nil, nil
		}
		if n.Op == op.Mul && n.In[0].IsConst() {
			g.at = 0
		}
	}
	c := n.In[g.at]
	if !inFloat(n) || !plainConstant(c) || n.In[1-g.at].IsConst() || (n.Operand(2) != nil && !plainConstant(n.In[2])) {
		return nil, nil
	}
	if !weights && ir.Is[ir.Product](n) {
		return nil, nil
	}
	least, most, ok := magnitudes(c)
	if !ok && ir.Is[ir.Product](n) {
		t, err := c.Const.Load()
		if err != nil {
			return nil, err
		}
		for _, w := range ir.View[float32](t) {
			if magnitude := math.Abs(float64(w)); magnitude > most {
				most = magnitude
			}
		}
	}
	if n.Op == op.Div && ok {
		most = 1 / least
	}
	if most == 0 || math.IsInf(most, 0) || (!ir.Is[ir.Product](n) && !computed[n.In[1-g.at]]) {
		return nil, nil
	}
	g.exponent = math.Ilogb(most)
	return g, nil
}

func plainConstant(v *ir.Value) bool { return v.IsConst() && v.DType == ir.F32 && v.Layout == "" }

// afterLayers returns the layers' results, and those after functions and scalings. Anything else may be an input in
// units that fp16 cannot hold, and is better scaled on the CPU.
func afterLayers(g *ir.Graph) map[*ir.Value]bool {
	computed := map[*ir.Value]bool{}
	for _, n := range g.Nodes {
		from := affineOperand(n)
		switch n.Op.(type) {
		case op.Cast:
			continue
		case op.Unary, op.MaxPool, op.AveragePool, op.Reduce, op.LayerNorm, op.RMSNorm, op.Softmax:
			from = n.In[0]
		}
		for _, v := range n.Out {
			computed[v] = ir.Is[ir.Product](n) || computed[from]
		}
	}
	return computed
}

// excess is the power of two by which the gain is too large, or if negative too small.
func (g *gain) excess() int {
	switch {
	case g.exponent < leastExponent:
		return g.exponent - settledLow
	case g.exponent > mostExponent:
		return g.exponent - settledHigh
	}
	return 0
}

// nextGain returns the gain that alone reads n's result, through nodes that let a factor pass; or nil.
func nextGain(n *ir.Node, users map[*ir.Value][]*ir.Node, gains map[*ir.Node]*gain) *ir.Node {
	for {
		if act := op.ActivationOf(n.Op); (act != op.Unary{} && !op.Has(act, op.Homogeneous)) || len(n.Out) != 1 || len(users[n.Out[0]]) != 1 {
			return nil
		}
		v := n.Out[0]
		if n = users[v][0]; n == nil || gains[n] != nil {
			return n
		}
		if !op.Has(n.Op, op.Homogeneous) || !inFloat(n) || n.In[0] != v {
			return nil
		}
	}
}

// balance evens out two gains in a row, if either is out of range and the first's bias can follow.
func balance(first, second *gain) bool {
	shift := (second.exponent - first.exponent) / 2
	if (first.excess() == 0 && second.excess() == 0) || first.exponent*second.exponent >= 0 {
		return false
	}
	// Neither is taken past 1, which would only make it the one that is out of range.
	limit := min(max(first.exponent, -first.exponent), max(second.exponent, -second.exponent))
	shift = min(max(shift, -limit), limit)
	bias := first.node.Operand(2)
	if _, most, _ := magnitudes(bias); shift > 0 && math.Ldexp(most, shift) > 1<<settledHigh {
		return false
	}
	if bias != nil {
		first.node.In[2] = timesPowerOfTwo(bias, shift)
	}
	first.shift(shift)
	second.shift(-shift)
	return true
}

// shift multiplies the gain, but not its bias, by a power of two.
func (g *gain) shift(by int) {
	if g.exponent += by; g.node.Op == op.Div {
		by = -by
	}
	g.node.In[g.at] = timesPowerOfTwo(g.node.In[g.at], by)
}

func timesPowerOfTwo(c *ir.Value, exponent int) *ir.Value {
	return mapped(c, func(x float64) float64 { return math.Ldexp(x, exponent) })
}

// split builds the node with its excess in Muls that fp16 holds. A factor on an output is left to the CPU,
// since the result hardly fits fp16 either.
func (g *gain) split(b *rewrite.Builder, isOutput bool) *ir.Value {
	n, excess := g.node, g.excess()
	act, layer := activationOf(n)
	if layer == nil && isOutput {
		return nil
	}
	g.shift(-excess)
	if layer == nil {
		layer = n.Op
	}
	y := b.Emit(layer, n.In[:2]...)
	for excess != 0 {
		step := min(max(excess, leastExponent), mostExponent)
		y, excess = with(b, op.Mul, y, math.Ldexp(1, step)), excess-step
	}
	if bias := n.Operand(2); bias != nil {
		if _, linear := layer.(op.Linear); !linear {
			bias = b.Emit(op.Reshape{}, bias, op.Ints(append([]int{-1}, slices.Repeat([]int{1}, n.In[1].Rank()-2)...)...))
		}
		y = b.Emit(op.Add, y, bias)
	}
	if act != (op.Unary{}) {
		y = b.Emit(act, y)
	}
	return y
}
