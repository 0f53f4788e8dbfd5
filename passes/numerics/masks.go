package numerics

import (
	"cmp"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
	"github.com/seam/seam/passes/internal/ranges"
)

const ruleMask = "precision.mask"

// hostMask is the source of the nodes that prepare a mask in fp32.
const hostMask = "(attention mask)"

// masks rewrites each masked softmax so that its mask's rows peak at zero. What a fill would have done to a row
// that it hides throughout is then done by factors of zero and one.
type masks struct {
	fills
	graph                *ir.Graph
	kept                 Kept
	switches, hostInputs []*ir.Value
	// visible gives, for the softmaxes that were rewritten, the rows that have a result.
	visible map[*ir.Value]*ir.Value
}

func newMasks(g *ir.Graph, kept Kept) *masks {
	return &masks{
		fills: fills{ranges.Analyze(g), map[*ir.Value]fill{}, map[*ir.Value]*ir.Value{}},
		graph: g, kept: kept, visible: map[*ir.Value]*ir.Value{},
	}
}

// rows is a mask whose rows peak at zero. alive is 0 for a row whose scores are absorbed, and visible for one that
// has no result. Either is nil if it is 1 throughout.
type rows struct{ mask, alive, visible *ir.Value }

func (m *masks) narrow() ([]string, error) {
	var onHost []*ir.Value
	sources, err := sweep(m.graph, func(b *rewrite.Builder, n *ir.Node) *ir.Value {
		s := site{masks: m, b: b, node: n, copies: map[*ir.Value]*ir.Value{}}
		v := s.rewrite()
		onHost = append(onHost, s.onHost...)
		return v
	})
	for _, v := range onHost {
		if v.Def != nil {
			v.Def.Sources = []string{hostMask}
			m.kept.Add(ruleMask, "a mask that is given as real numbers is joined to another, and fp16 would not keep their fills apart",
				"give the model its mask as booleans or integers", v.Def)
		}
	}
	return sources, err
}

// site is the rewrite of one node.
type site struct {
	*masks
	b      *rewrite.Builder
	node   *ir.Node
	copies map[*ir.Value]*ir.Value
	// host says that the mask has fills of unknown size, and so is prepared in fp32, by the nodes of onHost.
	host   bool
	onHost []*ir.Value
}

func (s *site) rewrite() *ir.Value {
	n := s.node
	if visible := s.visible[n.In[0]]; n.Op == op.IsNaN && visible != nil {
		return s.b.Emit(op.Expand{}, with(s.b, op.Less, visible, 0.5), op.Ints(decompose.Sizes(n.Out[0])...))
	}
	if s.kept.has(n) || slices.ContainsFunc(n.In, func(v *ir.Value) bool { return v != nil && !v.Static() }) {
		return nil
	}
	switch o := n.Op.(type) {
	case op.Attention:
		return s.attention(o)
	case op.Softmax:
		return s.softmax(o)
	}
	return nil
}

// needsWork reports whether a mask may hide a whole row that fp16 would then get wrong, and can be mended. A mask that
// is simply an input is left to the envelope.
func (s *site) needsWork(masks []*ir.Value, axis int, causal bool) bool {
	var all fill
	for _, v := range masks {
		f := s.of(v)
		all.size, all.open, all.tangled = max(all.size, f.size), all.open || f.open, all.tangled || f.tangled || f.computed
		for _, input := range f.switches {
			if !slices.Contains(s.switches, input) {
				s.switches = append(s.switches, input)
			}
		}
	}
	switch {
	case all.size == 0 && (!all.open || !causal || all.tangled):
		return false
	case len(masks) == 1 && masks[0].IsConst() && !causal && !hidesRow(masks[0], axis):
		return false
	case all.tangled:
		s.keepTangled()
		return false
	}
	s.host = all.open
	return true
}

func (s *site) keepTangled() {
	nodes := []*ir.Node{s.node}
	for i := 0; i < len(nodes); i++ {
		for _, v := range nodes[i].In {
			if s.known[v].size > 0 && v.Def != nil && !slices.Contains(nodes, v.Def) {
				nodes = append(nodes, v.Def)
			}
		}
	}
	s.kept.Add(ruleMask, "a mask's fill is scaled or mixed with the scores, and fp16 would lose a row that it hides throughout",
		"add the mask to the scores last, right before the softmax", nodes...)
}

