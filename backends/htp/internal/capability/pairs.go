package capability

import (
	"math"
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// These facts find the nodes that are right alone, and go wrong when they are fused with a neighbour.

var (
	reshapes = []string{"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
	// The runtime or the compiler may take these out from between two nodes.
	reshapesAndConversions = append([]string{export.Convert}, reshapes...)
)

// maxPassed bounds the nodes that one question looks past.
const maxPassed = 32

// upstream returns the node that makes v, or the first above it that is not one of the passed ops.
// It looks past a file's conversions, which are parts of their nodes' units.
func (s *subject) upstream(v *ir.Value, passed ...string) *ir.ONNXNode {
	t, own := traceFrom(s)
	if at := slices.Index(s.In, v); at >= 0 && s.written != nil {
		v = own.In[at]
	}
	n := t.maker(v)
	for range maxPassed {
		if n == nil || len(n.In) == 0 || n.In[0] == nil || (!slices.Contains(passed, n.Op) && (s.source == nil || !isConversion(n))) {
			break
		}
		n = t.maker(n.In[0])
	}
	return n
}

func isOneOf(n *ir.ONNXNode, ops ...string) bool { return n != nil && slices.Contains(ops, n.Op) }

// madeBy names the ONNX op that makes v.
func madeBy(s *subject, v *ir.Value) []string {
	if n := s.upstream(v); n != nil {
		return []string{n.Op}
	}
	return nil
}

// scaledBy gives the constant scalar of the Mul that makes v.
func scaledBy(s *subject, v *ir.Value) []string {
	if n := s.upstream(v); isOneOf(n, "Mul") {
		for _, operand := range n.In {
			if factor, constant := operand.Float(); constant {
				return words(factor)
			}
		}
	}
	return nil
}

// clipped gives the greatest magnitude that the Clip which makes v lets through.
func clipped(s *subject, v *ir.Value) []string {
	if n := s.upstream(v); isOneOf(n, "Clip") && len(n.In) == 3 {
		low, hasLow := n.In[1].Float()
		if high, hasHigh := n.In[2].Float(); hasLow && hasHigh {
			return words(max(-low, high))
		}
	}
	return nil
}

// fromProduct holds if the data is the result of a matrix product, in any shape and encoding.
func fromProduct(s *subject) bool {
	return isOneOf(s.upstream(s.data(), reshapesAndConversions...), "MatMul", "Gemm", "MatMulNBits")
}

// afterLayer holds for a function of a layer's result. The Sigmoid of a SiLU is not fused into a product.
func afterLayer(s *subject) bool {
	layer := s.upstream(s.data(), reshapes...)
	inSiLU := s.core != nil && (s.core.Op == op.SiLU || s.core.Op == op.Linear{Act: op.SiLU})
	return isOneOf(layer, "Conv") || (isOneOf(layer, "Gemm", "MatMul") && !inSiLU)
}

// afterWideLayer holds for a function of a linear layer's result, if keeping the two apart costs little.
func afterWideLayer(s *subject) bool {
	layer := s.upstream(s.data(), reshapes...)
	return isOneOf(layer, "Gemm") && export.KeepsGeluApart(layer.In[0].Dim(0).Size, layer.In[0].Dim(-1).Size)
}

// afterSquashedSum holds if the data is the Sigmoid, the Tanh or the SiLU of a sum.
func afterSquashedSum(s *subject) bool {
	candidates := []*ir.ONNXNode{s.upstream(s.data())}
	if product := candidates[0]; isOneOf(product, "Mul") {
		for _, v := range product.In {
			candidates = append(candidates, s.upstream(v))
		}
	}
	return slices.ContainsFunc(candidates, func(n *ir.ONNXNode) bool {
		return isOneOf(n, "Sigmoid", "Tanh") && isOneOf(s.upstream(n.In[0]), "Add")
	})
}

func afterTransposedConv(s *subject) bool {
	return isOneOf(s.upstream(s.data(), append([]string{"Transpose", "Relu", "Clip"}, reshapesAndConversions...)...), "ConvTranspose")
}

// reshapedStridedConv holds if the data is a strided Conv's result, in a shape with another first axis.
func reshapedStridedConv(s *subject) bool {
	n := s.upstream(s.data(), reshapes...)
	return isOneOf(n, "Conv") && slices.Max(append([]int{1}, n.Attrs["strides"].Ints...)) > 1 && n.Out[0].Dim(0) != s.data().Dim(0)
}

// regroupsGemm holds for a Reshape after a Gemm after a Reshape, if the shapes at the two ends have the
// same two axes before the last, and differ before those. Attention's heads are split and joined so
// when there are as many as sequences.
func regroupsGemm(s *subject) bool {
	gemm, out := s.upstream(s.data(), reshapes...), s.result()
	if !isOneOf(gemm, "Gemm") {
		return false
	}
	length := func(v *ir.Value, axis int) int {
		if v.Rank() < -axis {
			return 1
		}
		return v.Dim(axis).Size
	}
	t, _ := traceFrom(s)
	n := t.maker(gemm.In[0])
	for range maxPassed {
		if !isOneOf(n, reshapes...) {
			break
		}
		if x := n.In[0]; length(x, -2) == length(out, -2) && length(x, -3) == length(out, -3) && length(x, -4) != length(out, -4) {
			return true
		}
		n = t.maker(n.In[0])
	}
	return false
}

// halvesColumn holds for a Reshape from [a, b, c, 2n, 1], by any steps, to rows of n.
func halvesColumn(s *subject) bool {
	t, n := traceFrom(s)
	for range maxPassed {
		if !isOneOf(n, reshapes...) && (n == nil || s.source == nil || !isConversion(n)) {
			break
		}
		if x := n.In[0]; x.Rank() == 5 && x.Dim(-1).Size == 1 && x.Dim(-2).Size == 2*s.result().Dim(-1).Size {
			return s.result().Rank() < 5
		}
		n = t.maker(n.In[0])
	}
	return false
}

// padsCroppedWidth holds for a padded Conv of an image whose width a Slice or a Split may have cut.
func padsCroppedWidth(s *subject) bool {
	if !s.anyAxis(func(g op.Geometry, a int) bool { return g.Begin[a]+g.End[a] > 0 }) {
		return false
	}
	if n := s.upstream(s.data()); isOneOf(n, "Slice", "Split") {
		return n.In[0].Dim(-1) != s.data().Dim(-1)
	}
	n := s.upstream(s.data(), "Transpose")
	return isOneOf(n, "Slice", "Split") && n.In[0].Rank() == 4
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

// outerProduct holds if two run-time operands have one size, and both broadcast. The fault needs each to be a
// Reshape from one shape. That is not asked, since the runtime and the compiler add Reshapes of their own.
func outerProduct(s *subject) bool {
	x, y := s.data(), s.operand(1)
	return y != nil && !x.IsConst() && !y.IsConst() && x.Elements() == y.Elements() && x.Elements() < s.result().Elements()
}

// wrongAtZero holds for a power whose base may be a zero that the HTP gets wrong. It is right for 0 under a
// positive exponent, and for -0 under an odd one from 3 on.
func wrongAtZero(s *subject) bool {
	base := s.data()
	if base.IsConst() {
		t, err := base.Const.Load()
		return err != nil || slices.Contains(t.Floats(), 0)
	}
	maker := s.upstream(base, reshapes...)
	if exponent, _ := s.operand(1).Float(); exponent > 0 {
		return !isOneOf(maker, "Abs") && (exponent == 1 || math.Mod(exponent, 2) != 1)
	}
	return !keepsFromZero(maker)
}

// keepsFromZero holds for a node that adds an epsilon, or has one as its lower bound.
func keepsFromZero(n *ir.ONNXNode) bool {
	const leastHalf = 0x1p-24
	epsilon := func(v *ir.Value) bool { x, _ := v.Float(); return x >= leastHalf }
	if isOneOf(n, "Clip") {
		return len(n.In) > 1 && epsilon(n.In[1])
	}
	return isOneOf(n, "Add", "Max") && slices.ContainsFunc(n.In, epsilon)
}
