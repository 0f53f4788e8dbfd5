package legalize

import (
	"slices"
	"sync"
	"weak"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// The HTP cannot choose a weight at run time. So every expert computes every row, and the chosen results
// are looked up. That multiplies the work, but a chunk of a prompt reads most experts' weights anyway.

// route says an op.Route with TopK and Softmax.
func route(b *decompose.Builder, n *ir.Node) []*ir.Value {
	o, is := n.Op.(op.Route)
	if !is {
		return nil
	}
	top := func(x *ir.Value) []*ir.Value { return b.EmitN(2, op.TopK{Axis: 1}, x, op.Ints(o.Top)) }
	best := top(n.In[0])
	shares := b.Emit(op.Softmax{Axis: 1}, best[0])
	if !o.Normalize {
		shares = top(b.Emit(op.Softmax{Axis: 1}, n.In[0]))[0]
	}
	return []*ir.Value{b.Cast(best[1], ir.I32), shares}
}

// stacks remembers the experts of each stack, so that the entries of a model go on sharing them.
type stacks map[*ir.Constant][]*ir.Value

// allExperts says an op.RoutedLinear with Linear and Gather. A result that is not chosen may saturate.
func (s stacks) allExperts(b *decompose.Builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.RoutedLinear)
	if !is || !n.In[1].IsConst() || !ir.Is[op.Route](n.In[2].Def) { // which never chooses an expert twice
		return nil
	}
	x, stack, chosen, out := n.In[0], n.In[1], n.In[2], n.Out[0]
	rows, top, width := out.Dim(0).Size, out.Dim(1).Size, out.Dim(2).Size
	steps := func(count, step int, shape ...int) *ir.Value {
		return decompose.Computed(chosen, func(i int) float64 { return float64(i % count * step) }, shape...)
	}
	pick := func(from, indices *ir.Value) *ir.Value {
		return b.Emit(op.Gather{}, from, b.Reshape(indices, indices.Elements()))
	}
	if x.Rank() == 2 {
		all := b.Reshape(b.Encode(b.Emit(op.Linear{}, x, stack), out), rows*o.Experts, width)
		return b.Reshape(pick(all, b.Add(chosen, steps(rows, o.Experts, rows, 1))), rows, top, width)
	}
	experts := s.experts(stack, o.Experts)
	if experts == nil {
		return nil
	}
	// Each expert takes, of each row, the choice that is its own, or else the first.
	own := b.Cast(b.Emit(op.Equal, b.Reshape(chosen, 1, rows, top), steps(o.Experts, 1, o.Experts, 1, 1)), ir.I32)
	choices := b.Add(b.Reduce(op.ReduceSum, b.Mul(own, steps(top, 1, 1, 1, top)), 2), steps(rows, top, 1, rows, 1))
	inputs := pick(b.Reshape(x, rows*top, x.Dim(2).Size), choices)
	results := b.EmitN(o.Experts, op.Split{Sizes: slices.Repeat([]int{rows}, o.Experts)}, inputs)
	for i, input := range results {
		results[i] = b.Encode(b.Emit(op.Linear{}, input, experts[i]), out)
	}
	return b.Reshape(pick(b.Concat(0, results...), b.Add(b.Times(chosen, float64(rows)), steps(rows, 1, rows, 1))), rows, top, width)
}

// experts cuts a stack, or returns nil if its encoding does not go by rows.
func (s stacks) experts(stack *ir.Value, count int) []*ir.Value {
	q := stack.Quant
	if s[stack.Const] != nil || q != nil && (q.Axis != 0 || q.Zero != nil || q.Scale.Type.Rank() != 1 || q.Block > 0 && q.Steps == nil) {
		return s[stack.Const]
	}
	parts := cutRows(stack.Const, count, nil)
	if q != nil {
		scales, steps := cutRows(q.Scale, count, nil), cutRows(q.Steps, count, nil)
		parts = cutRows(stack.Const, count, func(i int) *ir.Quant { return &ir.Quant{Scale: scales[i], Steps: steps[i], Block: q.Block} })
	}
	for _, part := range parts {
		s[stack.Const] = append(s[stack.Const], ir.ConstValue(stack.Name, part))
	}
	return s[stack.Const]
}

// cutRows returns a constant in equal parts, or nils for nil. Parts that are read in turn load the whole once.
func cutRows(c *ir.Constant, count int, encoding func(part int) *ir.Quant) []*ir.Constant {
	parts := make([]*ir.Constant, count)
	if c == nil {
		return parts
	}
	var lock sync.Mutex
	var last weak.Pointer[ir.Tensor]
	load := func() (whole *ir.Tensor, err error) {
		lock.Lock()
		defer lock.Unlock()
		if whole = last.Value(); whole == nil {
			whole, err = c.Load()
			last = weak.Make(whole)
		}
		return whole, err
	}
	t, rows := c.Type, c.Type.Dim(0).Size/count
	t.Shape = slices.Concat(ir.ShapeOf(rows), t.Shape[1:])
	for i := range parts {
		if encoding != nil {
			t.Quant = encoding(i)
		}
		parts[i] = ir.LazyConstant(t, func() ([]byte, error) {
			whole, err := load()
			if err != nil {
				return nil, err
			}
			if size := len(whole.Data) / count; whole.Layout == "" {
				return whole.Data[i*size:][:size], nil
			}
			order := make([]int, rows)
			for r := range order {
				order[r] = i*rows + r
			}
			return layout.Reorder(whole.Layout, whole.Data, count*rows, whole.Shape[1], order)
		})
	}
	return parts
}