// hidesRow reports whether a constant mask has a line along an axis, counted from the end, of nothing but fills.
func hidesRow(mask *ir.Value, axis int) bool {
	t, err := mask.Const.Load()
	if err != nil || -axis > len(t.Shape) {
		return true
	}
	x, length, inner := ir.View[float32](t), t.Shape[len(t.Shape)+axis], ir.Count(t.Shape[len(t.Shape)+axis+1:])
	for line := range len(x) / max(length, 1) {
		start, i := line/inner*length*inner+line%inner, 0
		for i < length && math.Abs(float64(x[start+i*inner])) >= leastFill {
			i++
		}
		if i == length {
			return true
		}
	}
	return false
}

func (s *site) attention(o op.Attention) *ir.Value {
	in := s.node.In
	if len(in) < 4 || !s.needsWork(in[3:], -1, o.Causal) {
		return nil
	}
	mask := s.term(in[3])
	if o.Causal {
		keys, future := in[1].Dim(2).Size, -2.0*infiniteLevel
		if s.host {
			future = math.Inf(-1)
		}
		mask = s.emit(op.Add, mask, decompose.Computed(mask, func(i int) float64 {
			if i%keys > i/keys {
				return future
			}
			return 0
		}, in[0].Dim(2).Size, keys))
	}
	r, q := s.peakAtZero(mask, -1, s.of(in[3])), in[0]
	if o.Causal = false; r.alive != nil {
		q, o.Scale = s.b.Emit(op.Mul, q, with(s.b, op.Mul, r.alive, float64(o.Scale))), 1
	}
	y := s.b.Emit(o, q, in[1], in[2], r.mask)
	if r.visible != nil {
		y = s.b.Emit(op.Mul, y, r.visible)
	}
	return y
}

func (s *site) softmax(o op.Softmax) *ir.Value {
	x := s.node.In[0]
	axis, _ := ir.Axis(o.Axis, x.Rank())
	axis -= x.Rank()
	for axis == -1 && x.Def != nil && op.KeepsBytes(x.Def.Op) && x.Def.In[0].Static() && x.Def.In[0].Dim(-1) == x.Dim(-1) {
		x = x.Def.In[0]
	}
	whole := s.of(x)
	if whole.size == 0 {
		return nil
	}
	// The logarithm of a hidden score's weight is the fill itself, which must be kept.
	terms := s.maskTerms(x)
	if o.Log {
		s.keepTangled()
		return nil
	}
	if !s.needsWork(terms, axis, false) {
		return nil
	}
	scores, mask := s.takeApart(x)
	whole.impure = slices.ContainsFunc(terms, func(v *ir.Value) bool { return s.of(v).impure })
	r := s.peakAtZero(mask, axis, whole)
	if r.alive != nil {
		scores = s.b.Emit(op.Mul, scores, r.alive)
	}
	y := s.b.Emit(op.Softmax{Axis: axis}, s.b.Emit(op.Add, scores, r.mask))
	shape := op.Ints(decompose.Sizes(s.node.Out[0])...)
	if x != s.node.In[0] {
		y = s.b.Emit(op.Reshape{}, y, shape)
	}
	if r.visible != nil && slices.ContainsFunc(s.ranges.Users(s.node.Out[0]), func(n *ir.Node) bool { return n != nil && n.Op == op.IsNaN }) {
		s.visible[y] = s.b.Emit(op.Reshape{}, s.b.Emit(op.Expand{}, r.visible, op.Ints(decompose.Sizes(x)...)), shape)
	}
	return y
}

// sides returns the operand of v's node that holds the scores, and the one that masks them. They are nil if the node
// does not do that.
func (s *site) sides(v *ir.Value) (scores, mask *ir.Value) {
	if v.Def == nil {
		return nil, nil
	}
	in := v.Def.In
	switch v.Def.Op {
	case op.Where{}:
		in = in[1:]
	case op.Add, op.Sub, op.Max:
	default:
		return nil, nil
	}
	for i := 1; i >= 0 && (i == 1 || v.Def.Op != op.Sub); i-- {
		term, rest := s.of(in[i]), s.of(in[1-i])
		// What is added to scores belongs to the mask if it may hold fills, or comes after some.
		added := (v.Def.Op == op.Add || v.Def.Op == op.Sub) && rest.computed && (term.open || rest.size > 0)
		if !term.computed && (added || (term.size > 0 && rest.impure && !in[1-i].IsConst())) {
			return in[1-i], in[i]
		}
	}
	return nil, nil
}

