package qnn

import (
	"cmp"
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// withRowMajorIntegers returns a copy of n whose integer weights are as ONNX holds them.
func (w *writer) withRowMajorIntegers(n *ir.Node) *ir.Node {
	m := *n
	m.In = slices.Clone(n.In)
	for i, v := range n.In {
		if v.IsConst() && v.Layout.IntegerBits() > 0 {
			w.rowMajor[v.Const] = cmp.Or(w.rowMajor[v.Const], v.Const.RowMajorIntegers())
			m.In[i] = ir.ConstValue(v.Name, w.rowMajor[v.Const])
		}
	}
	return &m
}

// stored returns the name of v as it is stored.
func (w *writer) stored(v *ir.Value) string {
	if v.IsConst() {
		return w.constant(cmp.Or(v.Name, "constant"), v.Const)
	}
	if w.values[v] == "" {
		w.values[v] = w.unique(cmp.Or(v.Name, "value"))
	}
	return w.values[v]
}

// operand returns the name of v's real numbers. Each use of a quantized value gets a
// DequantizeLinear of its own, since the provider puts each into one unit.
func (w *writer) operand(v *ir.Value) string {
	if v == nil {
		return ""
	}
	name := w.stored(v)
	switch {
	case v.Quant != nil:
		inputs, attributes := w.encoding(name, v.Type)
		return w.add("DequantizeLinear", name, append([]string{name}, inputs...), w.unique(name+"/real"), attributes...)
	case isHalf(v.Layout):
		return w.add("Cast", name, []string{name}, w.unique(name+"/real"), onnxwire.IntAttr("to", int64(onnxwire.Float)))
	}
	return name
}

func (w *writer) quantize(from string, to *ir.Value) {
	name := w.stored(to)
	inputs, attributes := w.encoding(name, to.Type)
	w.add("QuantizeLinear", name, append([]string{from}, inputs...), name, attributes...)
}

type encodingKey struct {
	quant *ir.Quant
	dtype ir.DType
}

// encoding returns the scale and zero point operands of a quantized type, and their attributes.
func (w *writer) encoding(name string, t ir.Type) (inputs []string, attributes []*onnxwire.Attribute) {
	q := t.Quant
	if q.Steps != nil {
		return w.blockExpansion(name, t)
	}
	key := encodingKey{q, t.DType}
	if w.encodings[key] == nil {
		w.encodings[key] = []string{w.constant(name+"/scale", q.Scale), w.constant(name+"/zero", zeroPoints(q.Zero, q.Scale.Type, t.DType))}
	}
	if q.Scale.Type.Rank() > 0 {
		attributes = append(attributes, onnxwire.IntAttr("axis", int64(q.Axis)))
	}
	if q.Block > 0 {
		attributes = append(attributes, onnxwire.IntAttr("block_size", int64(q.Block)))
	}
	return w.encodings[key], attributes
}

// blockExpansion writes LPBQ as the provider knows it: the blocks' scales are themselves
// dequantized, from small integers and a scale for each channel.
func (w *writer) blockExpansion(name string, t ir.Type) ([]string, []*onnxwire.Attribute) {
	q, steps := t.Quant, t.Quant.Steps
	if q.Axis == 1 {
		steps = export.Transposed(steps)
	}
	scales := w.add("DequantizeLinear", name, []string{w.constant(name+"/steps", steps), w.constant(name+"/scale", q.Scale)},
		w.unique(name+"/block_scale"), onnxwire.IntAttr("axis", int64(q.Axis)))
	return []string{scales, w.constant(name+"/zero", zeroPoints(nil, steps.Type, t.DType))},
		[]*onnxwire.Attribute{onnxwire.IntAttr("axis", int64(1-q.Axis)), onnxwire.IntAttr("block_size", int64(q.Block))}
}

// zeroPoints returns zero points, which may be nil for zeros, in the type of the codes.
func zeroPoints(zero *ir.Constant, like ir.Type, d ir.DType) *ir.Constant {
	sizes, _ := like.Sizes()
	return ir.Derive(like.WithDType(d), func(in []*ir.Tensor) (*ir.Tensor, error) {
		out := ir.NewTensor(d, sizes...)
		if in[0] != nil {
			out.SetInts(in[0].Ints())
		}
		return out, nil
	}, zero)
}

func isHalf(l layout.Name) bool { return l == layout.F16 || l == layout.F16x32 }

func (w *writer) constant(label string, c *ir.Constant) string {
	if name := w.constants[c]; name != "" {
		return name
	}
	d := c.Type.DType
	if isHalf(c.Type.Layout) && c.Type.Quant == nil {
		d = ir.F16
	}
	sizes, _ := c.Type.Sizes()
	tensor := &onnxwire.Tensor{Name: w.unique(label), DataType: onnxwire.DataTypeOf(d), Dims: wide(sizes)}
	tensor.Load = func() ([]byte, error) {
		t, err := c.Load()
		if err != nil {
			return nil, err
		}
		return onnxwire.Pack(tensor.DataType, elements(t, d)), nil
	}
	w.constants[c], w.initializers = tensor.Name, append(w.initializers, tensor)
	return tensor.Name
}

// elements returns t's stored numbers as type d, row by row, whatever their layout.
func elements(t *ir.Tensor, d ir.DType) []byte {
	if t.Layout == "" || (t.Layout == layout.F16 && d == ir.F16) {
		return t.Data
	}
	rows, columns := t.Shape[0], ir.Count(t.Shape[1:])
	data, row := make([]byte, 0, rows*columns*d.Size()), ir.NewTensor(ir.F32, columns)
	for r := range rows {
		layout.UnpackRow(t.Layout, t.Data, rows, columns, r, ir.View[float32](row))
		data = append(data, ir.FromFloats(d, row.Floats(), columns).Data...)
	}
	return data
}
