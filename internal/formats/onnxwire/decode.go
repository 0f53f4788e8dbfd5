package onnxwire

import (
	"fmt"
	"slices"
	"strconv"
)

// Decode reads a model. Its tensors alias data, which must outlive them.
func Decode(data []byte) (*Model, error) {
	var d decoder
	m := d.model(data)
	if d.err != nil {
		return nil, d.err
	}
	if m.Graph == nil {
		return nil, fmt.Errorf("%w: it holds no graph", ErrMalformed)
	}
	return m, nil
}

// DecodeTensor reads a lone tensor, as in the .pb files of ONNX's test data.
func DecodeTensor(data []byte) (*Tensor, error) {
	var d decoder
	t := d.tensor(data)
	if d.err != nil {
		return nil, d.err
	}
	return t, nil
}

func (d *decoder) model(b []byte) *Model {
	m := new(Model)
	for f := range d.fields(b) {
		switch f.number {
		case modelIRVersion:
			m.IRVersion = d.int(f)
		case modelProducerName:
			m.ProducerName = d.text(f)
		case modelProducerVersion:
			m.ProducerVersion = d.text(f)
		case modelGraph:
			m.Graph = d.graph(d.bytes(f))
		case modelOpset:
			m.Opsets = append(m.Opsets, d.opset(d.bytes(f)))
		case modelMetadata:
			m.Metadata = append(m.Metadata, d.entry(d.bytes(f)))
		case modelFunction:
			m.Functions = append(m.Functions, d.function(d.bytes(f)))
		}
	}
	return m
}

func (d *decoder) opset(b []byte) (o Opset) {
	for f := range d.fields(b) {
		switch f.number {
		case opsetDomain:
			o.Domain = d.text(f)
		case opsetVersion:
			o.Version = d.int(f)
		}
	}
	return o
}

func (d *decoder) entry(b []byte) (e Entry) {
	for f := range d.fields(b) {
		switch f.number {
		case entryKey:
			e.Key = d.text(f)
		case entryValue:
			e.Value = d.text(f)
		}
	}
	return e
}

func (d *decoder) graph(b []byte) *Graph {
	g := new(Graph)
	for f := range d.fields(b) {
		switch f.number {
		case graphNode:
			g.Nodes = append(g.Nodes, d.node(d.bytes(f)))
		case graphName:
			g.Name = d.text(f)
		case graphInitializer:
			g.Initializers = append(g.Initializers, d.tensor(d.bytes(f)))
		case graphSparse:
			g.SparseInitializers = append(g.SparseInitializers, d.sparse(d.bytes(f)))
		case graphInput:
			g.Inputs = append(g.Inputs, d.valueInfo(d.bytes(f)))
		case graphOutput:
			g.Outputs = append(g.Outputs, d.valueInfo(d.bytes(f)))
		case graphValueInfo:
			g.ValueInfo = append(g.ValueInfo, d.valueInfo(d.bytes(f)))
		}
	}
	return g
}

func (d *decoder) function(b []byte) *Function {
	fn := new(Function)
	for f := range d.fields(b) {
		switch f.number {
		case functionName:
			fn.Name = d.text(f)
		case functionDomain:
			fn.Domain = d.text(f)
		case functionOverload:
			fn.Overload = d.text(f)
		case functionInput:
			fn.Inputs = append(fn.Inputs, d.text(f))
		case functionOutput:
			fn.Outputs = append(fn.Outputs, d.text(f))
		case functionDefault:
			fn.Defaults = append(fn.Defaults, d.attribute(d.bytes(f)))
		case functionNode:
			fn.Nodes = append(fn.Nodes, d.node(d.bytes(f)))
		case functionOpset:
			fn.Opsets = append(fn.Opsets, d.opset(d.bytes(f)))
		}
	}
	return fn
}

func (d *decoder) node(b []byte) *Node {
	n := new(Node)
	for f := range d.fields(b) {
		switch f.number {
		case nodeInput:
			n.Inputs = append(n.Inputs, d.text(f))
		case nodeOutput:
			n.Outputs = append(n.Outputs, d.text(f))
		case nodeName:
			n.Name = d.text(f)
		case nodeOp:
			n.Op = d.text(f)
		case nodeDomain:
			n.Domain = d.text(f)
		case nodeOverload:
			n.Overload = d.text(f)
		case nodeAttribute:
			n.Attributes = append(n.Attributes, d.attribute(d.bytes(f)))
		}
	}
	return n
}

