package specialize

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes"
)

// Supports reports whether a device runs a node rightly, as it is or once it is decomposed.
type Supports = func(*ir.Node) bool

// slotMultiple is what the keys that a row sees are padded to: the width of the HTP's matrix unit.
const slotMultiple = 32

// LowerAttention replaces the step of a language model by two entries of fixed shapes for one
// sequence: "prefill" takes chunk rows, and "decode" one. Their attention reads the past through
// op.CacheRead and hands new keys and values to op.CacheWrite, both of which the host runs.
//
// It leaves the model alone if the target cannot run attention in that form.
func LowerAttention(m *model.Model, chunk int, supports Supports) (lowered bool, err error) {
	step := m.Entries[0]
	var entries []*model.Entry
	for i, name := range []string{"prefill", "decode"} {
		g, err := LowerStep(step.Graph, []int{chunk, 1}[i], m.Language.Context, supports)
		if g == nil {
			return false, err
		}
		entries = append(entries, &model.Entry{Name: name, Role: model.Role{Decode: i == 1}, Graph: g})
	}
	m.Entries = append(entries, m.Entries[1:]...)
	m.Notes = append(m.Notes, model.Note{Rule: "legalize.attention", Text: fmt.Sprintf(
		"gave attention fixed shapes for the HTP: prefill takes %d rows and decode 1, each over a context of %d", chunk, m.Language.Context)})
	return true, nil
}

// LowerStep returns a copy of a step that takes that many rows, in a context of that many positions,
// with its attention lowered; or nil if the target does not take the result.
func LowerStep(step *ir.Graph, rows, context int, supports Supports) (*ir.Graph, error) {
	g, err := WithRows(step, rows, rows)
	if err != nil {
		return nil, err
	}
	if l := (&lowering{supports: supports, context: context, masks: map[maskKey]*ir.Value{}}); !l.lower(g) {
		return nil, nil
	}
	if err := passes.Simplify(g); err != nil {
		return nil, err
	}
	return g, nil
}

type maskKey struct {
	op.CacheMask
	floor float32 // of its encoding, if it is quantized
}

// lowering rewrites one entry. All reads of the cache go first and all writes last, so that the
// host is needed at the two ends only.
type lowering struct {
	supports      Supports
	context       int
	before, after []*ir.Node
	masks         map[maskKey]*ir.Value
}

func (l *lowering) lower(g *ir.Graph) bool {
	var body []*ir.Node
	for _, n := range g.Nodes {
		o, cached := n.Op.(op.CachedAttention)
		if !cached {
			body = append(body, n)
			continue
		}
		parts := l.attention(o, n)
		if parts == nil || slices.ContainsFunc(parts, func(part *ir.Node) bool { return !l.supports(part) }) {
			return false
		}
		body = append(body, decompose.Splice(parts)...)
	}
	g.Nodes = slices.Concat(l.before, body, l.after)
	return l.before != nil
}

// host makes a node that the host runs, with a name for each result.
func host(o ir.Op, in []*ir.Value, sources []string, names ...string) *ir.Node {
	n := &ir.Node{Op: o, In: slices.Clone(in), Sources: sources}
	types, _ := ir.Infer(o, in)
	for i, t := range types {
		n.Out = append(n.Out, &ir.Value{Type: t, Name: names[i], Def: n})
	}
	return n
}