// maskTerms lists what masks the scores in v. If they cannot be taken apart, that includes the scores.
func (s *site) maskTerms(v *ir.Value) (terms []*ir.Value) {
	for {
		scores, mask := s.sides(v)
		if scores == nil {
			break
		}
		if terms = append(terms, mask); v.Def.Op == (op.Where{}) {
			terms = append(terms, v.Def.In[0])
		}
		v = scores
	}
	if f := s.of(v); f.size > 0 {
		f.tangled = true
		s.known[v], terms = f, append(terms, v)
	}
	return terms
}

// takeApart builds scores and a mask whose sum is v. The mask is nil if v has none.
func (s *site) takeApart(v *ir.Value) (scores, mask *ir.Value) {
	inner, term := s.sides(v)
	if inner == nil {
		return v, nil
	}
	n, zero := v.Def, decompose.Number(v, 0)
	scores, mask = s.takeApart(inner)
	if n.Op != (op.Where{}) {
		return scores, s.emit(n.Op, cmp.Or(mask, zero), s.term(term))
	}
	choose := func(kept, replaced *ir.Value) []*ir.Value {
		if n.In[1] == inner {
			return []*ir.Value{s.term(n.In[0]), kept, replaced}
		}
		return []*ir.Value{s.term(n.In[0]), replaced, kept}
	}
	if s.of(term).size < leastAbsorbing {
		scores = s.b.Emit(op.Where{}, choose(scores, zero)...)
	}
	return scores, s.emit(op.Where{}, choose(cmp.Or(mask, zero), s.term(term))...)
}

// term builds a part of the mask again, for where it is to be prepared.
func (s *site) term(v *ir.Value) *ir.Value {
	if !s.host {
		return s.withLevels(s.b, v, s.copies)
	}
	switch f := s.known[v]; {
	case f.size == 0 && !f.open, v.IsConst():
		return v
	case v.Def == nil:
		s.hostInputs = append(s.hostInputs, v)
		return v
	}
	copied := copyOf(s.b, v, s.copies, s.term)
	s.onHost = append(s.onHost, copied)
	return copied
}

func (s *site) emit(o ir.Op, in ...*ir.Value) *ir.Value {
	v := s.b.Emit(o, in...)
	if s.host {
		s.onHost = append(s.onHost, v)
	}
	return v
}

func (s *site) peakAtZero(mask *ir.Value, axis int, f fill) (r rows) {
	top := mask
	if -axis <= mask.Rank() {
		top = s.emit(op.Reduce{Fn: op.ReduceMax, KeepDims: true}, mask, op.Ints(axis))
	}
	with := func(o op.Binary, x *ir.Value, c float64) *ir.Value { return s.emit(o, x, decompose.Number(x, c)) }
	if s.host {
		above := func(c float64) *ir.Value { return s.emit(op.Cast{To: ir.F32}, with(op.Greater, top, c)) }
		r = rows{alive: above(-leastAbsorbing), visible: above(math.Inf(-1))}
		r.mask = s.emit(op.Mul, with(op.Max, s.emit(op.Sub, mask, with(op.Max, top, -math.MaxFloat32)), -infiniteLevel), r.visible)
		return r
	}
	// Levels lie further apart than any bias beside them can reach.
	const margin = moderateLevel / 2
	above := func(level float64) *ir.Value { return s.emit(op.Clip(0, 1), with(op.Add, top, level-margin)) }
	if r.mask = s.emit(op.Sub, mask, top); f.size >= leastAbsorbing {
		r.alive = above(absorbingLevel)
	}
	if math.IsInf(f.size, 0) {
		r.visible = above(infiniteLevel)
	}
	if r.alive != nil && f.impure {
		bare := with(op.Mul, s.emit(op.Clip(-2*moderateLevel, 0), with(op.Add, r.mask, margin)), 4)
		r.mask = s.emit(op.Add, bare, s.emit(op.Mul, r.alive, s.emit(op.Sub, r.mask, bare)))
	}
	return r
}