// attribute takes the kind from the value's field when, as in the oldest files, none is given.
func (d *decoder) attribute(b []byte) *Attribute {
	a := new(Attribute)
	var declared AttributeKind
	for f := range d.fields(b) {
		switch f.number {
		case attrName:
			a.Name = d.text(f)
		case attrRef:
			a.Ref = d.text(f)
		case attrKind:
			declared = AttributeKind(d.int(f))
		case attrFloat:
			a.Kind, a.Float = KindFloat, d.float(f)
		case attrInt:
			a.Kind, a.Int = KindInt, d.int(f)
		case attrString:
			a.Kind, a.String = KindString, d.text(f)
		case attrFloats:
			a.Kind, a.Floats = KindFloats, d.appendFloats(a.Floats, f)
		case attrInts:
			a.Kind, a.Ints = KindInts, slices.AppendSeq(a.Ints, d.varints(f))
		case attrStrings:
			a.Kind, a.Strings = KindStrings, append(a.Strings, d.text(f))
		case attrTensor:
			a.Kind, a.Tensor = KindTensor, d.tensor(d.bytes(f))
		case attrSparse:
			a.Kind, a.Sparse = KindSparseTensor, d.sparse(d.bytes(f))
		case attrGraph:
			a.Kind, a.Graph = KindGraph, d.graph(d.bytes(f))
		case attrType:
			a.Kind, a.Type = KindType, d.valueType(d.bytes(f))
		}
	}
	if declared != 0 {
		a.Kind = declared
	}
	return a
}

func (d *decoder) tensor(b []byte) *Tensor {
	t := new(Tensor)
	var place External
	for f := range d.fields(b) {
		switch f.number {
		case tensorName:
			t.Name = d.text(f)
		case tensorDataType:
			t.DataType = DataType(d.int(f))
		case tensorDims:
			t.Dims = slices.AppendSeq(t.Dims, d.varints(f))
		case tensorRaw:
			t.Raw = d.bytes(f)
		case tensorFloats, tensorDoubles, tensorInt32s, tensorInt64s, tensorUint64s:
			t.listed = b
		case tensorExternal:
			d.external(&place, d.entry(d.bytes(f)))
		case tensorLocation:
			if d.int(f) == locationExternal {
				t.External = &place
			}
		}
	}
	if len(t.Raw) > 0 {
		t.listed = nil
	}
	return t
}

// external ignores "length": the tensor's shape gives it.
func (d *decoder) external(place *External, e Entry) {
	switch e.Key {
	case "location":
		place.Location = e.Value
	case "offset":
		var err error
		if place.Offset, err = strconv.ParseInt(e.Value, 10, 64); err != nil || place.Offset < 0 {
			d.fail(fmt.Errorf("%w: external data has the offset %q", ErrMalformed, e.Value))
		}
	}
}

func (d *decoder) sparse(b []byte) *SparseTensor {
	s := &SparseTensor{Values: new(Tensor), Indices: new(Tensor)}
	for f := range d.fields(b) {
		switch f.number {
		case sparseValues:
			s.Values = d.tensor(d.bytes(f))
		case sparseIndices:
			s.Indices = d.tensor(d.bytes(f))
		case sparseDims:
			s.Dims = slices.AppendSeq(s.Dims, d.varints(f))
		}
	}
	return s
}

func (d *decoder) valueInfo(b []byte) *ValueInfo {
	v := new(ValueInfo)
	for f := range d.fields(b) {
		switch f.number {
		case infoName:
			v.Name = d.text(f)
		case infoType:
			v.Type = d.valueType(d.bytes(f))
		}
	}
	return v
}

// valueType returns nil for a type that says nothing.
func (d *decoder) valueType(b []byte) (t *Type) {
	for f := range d.fields(b) {
		switch f.number {
		case typeTensor:
			t = d.tensorType(d.bytes(f))
		case typeSequence:
			t = &Type{Kind: SequenceType, Elem: d.elemType(d.bytes(f))}
		case typeOptional:
			t = &Type{Kind: OptionalType, Elem: d.elemType(d.bytes(f))}
		case typeMap, typeOpaque, typeSparse:
			t = &Type{Kind: OtherType}
		}
	}
	return t
}

func (d *decoder) elemType(b []byte) (t *Type) {
	for f := range d.fields(b) {
		if f.number == typeElem {
			t = d.valueType(d.bytes(f))
		}
	}
	return t
}

func (d *decoder) tensorType(b []byte) *Type {
	t := new(Type)
	for f := range d.fields(b) {
		switch f.number {
		case typeElem:
			t.DataType = DataType(d.int(f))
		case typeShape:
			t.Ranked, t.Shape = true, d.shape(d.bytes(f))
		}
	}
	return t
}

func (d *decoder) shape(b []byte) []Dim {
	shape := []Dim{}
	for f := range d.fields(b) {
		if f.number == shapeDim {
			shape = append(shape, d.dim(d.bytes(f)))
		}
	}
	return shape
}

func (d *decoder) dim(b []byte) Dim {
	dim := Dim{Size: -1}
	for f := range d.fields(b) {
		switch f.number {
		case dimSize:
			dim = Dim{Size: max(d.int(f), -1)}
		case dimName:
			dim = Dim{Size: -1, Name: d.text(f)}
		}
	}
	return dim
}