func (l *lowering) attention(o op.CachedAttention, n *ir.Node) []*ir.Node {
	q, k, v, rows := n.In[0], n.In[1], n.In[2], n.In[0].Dim(0).Size
	if !static(n) || q.Plain().DType != ir.F32 || n.In[3].Def != nil || n.In[4].Def != nil {
		return nil
	}
	past := max(l.context-1-o.FirstVisible(l.context-1), 1)
	slots := (past+rows+slotMultiple-1)/slotMultiple*slotMultiple - rows
	if max(rows, o.HeadDim)*o.Heads*(slots+rows)*ir.F32.Size() > ir.MaxTensorBytes {
		return nil // no tensor could hold the scores, or the keys
	}
	read := host(op.CacheRead{Layer: o.Layer, Heads: o.KVHeads, Dim: o.HeadDim, Slots: slots, Window: o.Window, Half: k.Quant == nil && v.Quant == nil},
		n.In[3:], nil, fmt.Sprintf("past_key_%d", o.Layer), fmt.Sprintf("past_value_%d", o.Layer))
	for i, like := range []*ir.Value{k, v} {
		if like.Quant != nil {
			read.Out[i].DType, read.Out[i].Quant = like.DType, like.Quant
		}
	}
	l.before = append(l.before, read)
	l.after = append(l.after, host(op.CacheWrite{Layer: o.Layer, Heads: o.KVHeads, Dim: o.HeadDim}, n.In[1:], nil))
	inside, floor := encodings(o, q)
	mask := l.mask(maskKey{op.CacheMask{Slots: slots, Window: o.Window}, floor}, n.In[3])
	return decompose.Try(n, decompose.One(func(b *decompose.Builder, n *ir.Node) *ir.Value {
		byHead := func(x *ir.Value, perm ...int) *ir.Value {
			return b.Transpose(b.Reshape(x, 1, rows, -1, o.HeadDim), perm...)
		}
		keys := b.Concat(3, b.Cast(read.Out[0], ir.F32), byHead(k, 0, 2, 3, 1))
		values := b.Concat(2, b.Cast(read.Out[1], ir.F32), byHead(v, 0, 2, 1, 3))
		queries := byHead(b.Scaled(b.Stored(q, widened(q)), float64(o.Scale)), 0, 2, 1, 3)
		y := b.Attend(queries, keys, values, mask, o.Softcap, inside, widened(n.Out[0]))
		return b.Reshape(b.Transpose(y, 0, 2, 1, 3), rows, -1)
	}))
}

func (l *lowering) mask(key maskKey, positions *ir.Value) *ir.Value {
	if l.masks[key] == nil {
		n := host(key.CacheMask, []*ir.Value{positions}, nil, numbered("attention_mask", len(l.masks)))
		if key.floor != 0 {
			stored := over(float64(key.floor), 0)
			n.Out[0].DType, n.Out[0].Quant = stored.DType, stored.Quant
		}
		l.before, l.masks[key] = append(l.before, n), n.Out[0]
	}
	return l.masks[key]
}

// over stands for 16-bit storage of a range.
func over(low, high float64) *ir.Value {
	step := (high - low) / math.MaxUint16
	return &ir.Value{Type: ir.Type{DType: ir.U16, Quant: ir.PerTensor(float32(step), int32(math.Round(-low/step)))}}
}

// widened stands for v's range in 16 bits, or is v if that is not quantized to 8.
func widened(v *ir.Value) *ir.Value {
	scale, zero, quantized := v.Quant.Scalar()
	if !quantized || v.DType == ir.U16 {
		return v
	}
	least, most := v.DType.Range()
	return over((least-float64(zero))*float64(scale), (most-float64(zero))*float64(scale))
}

const (
	// assumedScores bounds the scores of quantized attention that calibration has not measured.
	assumedScores = 64
	// maskMargin is how far a hidden score lies below every other: its weight is under exp(-20).
	maskMargin = 20
)

// encodings chooses the storage inside quantized attention, and the value of a hidden score's
// mask. That is a power of two, so that layers share masks.
func encodings(o op.CachedAttention, q *ir.Value) (inside decompose.Inside, floor float32) {
	if q.Quant == nil {
		return inside, 0
	}
	raw := float64(cmp.Or(o.ScoreBound, assumedScores))
	bound := min(raw, float64(cmp.Or(o.Softcap, float32(raw))))
	hidden := math.Exp2(math.Ceil(math.Log2(2*bound + maskMargin)))
	// A hidden score saturates at the foot of the range.
	return decompose.Inside{Scores: over(-raw, raw), Masked: over(-bound-maskMargin, bound), Weights: over(0, 1)}, float32(-hidden)
}

func static(n *ir.Node) bool {
	return !slices.ContainsFunc(slices.Concat(n.In, n.Out), func(v *ir.Value) bool { return v != nil && !v.Static() })
}
