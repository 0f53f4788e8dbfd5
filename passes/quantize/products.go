package quantize

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

// The HTP rounds the second of two unsigned run-time tensors to 8 bits before it multiplies them. For
// attention's keys and values that costs as much as all the weights' rounding, since a few tokens draw most
// of the attention and their errors do not average out. So at w8a16 that operand goes in as int16, or where
// the target lacks that as two bytes: itself rounded to 8 bits, and what the rounding left.

// keepsBothWide reports whether n, in format f, multiplies run-time tensors at their full 16 bits.
// A language model's keys and values come from an 8-bit cache.
func (q *quantizer) keepsBothWide(n *ir.Node, f format) bool {
	product := ir.Is[op.MatMul](n) && varyingOperands(n) == 2 && n.In[0].Rank() >= 2 && n.In[1].Rank() >= 2
	return (product || ir.Is[op.Attention](n)) && f == formats[W8A16] && q.Precision != W8A8 && !q.language
}

var wide, centredByte = want{bits: 16}, want{8, true}

// product emits the nodes that stand for a matrix product.
type product struct {
	*emitter
	node *ir.Node
}

func (p product) add(o ir.Op, shape ir.Type, enc encoding, w want, in ...*ir.Value) *ir.Value {
	m := rewrite.Node(p.node, o, enc.on(shape, w.dtype()), in...)
	p.out.Nodes = append(p.out.Nodes, m)
	return m.Out[0]
}

func (p product) emit() error {
	if !p.SignedProducts {
		return p.byBytes()
	}
	n := p.node
	a, b := p.activation(n.In[0], wide, n), p.activation(n.In[1], wide, n)
	stored := encodingOf(b)
	largest := stored.scale * float32(max(stored.zero, math.MaxUint16-stored.zero))
	signed := rewrite.Node(n, op.Convert{}, encoding{scale: largest / math.MaxInt16}.on(b.Type, ir.I16), b)
	p.out.Nodes = append(p.out.Nodes, signed)
	result := p.add(n.Op, n.Out[0].Type, p.encoding(n.Out[0], wide), wide, a, signed.Out[0])
	p.twins[n.Out[0]], result.Name = result, n.Out[0].Name
	return nil
}

func (p product) byBytes() (err error) {
	n := p.node
	a, b := p.activation(n.In[0], wide, n), p.activation(n.In[1], wide, n)
	coarse := covering(p.span(origin(n.In[1]), wide), centredByte)
	high := p.add(op.Convert{}, b.Type, coarse, centredByte, b)
	rounded := p.add(op.Convert{}, b.Type, coarse.widened(), wide, high)
	left := p.add(op.Sub, b.Type, encodingOf(b).centred(), wide, b, rounded)
	var result *ir.Value
	if inner, columns := b.Dim(-2), b.Dim(-1); inner.Known() && a.Dim(-1) == inner && (!columns.Known() || inner.Size < columns.Size) {
		result, err = p.stacked(a, rounded, left, coarse)
	} else {
		result = p.summed(a, high, left)
	}
	if err == nil {
		p.twins[n.Out[0]], result.Name = result, n.Out[0].Name
	}
	return err
}

// summed adds a product for each byte, which suits a small result.
func (p product) summed(a, high, left *ir.Value) *ir.Value {
	n, step := p.node, encodingOf(high).scale
	oneStep, whole := stats.Range{Lo: -step, Hi: step}, p.encoding(n.Out[0], wide)
	low := p.add(op.Convert{}, left.Type, covering(oneStep, centredByte), centredByte, left)
	correction := whole.centred()
	if ir.Is[op.Softmax](origin(n.In[0]).Def) {
		correction = covering(oneStep, wide) // the weights of a row sum to 1
	}
	return p.add(op.Add, n.Out[0].Type, whole, wide,
		p.add(n.Op, n.Out[0].Type, whole, wide, a, high), p.add(n.Op, n.Out[0].Type, correction, wide, a, low))
}

// stacked makes one product of twice the inner size, so that a large result is written only once.
func (p product) stacked(a, rounded, left *ir.Value, coarse encoding) (*ir.Value, error) {
	const magnified = 128
	join := func(axis int, first, second *ir.Value, factor float32) (*ir.Value, error) {
		by, err := p.constant(ir.Const(ir.Scalar(factor)), wide, 0)
		if err != nil {
			return nil, err
		}
		shape := slices.Clone(first.Shape)
		shape[first.Rank()+axis] = ir.Fixed(2 * rounded.Dim(-2).Size)
		second = p.add(op.Mul, second.Type, encodingOf(first), wide, second, by)
		return p.add(op.Concat{Axis: first.Rank() + axis}, first.WithShape(shape), encodingOf(first), wide, first, second), nil
	}
	rows, err := join(-1, a, a, 1.0/magnified)
	if err != nil {
		return nil, err
	}
	columns, err := join(-2, rounded, left, magnified)
	if err != nil {
		return nil, err
	}
	columns = p.add(op.Convert{}, columns.Type, coarse, centredByte, columns)
	return p.add(p.node.Op, p.node.Out[0].Type, p.encoding(p.node.Out[0], wide), wide, rows, columns), nil
}
