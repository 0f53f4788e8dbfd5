package passes

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// fuseIntegerProduct makes one node of dynamic quantization as ONNX spells it:
//
//	codes, scale, zero = DynamicQuantize(x)
//	Cast(MatMulInteger(codes, w, zero, wZero)) * (scale * wScale)
//
// and likewise for ConvInteger.
func fuseIntegerProduct(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Mul {
		return nil
	}
	for _, pair := range eitherOrder(n.In) {
		cast := operandsOf(pair[0], op.Cast{To: ir.F32})
		if cast == nil || cast[0].Def == nil || len(cast[0].Def.In) < 3 || !cast[0].Def.In[1].IsConst() {
			continue
		}
		product := cast[0].Def
		if _, dynamic := ir.DefinedBy[op.DynamicQuantize](product.In[0]); !dynamic {
			continue
		}
		rounding := product.In[0].Def
		if product.In[0] != rounding.Out[0] || product.In[2] != rounding.Out[2] {
			continue
		}
		for _, scales := range eitherOrder(operandsOf(pair[1], op.Mul)) {
			if scales[0] == rounding.Out[1] {
				return dynamicLayer(b, product, rounding.In[0], scales[1])
			}
		}
	}
	return nil
}

// dynamicLayer returns the integer product of x as one node, or nil unless the weight's scale
// and zero point each serve the whole of it or one of its output channels.
func dynamicLayer(b *rewrite.Builder, product *ir.Node, x, scale *ir.Value) *ir.Value {
	w, zero := product.In[1], product.Operand(3)
	weight := func(resultAxis, axis int) *ir.Value {
		if !runsAlong(scale, product.Out[0], resultAxis) || (zero != nil && !runsAlong(zero, w, axis)) {
			return nil
		}
		if q := encodingOf(w.Type, scale, zero, axis, 0); q != nil {
			return encoded(w, q)
		}
		return nil
	}
	switch o := product.Op.(type) {
	case op.MatMulInteger:
		if w := weight(product.Out[0].Rank()-1, 1); w != nil && w.Rank() == 2 {
			return b.Emit(op.DynamicLinear{}, x, ir.ConstValue(w.Name, transposed(w.Const)))
		}
	case op.ConvInteger:
		if w := weight(1, 0); w != nil {
			return b.Emit(op.DynamicConv(o), x, w)
		}
	}
	return nil
}

// runsAlong is alongAxis that also takes a scalar, whatever is known of x.
func runsAlong(c, x *ir.Value, axis int) bool {
	_, single := scalar(c, x)
	return single || alongAxis(c, x, axis)
}

// attachBias moves a constant that is added to each channel into the quantized layer before
// it. The constant may be quantized too.
func attachBias(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != op.Add {
		return nil
	}
	for _, pair := range eitherOrder(n.In) {
		y, bias := pair[0], pair[1]
		if !interior(b, y) || len(y.Def.In) != 2 || y.Def.In[1] == nil || y.Def.In[1].Quant == nil || !bias.IsConst() {
			continue
		}
		axis, ok := channelAxis(y.Def)
		switch {
		case !ok:
			continue
		case alongAxis(bias, y, axis):
			bias = vector(b, bias, y.Dim(axis).Size)
		case axis != y.Rank()-1 || bias.Rank() != 1 || bias.Dim(0) != y.Dim(axis):
			continue
		}
		return b.Emit(y.Def.Op, y.Def.In[0], y.Def.In[1], bias)
	}
	return nil
}

// channelAxis returns the axis of the output channels of a layer that has no activation yet.
func channelAxis(n *ir.Node) (axis int, ok bool) {
	var none op.Unary
	switch o := n.Op.(type) {
	case op.Linear:
		return n.Out[0].Rank() - 1, o.Act == none
	case op.DynamicLinear:
		return n.Out[0].Rank() - 1, o.Act == none
	case op.Conv:
		return 1, o.Act == none
	case op.DynamicConv:
		return 1, o.Act == none
	}
	return 0, false
}

// fuseDynamicActivation is fuseActivation for the layers that round their input.
func fuseDynamicActivation(b *rewrite.Builder, n *ir.Node) *ir.Value {
	act, ok := n.Op.(op.Unary)
	if !ok || !op.Has(act, op.Fusable) || !interior(b, n.In[0]) {
		return nil
	}
	layer := n.In[0].Def
	if _, bare := channelAxis(layer); !bare {
		return nil
	}
	switch o := layer.Op.(type) {
	case op.DynamicLinear:
		o.Act = act
		return b.Emit(o, layer.In...)
	case op.DynamicConv:
		o.Act = act
		return b.Emit(o, layer.In...)
	}
	return nil
}
