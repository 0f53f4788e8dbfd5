// Package export lowers a core node to ONNX nodes. Placement checks those and the export
// writes them, so that the two cannot disagree. It may change in any release.
//
// Quantized values keep their types there: a node over them stands for a QDQ unit, with a
// DequantizeLinear before each quantized operand and a QuantizeLinear after each quantized result.
package export

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

const (
	// Opset is the version in which nodes are exported, unless a node's Opset is a later one.
	Opset = 21
	// Microsoft is the domain of ONNX Runtime's own ops.
	Microsoft = "com.microsoft"
	// Convert is the Op of a unit that is only its DequantizeLinear and QuantizeLinear.
	Convert = "Convert"
)

// Node returns the ONNX nodes that compute n's results from its operands, in order. A node with
// subgraphs is exported without them. It reads no weight.
func Node(n *ir.Node) ([]*ir.ONNXNode, error) {
	for _, recipe := range []decompose.Recipe{rotateCodes, normalizeByHead, decompose.Unfuse, splitHeads, shapeProduct, roundInput, rescale} {
		parts := decompose.Try(n, recipe)
		if parts == nil {
			continue
		}
		var all []*ir.ONNXNode
		for _, part := range parts {
			exported, err := Node(part)
			if err != nil {
				return nil, err
			}
			all = append(all, exported...)
		}
		return all, nil
	}
	x := &ir.ONNXNode{Name: n.Label(), Opset: Opset, In: slices.Clone(n.In), Out: n.Out}
	for _, family := range []func(*ir.ONNXNode, *ir.Node){elementwise, movement, blocks, layer, other} {
		if family(x, n); x.Op != "" {
			return []*ir.ONNXNode{x}, nil
		}
	}
	return nil, fmt.Errorf("%s has no form in ONNX", n.Op.Name())
}

// rescale exports a change of encoding within one integer type as a product with 1. As a bare pair of
// conversions, the runtime would merge it into the unit before it, and so break that unit up.
var rescale = decompose.One(func(b *decompose.Builder, n *ir.Node) *ir.Value {
	if _, converts := n.Op.(op.Convert); !converts || n.In[0].Quant == nil || n.In[0].IsConst() || n.In[0].DType != n.Out[0].DType {
		return nil
	}
	if unsigned := decompose.Unsigned(n.Out[0]); unsigned != nil { // a product of signed codes may wrap
		return b.Emit(op.Convert{}, b.Stored(n.In[0], unsigned))
	}
	return b.Mul(n.In[0], decompose.Exact(n.In[0], 1))
})

type attrs = map[string]ir.Attr

func flag(set bool) ir.Attr {
	if set {
		return ir.IntAttr(1)
	}
	return ir.IntAttr(0)
}

// axisOf counts an axis from the front, where the rank is known.
func axisOf(axis int, v *ir.Value) ir.Attr {
	if axis < 0 && !v.Unranked {
		axis += v.Rank()
	}
	return ir.IntAttr(axis)
}

func elementwise(x *ir.ONNXNode, n *ir.Node) {
	switch o := n.Op.(type) {
	case op.Unary:
		unary(x, o)
	case op.Binary:
		binary(x, o)
	case op.Where:
		x.Op = "Where"
	case op.Convert:
		x.Op = Convert
	case op.Cast:
		x.Op, x.Attrs = "Cast", attrs{"to": elementType(o.To)}
		if o.To.IsFloat() && o.To.Bits() <= 8 {
			x.Attrs["saturate"] = flag(o.Saturate)
		}
	case op.QuantizeLinear:
		x.Op, x.Attrs = "QuantizeLinear", attrs{"axis": ir.IntAttr(o.Axis), "block_size": ir.IntAttr(o.Block)}
		if n.Operand(2) == nil {
			x.Attrs["output_dtype"] = elementType(o.To)
		}
		if o.To.IsFloat() {
			x.Attrs["saturate"] = flag(o.Saturate)
		}
	case op.DequantizeLinear:
		x.Op, x.Attrs = "DequantizeLinear", attrs{"axis": ir.IntAttr(o.Axis), "block_size": ir.IntAttr(o.Block)}
		if o.To != n.In[1].DType {
			x.Opset, x.Attrs["output_dtype"] = 23, elementType(o.To)
		}
	}
}

func elementType(d ir.DType) ir.Attr { return ir.IntAttr(int(onnxwire.DataTypeOf(d))) }

