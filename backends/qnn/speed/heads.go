package speed

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// mostHeads bounds the branches of one attention, each of which adds to the time of compiling.
const mostHeads = 32

// spillingScores is how many 16-bit scores, with their weights, fill the largest VTCM of a phone.
const spillingScores = 2 << 20

// splitHeads computes attention one head at a time. A head is then a slice of its projection's columns, so
// that the Transposes which part and join the heads go, and its scores are used while they are in the VTCM.
// It starts from the Transpose that joins them, of [1, heads, rows, width] or [heads, rows, width].
func splitHeads(b builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.Transpose)
	y := n.In[0]
	if !is || !slices.Equal(o.Perm, []int{1, 0, 2}) && (!slices.Equal(o.Perm, []int{0, 2, 1, 3}) || y.Dim(0).Size > 1) {
		return nil
	}
	s := splitter{builder: b, count: y.Dim(-3).Size, heads: map[*ir.Value][]*ir.Value{}}
	if s.count < 2 || s.count > mostHeads || y.Dim(-2).Size < lanes || y.Dim(-1).Size%lanes != 0 {
		return nil
	}
	heads := s.of(y)
	// Products by int16 gain from it only if their rows fill whole tiles, or if all scores together would spill.
	if s.softmaxes != 1 || s.projections < 3 || s.signed && y.Dim(-2).Size%8 != 0 && s.scores < spillingScores {
		return nil
	}
	return b.Reshape(b.Concat(3, heads...), sizes(n.Out[0])...)
}

// splitter computes values head by head. Each head has rank 4.
type splitter struct {
	builder
	count                          int
	heads                          map[*ir.Value][]*ir.Value
	softmaxes, projections, scores int
	signed                         bool
}

func (s *splitter) hasHeads(v *ir.Value) bool {
	return (v.Rank() == 3 || v.Rank() == 4) && v.Dim(-3).Size == s.count && v.Elements() == ir.Count(sizes(v)[v.Rank()-3:])
}

// of returns each head of v, or v itself for each if all share it.
func (s *splitter) of(v *ir.Value) []*ir.Value {
	if v.Rank() < 3 || v.Dim(-3).Size == 1 {
		return slices.Repeat([]*ir.Value{v}, s.count)
	}
	if s.heads[v] == nil {
		s.heads[v] = s.compute(v)
	}
	return s.heads[v]
}

func (s *splitter) compute(v *ir.Value) []*ir.Value {
	if columns, turned := s.sideBySide(v); columns != nil {
		s.projections++
		heads := s.split(columns, 3)
		for i := 0; turned && i < len(heads); i++ {
			heads[i] = s.Transpose(heads[i], 0, 1, 3, 2)
		}
		return heads
	}
	n := v.Def
	if n == nil || !s.readOnce(v) || !s.worksOnHeads(n) {
		return s.split(s.Reshape(v, -1, s.count, v.Dim(-2).Size, v.Dim(-1).Size), 1)
	}
	if op.KeepsBytes(n.Op) {
		return s.of(n.In[0])
	}
	o := n.Op
	s.signed = s.signed || v.DType == ir.I16
	if softmax, is := o.(op.Softmax); is {
		softmax.Axis = -1
		o, s.softmaxes, s.scores = softmax, s.softmaxes+1, v.Elements()
	}
	heads := make([]*ir.Value, s.count)
	for i := range heads {
		var in []*ir.Value
		for _, operand := range n.In {
			in = append(in, s.of(operand)[i])
		}
		heads[i] = s.as(v, o, in...)
	}
	return heads
}

func (s *splitter) split(v *ir.Value, axis int) (heads []*ir.Value) {
	size := v.Dim(axis).Size / s.count
	if !v.IsConst() {
		return s.EmitN(s.count, op.Split{Axis: axis, Sizes: slices.Repeat([]int{size}, s.count)}, v)
	}
	for i := range s.count {
		heads = append(heads, s.Slice(v, axis, i*size, (i+1)*size))
	}
	return heads
}

// worksOnHeads reports whether each head of n's result follows from that head of its operands.
func (s *splitter) worksOnHeads(n *ir.Node) bool {
	x, out := n.In[0], n.Out[0]
	switch o := n.Op.(type) {
	case op.MatMul:
		return s.hasHeads(x) && s.hasHeads(n.In[1])
	case op.Softmax:
		return o.Axis == -1 || o.Axis == x.Rank()-1
	}
	if op.KeepsBytes(n.Op) {
		return onlyMoves(n) && s.hasHeads(x) && x.Dim(-1) == out.Dim(-1)
	}
	return isElementwise(n)
}

func isElementwise(n *ir.Node) bool {
	return (n.Op == op.Convert{} || op.Has(n.Op, op.Elementwise)) && len(n.Out) == 1 && !slices.Contains(n.In, nil)
}

// sideBySide returns v's heads as the columns of [1, 1, rows, heads * width], if they lie so in the value
// that they were moved from. turned says that v has each transposed, as keys are.
func (s *splitter) sideBySide(v *ir.Value) (columns *ir.Value, turned bool) {
	if !s.hasHeads(v) || v.Def == nil {
		return nil, false
	}
	last := v.Rank() - 1
	for w := range s.views(v) {
		for _, turned := range []bool{false, true} {
			row, column := last-1, last
			if turned {
				row, column = column, row
			}
			rows, width := v.Dim(row).Size, v.Dim(column).Size
			if w.has(last-2, run{s.count, width}) && w.has(row, run{rows, s.count * width}) && w.has(column, run{width, 1}) {
				return s.Reshape(w.root, 1, 1, rows, s.count*width), turned
			}
		}
	}
	// What treats all heads and columns alike is done once, before they part. Few ops take int16, so a change to it is not.
	n := v.Def
	varies := func(v *ir.Value) bool {
		return v.Rank() > 4 || v.Elements() > 1 && (v.Rank() < 2 || v.Elements() != v.Dim(-2).Size)
	}
	if !isElementwise(n) || v.DType == ir.I16 || slices.ContainsFunc(n.In[1:], varies) {
		return nil, false
	}
	if columns, turned = s.sideBySide(n.In[0]); columns == nil || turned && slices.ContainsFunc(n.In[1:], func(v *ir.Value) bool { return v.Elements() > 1 }) {
		return nil, false
	}
	return s.as(v, n.Op, append([]*ir.Value{columns}, n.In[1:]...)...), turned
}
