package capability

import (
	"cmp"
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
)

// The provider runs ops on images with the channels last, and ONNX Runtime pushes the Transpose
// that undoes this as far down the graph as it goes. It does the same to a Transpose of the model's
// own that moves the channels to either end. So a Transpose can land on a type that has none.

var (
	imageOps = []string{"AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool", "GlobalMaxPool",
		"GridSample", "GroupNormalization", "InstanceNormalization", "LRN", "MaxPool", "Resize", "SpaceToDepth", "Upsample"}
	// No Transpose is pushed through these.
	layoutBarriers = []string{"CumSum", "Einsum", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Gemm", "LayerNormalization",
		"MatMul", "RMSNormalization", "ScatterElements", "ScatterND", "TopK"}
)

// maxTraced bounds the values that one question visits, so that checking a graph takes linear time.
const maxTraced = 256

// resultTransposed holds if the runtime pushes a Transpose past the node, onto its result.
func resultTransposed(s *subject) bool {
	t, n := traceFrom(s)
	return !slices.IsSorted(t.orderAfter(n, s.result()))
}

// reshapesTransposedSquare holds if a Transpose from [n, 1, n] to [1, n, n] reaches the node, and
// the node's result is not that matrix.
func reshapesTransposedSquare(s *subject) bool {
	x := s.data()
	if x.Rank() < 3 || x.Rank() > 4 {
		return false
	}
	side := x.Dim(-1).Size
	if side < 2 || x.Dim(-2).Size != side || x.Elements() != side*side || slices.Equal(decompose.Sizes(s.result()), []int{side, side}) {
		return false
	}
	t, n := traceFrom(s)
	order := t.orderOn(n.In[0])
	return slices.Equal(order, []int{1, 2, 0}) || slices.Equal(order, []int{0, 2, 3, 1})
}

// layoutTrace walks up from a node to the Transpose that reaches it.
type layoutTrace struct {
	source   *sourceGraph
	exported map[*ir.Value]*ir.ONNXNode // the makers of values, where there is no source graph
	seen     map[*ir.Value]bool
}

// traceFrom returns a trace, and the subject's node with its true operands: the subject's own may be
// stand-ins for quantized values, which have no makers.
func traceFrom(s *subject) (layoutTrace, *ir.ONNXNode) {
	t := layoutTrace{source: s.source, exported: map[*ir.Value]*ir.ONNXNode{}, seen: map[*ir.Value]bool{}}
	t.export(s.core)
	return t, cmp.Or(s.written, t.exported[s.result()], s.ONNXNode)
}

func (t layoutTrace) maker(v *ir.Value) *ir.ONNXNode {
	if t.source != nil {
		return t.source.maker[v]
	}
	if t.exported[v] == nil {
		t.export(v.Def)
	}
	return t.exported[v]
}

func (t layoutTrace) export(n *ir.Node) {
	if n == nil {
		return
	}
	sample := export.Sample(n)
	units, _ := export.Node(sample) // an op without an export is on the CPU, where the trace ends
	for _, x := range units {
		for _, out := range x.Out {
			t.exported[out] = x
		}
	}
	if sample != n {
		t.exported[n.Out[0]] = t.exported[sample.Out[0]]
	}
}

// orderOn returns the order of the Transpose that comes to make v, or nil.
func (t layoutTrace) orderOn(v *ir.Value) []int {
	if v == nil || v.Rank() < 2 || t.seen[v] || len(t.seen) == maxTraced {
		return nil
	}
	t.seen[v] = true
	if n := t.maker(v); n != nil {
		return t.orderAfter(n, v)
	}
	return nil
}

// orderAfter returns the order of the Transpose that comes to stand after n, on out, or nil.
func (t layoutTrace) orderAfter(n *ir.ONNXNode, out *ir.Value) []int {
	switch {
	case len(n.In) == 0 || n.In[0] == nil || slices.Contains(layoutBarriers, n.Op):
		return nil
	case slices.Contains(imageOps, n.Op):
		return channelsFirst(out.Rank())
	case n.Op == "Transpose":
		return composed(t.orderOn(n.In[0]), n.Attrs["perm"].Ints)
	case n.Op == "Reshape":
		if moved := unitAxesMoved(n.In[0], out); moved != nil {
			if order := t.orderOn(n.In[0]); order != nil {
				return composed(order, moved)
			}
		}
		return nil
	}
	for _, v := range n.In {
		switch order := t.orderOn(v); {
		case slices.IsSorted(order), !movesChannels(order) && !isConversion(n) && n.Op != export.Convert && out.Elements() >= v.Elements():
			// Other Transposes are pushed only to where there is less to move.
		case len(order) == out.Rank():
			return order
		case len(order) == out.Rank()+1 && (n.Op == "ArgMax" || n.Op == "ArgMin"):
			if axis, err := ir.Axis(n.Int("axis", 0), len(order)); err == nil {
				return withoutAxis(order, axis)
			}
		default: // the order is not worked out, and taken to be one that goes on
			return channelsFirst(out.Rank())
		}
	}
	return nil
}

func movesChannels(order []int) bool {
	return slices.Equal(order, channelsFirst(len(order))) || slices.Equal(order, channelsLast(len(order)))
}

// unitAxesMoved returns the order of the Transpose that the runtime takes a Reshape for, or nil.
func unitAxesMoved(x, out *ir.Value) (order []int) {
	if x.Rank() != out.Rank() || !x.Static() || !out.Static() {
		return nil
	}
	left := decompose.Sizes(x)
	for _, size := range decompose.Sizes(out) {
		from := slices.Index(left, size)
		if from < 0 {
			return nil
		}
		order, left[from] = append(order, from), -1
	}
	return order
}

// composed returns the order of two Transposes in a row, of which the first may be absent.
func composed(first, second []int) []int {
	both := slices.Clone(second)
	for i, axis := range second {
		if axis >= 0 && axis < len(first) {
			both[i] = first[axis]
		}
	}
	return both
}

// withoutAxis returns what is left of an order when one axis of its result is dropped.
func withoutAxis(order []int, axis int) []int {
	var left []int
	for _, from := range order {
		if from > order[axis] {
			left = append(left, from-1)
		} else if from < order[axis] {
			left = append(left, from)
		}
	}
	return left
}

// channelsFirst is the order that makes the last axis the second.
func channelsFirst(rank int) []int {
	if rank < 3 {
		return nil
	}
	order := []int{0, rank - 1}
	for axis := 1; axis < rank-1; axis++ {
		order = append(order, axis)
	}
	return order
}

// channelsLast is the order that makes the second axis the last.
func channelsLast(rank int) []int {
	order := []int{0}
	for axis := 2; axis < rank; axis++ {
		order = append(order, axis)
	}
	return append(order, 1)
}
