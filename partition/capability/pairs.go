package capability

import (
	"slices"

	"github.com/seam/seam/ir"
)

// These facts find the nodes that are right alone, and go wrong when they are fused with a neighbour.

// madeBy names the ONNX op that makes v.
func madeBy(s *subject, v *ir.Value) []string {
	t, _ := traceFrom(s)
	if n := t.maker(v); n != nil {
		return []string{n.Op}
	}
	return nil
}

// scaledBy gives the constant scalar of the Mul that makes v.
func scaledBy(s *subject, v *ir.Value) []string {
	t, _ := traceFrom(s)
	if n := t.maker(v); n != nil && n.Op == "Mul" {
		for _, operand := range n.In {
			if factor, constant := operand.Float(); constant {
				return words(factor)
			}
		}
	}
	return nil
}

// depthAxes lists the axes of v that the HTP may hold innermost: the last, and an image's channels.
func depthAxes(v *ir.Value) []int {
	if v.Rank() > 2 {
		return []int{1, v.Rank() - 1}
	}
	return []int{v.Rank() - 1}[:min(v.Rank(), 1)]
}

// scalesNarrowSum holds if an operand is a sum with a constant of several elements, and is short
// along an axis that may be innermost.
func scalesNarrowSum(s *subject) bool {
	t, _ := traceFrom(s)
	return slices.ContainsFunc(s.In, func(v *ir.Value) bool {
		if v == nil || !slices.ContainsFunc(depthAxes(v), func(axis int) bool { return v.Dim(axis).Size < 32 }) {
			return false
		}
		sum := t.maker(v)
		return sum != nil && sum.Op == "Add" && slices.ContainsFunc(sum.In, func(v *ir.Value) bool { return v.IsConst() && v.Elements() > 1 })
	})
}

func padsDepthEnd(s *subject) bool {
	pads, _ := s.operand(1).Ints()
	pads = append(pads, s.Attrs["pads"].Ints...)
	rank := s.data().Rank()
	return s.Op == "Pad" && len(pads) == 2*rank &&
		slices.ContainsFunc(depthAxes(s.data()), func(axis int) bool { return pads[axis] <= 0 && pads[rank+axis] > 0 })
}
