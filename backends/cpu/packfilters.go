package cpu

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// readsFilterPanels reports whether n is a convolution whose kernel reads a packed weight in place.
func readsFilterPanels(n *ir.Node) bool {
	_, hasKernel := onChannelsLast(n)
	switch n.Op.(type) {
	case op.Conv, op.DynamicConv, op.ConvTranspose:
		return hasKernel
	}
	return false
}

// filtersInPanels returns a convolution's weight in panels, or nil if it is not of plain F32. As fp16,
// it saturates.
func filtersInPanels(c *ir.Constant, half bool) *ir.Constant {
	t := c.Type
	if t.DType != ir.F32 || t.Layout != "" || t.Elements() == 0 {
		return nil
	}
	sizes, _ := t.Sizes()
	rows, columns, taps := sizes[0], ir.Count(sizes[1:]), ir.Count(sizes[2:])
	if t.Layout = layout.ByTap(layout.F32x32, taps); half {
		t.Layout = layout.ByTap(layout.F16x32, taps)
	}
	return ir.Derive(t, func(in []*ir.Tensor) (_ *ir.Tensor, err error) {
		var out ir.Tensor
		byTap := ir.NewTensor(ir.F32, rows, columns)
		for r := range rows {
			layout.OrderByTap(floatsOf(byTap)[r*columns:], floatsOf(in[0])[r*columns:][:columns], taps)
		}
		if half {
			out.Data, err = packSaturated(byTap, rows, columns)
		} else {
			out.Data, err = layout.Interleave(layout.F32x32, byTap.Data, rows, columns)
		}
		return &out, err
	}, c)
}
