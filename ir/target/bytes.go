package target

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// ElementBits is the width at which a device without fp32 holds elements of a type: floats
// as fp16, and integers in 32 bits at most.
func ElementBits(d ir.DType) int {
	if d.IsFloat() {
		return 16
	}
	return min(max(d.Bits(), 4), 32)
}

// Bytes is what such a device needs to hold a part, of the given shape, of a tensor
// of type t. The scales of blocks are included.
func Bytes(t *ir.Type, shape []int) int {
	_, inRows := layout.FormatOfRows(t.Layout)
	if _, blocks := layout.FormatOf(t.Layout); (blocks || inRows) && len(shape) > 0 {
		if size, err := layout.Size(t.Layout, shape[0], ir.Count(shape[1:])); err == nil {
			return size
		}
	}
	count := ir.Count(shape)
	bits := count * ElementBits(t.DType)
	if q := t.Quant; q != nil && q.Steps != nil {
		bits += count / q.Block * 4
	} else if q != nil && q.Block > 0 {
		bits += count / q.Block * 16
	}
	return (bits + 7) / 8
}

// WholeBytes is Bytes for all of v, at the bounds of its shape.
func WholeBytes(v *ir.Value) int {
	shape, _ := v.Shape.Bounds()
	return Bytes(&v.Type, shape)
}

// Weights lists the constants that n reads, shapes and axes aside.
func Weights(n *ir.Node) (weights []*ir.Value) {
	for _, v := range n.In {
		if v.IsConst() && (v.DType != ir.I64 || v.Elements() > ir.MaxRank) {
			weights = append(weights, v)
		}
	}
	return weights
}