func unary(x *ir.ONNXNode, o op.Unary) {
	alpha := ir.FloatAttr(o.Alpha)
	switch o.Fn {
	case op.Gelu.Fn:
		x.Op = "Gelu"
	case op.GeluTanh.Fn:
		x.Op, x.Attrs = "Gelu", attrs{"approximate": ir.StringAttr("tanh")}
	case op.FnLeakyRelu:
		x.Op, x.Attrs = "LeakyRelu", attrs{"alpha": alpha}
	case op.FnElu:
		x.Op, x.Attrs = "Elu", attrs{"alpha": alpha}
	case op.FnHardSigmoid:
		x.Op, x.Attrs = "HardSigmoid", attrs{"alpha": alpha, "beta": ir.FloatAttr(o.Beta)}
	case op.FnClip:
		x.Op = "Clip"
		lowest, highest := x.In[0].Plain().DType.Range()
		for _, bound := range []float64{float64(o.Alpha), float64(o.Beta)} {
			var v *ir.Value
			if !math.IsInf(bound, 0) {
				v = decompose.Number(x.In[0], min(max(bound, lowest), highest))
			}
			x.In = append(x.In, v)
		}
	default:
		x.Op = o.ONNX()
	}
}

func binary(x *ir.ONNXNode, o op.Binary) {
	switch o {
	case op.FMod:
		x.Op, x.Attrs = "Mod", attrs{"fmod": flag(true)}
	case op.ShiftLeft:
		x.Op, x.Attrs = "BitShift", attrs{"direction": ir.StringAttr("LEFT")}
	case op.ShiftRight:
		x.Op, x.Attrs = "BitShift", attrs{"direction": ir.StringAttr("RIGHT")}
	default:
		x.Op = o.ONNX()
	}
}

func movement(x *ir.ONNXNode, n *ir.Node) {
	if op.KeepsBytes(n.Op) && n.Out[0].Static() {
		sizes := decompose.Sizes(n.Out[0])
		x.Op, x.In = "Reshape", []*ir.Value{n.In[0], op.Ints(sizes...)}
		x.Attrs = attrs{"allowzero": flag(slices.Contains(sizes, 0))}
		return
	}
	switch o := n.Op.(type) {
	case op.Reshape:
		x.Op, x.Attrs = "Reshape", attrs{"allowzero": flag(o.AllowZero)}
	case op.Squeeze:
		x.Op = "Squeeze"
	case op.Unsqueeze:
		x.Op = "Unsqueeze"
	case op.Shape:
		x.Op = "Shape"
	case op.Expand:
		x.Op = "Expand"
	case op.Tile:
		x.Op = "Tile"
	case op.Transpose:
		if x.Op = "Transpose"; len(o.Perm) > 0 {
			x.Attrs = attrs{"perm": ir.IntsAttr(o.Perm...)}
		}
	case op.Concat:
		x.Op, x.Attrs = "Concat", attrs{"axis": axisOf(o.Axis, n.Out[0])}
	case op.Split:
		x.Op, x.Attrs, x.In = "Split", attrs{"axis": axisOf(o.Axis, n.In[0])}, append(x.In, op.Ints(o.Sizes...))
	case op.Gather:
		x.Op, x.Attrs = "Gather", attrs{"axis": axisOf(o.Axis, n.In[0])}
	case op.Slice:
		slice(x, n)
	case op.Pad:
		pad(x, o, n)
	case op.If:
		x.Op, x.In = "If", x.In[:1]
	case op.Loop:
		x.Op, x.In = "Loop", x.In[:min(len(x.In), 2+o.Carried)]
	}
}

// slice gives a static Slice bounds that are in range, on only the axes that it cuts.
func slice(x *ir.ONNXNode, n *ir.Node) {
	x.Op = "Slice"
	spans, known := op.SliceSpans(n)
	if !known || !n.In[0].Static() || n.Out[0].Elements() == 0 {
		return
	}
	var starts, ends, axes, steps []int
	for axis, s := range spans {
		length := n.In[0].Dim(axis).Size
		if s.Count == 1 {
			s.Step = 1
		}
		if s == (op.Span{Step: 1, Count: length}) && (axes != nil || axis < len(spans)-1) {
			continue
		}
		end := s.Start + (s.Count-1)*s.Step + 1
		if s.Step < 0 {
			end -= 2 + length // counted from the end, so that it can lie before the first element
		}
		starts, ends, axes, steps = append(starts, s.Start), append(ends, end), append(axes, axis), append(steps, s.Step)
	}
	x.In = []*ir.Value{n.In[0], op.Ints(starts...), op.Ints(ends...), op.Ints(axes...), op.Ints(steps...)}
}

// PadAmounts resolves a Pad node whose amounts are constants.
func PadAmounts(n *ir.Node) (begin, end []int, ok bool) {
	pads, known := n.In[1].Ints()
	axes, axesKnown := n.Operand(3).Ints()
	if !known || n.In[0].Unranked || (n.Operand(3) != nil && !axesKnown) {
		return nil, nil, false
	}
	begin, end, err := op.Pad{}.Amounts(n.In[0].Rank(), pads, axes)
	return begin, end, err == nil
}

func pad(x *ir.ONNXNode, o op.Pad, n *ir.Node) {
	x.Op, x.Attrs = "Pad", attrs{"mode": ir.StringAttr(string(cmp.Or(o.Mode, op.PadConstant)))}
	if begin, end, ok := PadAmounts(n); ok {
		x.In = x.In[:min(3, len(x.In))]
		x.In[1] = op.Ints(slices.Concat(begin, end)...)
	}
}
