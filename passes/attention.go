package passes

import (
	"cmp"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// scores is Scale * q kᵀ + mask, taken apart.
type scores struct {
	q, keysTransposed *ir.Value
	scale             float64
	mask              *ir.Value // nil if there is none
	unsure            bool      // open dimensions leave room for operands that broadcast against each other
}

// fuseAttention recognizes softmax(scale * q kᵀ + mask) v, on tensors of rank 3 or 4.
func fuseAttention(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != (op.MatMul{}) {
		return nil
	}
	weights, v := withoutNaNGuard(b, n.In[0]), n.In[1]
	softmax, ok := ir.DefinedBy[op.Softmax](weights)
	if !ok || softmax.Log || weights.Quant != nil || !isLastAxis(softmax.Axis, weights) || !interior(b, n.In[0]) {
		return nil
	}
	s, ok := takeScoresApart(b, weights.Def.In[0], 2)
	if !ok || !s.fits(v) {
		return nil
	}
	q, k := s.q, b.Emit(op.Transpose{Perm: swapLastTwo(v.Rank())}, s.keysTransposed)
	attention := op.Attention{Scale: float32(s.scale), Broadcasts: s.unsure}
	if v.Rank() == 4 {
		return b.Emit(attention, q, k, v, s.mask)
	}
	batch := func(x *ir.Value) *ir.Value { return b.Emit(op.Unsqueeze{}, x, op.Ints(0)) }
	return b.Emit(op.Squeeze{}, b.Emit(attention, batch(q), batch(k), batch(v), s.mask), op.Ints(0))
}

// withoutNaNGuard returns p for where(isnan(p), 0, p), with which PyTorch zeroes fully masked
// rows. Attention does the same.
func withoutNaNGuard(b *rewrite.Builder, v *ir.Value) *ir.Value {
	in := operandsOf(v, op.Where{})
	if in == nil {
		return v
	}
	tested := operandsOf(in[0], op.IsNaN)
	if zero, ok := scalar(in[1], in[2]); !ok || zero != 0 || tested == nil || tested[0] != in[2] || b.Uses(in[2]) != 2 {
		return v
	}
	return in[2]
}

// takeScoresApart looks through at most the given number of added masks.
func takeScoresApart(b *rewrite.Builder, v *ir.Value, masks int) (s scores, ok bool) {
	if !interior(b, v) {
		return s, false
	}
	for _, pair := range eitherOrder(operandsOf(v, op.Add)) {
		if masks == 0 {
			break
		}
		if s, ok = takeScoresApart(b, pair[0], masks-1); ok && s.admits(pair[1], pair[0]) {
			if s.mask == nil {
				s.mask = pair[1]
			} else {
				s.mask = b.Emit(op.Add, s.mask, pair[1])
			}
			return s, true
		}
	}
	if in := operandsOf(v, op.Where{}); in != nil && masks > 0 {
		return maskedByWhere(b, in, masks)
	}
	raw, scale := scaledBy(v)
	in := operandsOf(raw, op.MatMul{})
	if in == nil || !interior(b, raw) {
		return s, false
	}
	q, qScale := scaledBy(in[0])
	k, kScale := scaledBy(in[1])
	return scores{q: q, keysTransposed: k, scale: scale * qScale * kScale}, true
}

// maskedByWhere treats where(c, scores + mask, low) as scores + where(c, mask, low). That is
// exact when low is so large that adding a score leaves it as it is. Adding the mask to low
// would not be: the sum can overflow.
func maskedByWhere(b *rewrite.Builder, in []*ir.Value, masks int) (s scores, ok bool) {
	const absorbing = -1e30
	for i, pair := range eitherOrder(in[1:]) {
		if low, isScalar := scalar(pair[1], pair[0]); !isScalar || low > absorbing || math.IsNaN(low) {
			continue
		}
		if s, ok = takeScoresApart(b, pair[0], masks-1); ok && s.admits(in[0], pair[0]) {
			choices := slices.Clone(in)
			choices[1+i] = cmp.Or(s.mask, ir.Const(ir.NewTensor(pair[0].DType)))
			s.mask = b.Emit(op.Where{}, choices...)
			return s, true
		}
	}
	return s, false
}

// admits reports whether broadcasting mask against x can leave x's shape, and notes if that is not sure.
func (s *scores) admits(mask, x *ir.Value) bool {
	if mask.Unranked || x.Unranked || mask.Quant != nil {
		return false
	}
	wide, err := ir.Broadcast(x.Shape, mask.Shape)
	s.unsure = s.unsure || !slices.Equal(wide, x.Shape) || slices.Contains(wide, ir.Unknown)
	return err == nil && slices.EqualFunc(wide, x.Shape, mayAgree)
}

// fits reports whether q, k and v have the same heads and can have the same batch, and notes if that is not sure.
func (s *scores) fits(v *ir.Value) bool {
	rank := v.Rank()
	if rank != 3 && rank != 4 {
		return false
	}
	for _, x := range []*ir.Value{s.q, s.keysTransposed, v} {
		if x.Quant != nil || x.Rank() != rank || x.Dim(-3) != v.Dim(-3) || !mayAgree(x.Dim(0), v.Dim(0)) {
			return false
		}
		s.unsure = s.unsure || x.Dim(0) != v.Dim(0) || slices.Contains(x.Shape[:rank-2], ir.Unknown)
	}
	return true
}

func mayAgree(a, b ir.Dim) bool { return a == b || !a.Known() || !b.Known() }

func swapLastTwo(rank int) []int {
	perm := []int{0, 1, 2, 3}[:rank]
	perm[rank-2], perm[rank-1] = perm[rank-1], perm[rank-2]
	return perm
}
