package onnxwire

// record is a message that lists pointers to its fields, each at its number in onnx.proto. The reader
// and the writer both follow that list.
type record interface{ numbered() []any }

// explicit is a string that is written even if it is empty.
type explicit struct{ *string }

func (m *Model) numbered() []any {
	return []any{1: &m.IRVersion, 2: &m.ProducerName, 3: &m.ProducerVersion, 7: &m.Graph, 8: &m.Opsets, 14: &m.Metadata, 25: &m.Functions}
}

func (o *Opset) numbered() []any { return []any{1: explicit{&o.Domain}, 2: &o.Version} }

func (e *Entry) numbered() []any { return []any{1: explicit{&e.Key}, 2: explicit{&e.Value}} }

func (g *Graph) numbered() []any {
	return []any{1: &g.Nodes, 2: &g.Name, 5: &g.Initializers, 11: &g.Inputs, 12: &g.Outputs, 13: &g.ValueInfo, 15: &g.SparseInitializers}
}

func (f *Function) numbered() []any {
	return []any{1: &f.Name, 4: &f.Inputs, 5: &f.Outputs, 7: &f.Nodes, 9: &f.Opsets, 10: &f.Domain, 11: &f.Defaults, 13: &f.Overload}
}

func (n *Node) numbered() []any {
	return []any{1: &n.Inputs, 2: &n.Outputs, 3: &n.Name, 4: &n.Op, 5: &n.Attributes, 7: &n.Domain, 8: &n.Overload}
}

func (s *SparseTensor) numbered() []any { return []any{1: &s.Values, 2: &s.Indices, 3: &s.Dims} }

func (v *ValueInfo) numbered() []any { return []any{1: &v.Name, 2: &v.Type} }

func (a *Attribute) numbered() []any {
	return []any{1: &a.Name, 2: &a.Float, 3: &a.Int, 4: explicit{&a.String}, 5: &a.Tensor, 6: &a.Graph,
		7: &a.Floats, 8: &a.Ints, 9: &a.Strings, 14: &a.Type, attrRef: &a.Ref, 22: &a.Sparse}
}

// attributeKinds gives the kind of value that each field of an Attribute holds.
var attributeKinds = [...]AttributeKind{2: KindFloat, 3: KindInt, 4: KindString, 5: KindTensor, 6: KindGraph,
	7: KindFloats, 8: KindInts, 9: KindStrings, 14: KindType, 22: KindSparseTensor}

// The numbers of the fields that need more than that.
const (
	attrKind = 20
	attrRef  = 21

	tensorDims     = 1
	tensorDataType = 2
	tensorFloats   = 4
	tensorInt32s   = 5
	tensorInt64s   = 7
	tensorName     = 8
	tensorRaw      = 9
	tensorDoubles  = 10
	tensorUint64s  = 11
	tensorExternal = 13
	tensorLocation = 14

	typeTensor   = 1
	typeSequence = 4
	typeMap      = 5
	typeOpaque   = 7
	typeSparse   = 8
	typeOptional = 9
	typeElem     = 1 // within each of the above
	typeShape    = 2

	shapeDim = 1
	dimSize  = 1
	dimName  = 2
)

// locationExternal is the value of tensorLocation for data in another file.
const locationExternal = 1
