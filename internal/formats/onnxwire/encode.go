package onnxwire

import (
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is an encoded message with holes where tensor data goes, so that
// lengths are known before any data is loaded.
type message struct {
	bytes []byte
	holes []hole
	size  int64 // of the holes
}

// hole is the place of a tensor's data, in a message or in an external file.
type hole struct {
	at     int64
	tensor *Tensor
}

func (m *message) len() int64 { return int64(len(m.bytes)) + m.size }

func (m *message) tag(number protowire.Number, wire protowire.Type) {
	m.bytes = protowire.AppendTag(m.bytes, number, wire)
}

func (m *message) int(number protowire.Number, values ...int64) {
	for _, v := range values {
		m.tag(number, protowire.VarintType)
		m.bytes = protowire.AppendVarint(m.bytes, uint64(v))
	}
}

func (m *message) float(number protowire.Number, values ...float32) {
	for _, v := range values {
		m.tag(number, protowire.Fixed32Type)
		m.bytes = protowire.AppendFixed32(m.bytes, math.Float32bits(v))
	}
}

func (m *message) texts(number protowire.Number, values ...string) {
	for _, v := range values {
		m.tag(number, protowire.BytesType)
		m.bytes = protowire.AppendString(m.bytes, v)
	}
}

// text leaves an empty string out.
func (m *message) text(number protowire.Number, v string) {
	if v != "" {
		m.texts(number, v)
	}
}

func (m *message) child(number protowire.Number, c message) {
	m.tag(number, protowire.BytesType)
	m.bytes = protowire.AppendVarint(m.bytes, uint64(c.len()))
	for _, h := range c.holes {
		m.holes = append(m.holes, hole{h.at + int64(len(m.bytes)), h.tensor})
	}
	m.bytes = append(m.bytes, c.bytes...)
	m.size += c.size
}

func children[T any](m *message, number protowire.Number, list []T, encode func(T) message) {
	for _, item := range list {
		m.child(number, encode(item))
	}
}

// External data is aligned to a page, so that it can be mapped. Small tensors
// stay in the model, where shape inference needs them.
const (
	externalAlign   = 4096
	minExternalSize = 1024
)

// encoder keeps its first error. With a location, it sends large tensors to that file.
type encoder struct {
	location string
	external []hole
	end      int64 // of the external file
	err      error
}

func (e *encoder) model(model *Model) (m message) {
	m.int(modelIRVersion, model.IRVersion)
	m.text(modelProducerName, model.ProducerName)
	m.text(modelProducerVersion, model.ProducerVersion)
	m.child(modelGraph, e.graph(model.Graph))
	children(&m, modelOpset, model.Opsets, encodeOpset)
	children(&m, modelMetadata, model.Metadata, encodeEntry)
	children(&m, modelFunction, model.Functions, e.function)
	return m
}

func encodeOpset(o Opset) (m message) {
	m.texts(opsetDomain, o.Domain)
	m.int(opsetVersion, o.Version)
	return m
}

func encodeEntry(entry Entry) (m message) {
	m.texts(entryKey, entry.Key)
	m.texts(entryValue, entry.Value)
	return m
}

func (e *encoder) graph(g *Graph) (m message) {
	children(&m, graphNode, g.Nodes, e.node)
	m.text(graphName, g.Name)
	children(&m, graphInitializer, g.Initializers, e.tensor)
	children(&m, graphInput, g.Inputs, encodeValueInfo)
	children(&m, graphOutput, g.Outputs, encodeValueInfo)
	children(&m, graphValueInfo, g.ValueInfo, encodeValueInfo)
	children(&m, graphSparse, g.SparseInitializers, e.sparse)
	return m
}

func (e *encoder) function(fn *Function) (m message) {
	m.text(functionName, fn.Name)
	m.texts(functionInput, fn.Inputs...)
	m.texts(functionOutput, fn.Outputs...)
	children(&m, functionNode, fn.Nodes, e.node)
	children(&m, functionOpset, fn.Opsets, encodeOpset)
	m.text(functionDomain, fn.Domain)
	children(&m, functionDefault, fn.Defaults, e.attribute)
	m.text(functionOverload, fn.Overload)
	return m
}

func (e *encoder) node(n *Node) (m message) {
	m.texts(nodeInput, n.Inputs...)
	m.texts(nodeOutput, n.Outputs...)
	m.text(nodeName, n.Name)
	m.text(nodeOp, n.Op)
	children(&m, nodeAttribute, n.Attributes, e.attribute)
	m.text(nodeDomain, n.Domain)
	m.text(nodeOverload, n.Overload)
	return m
}

func (e *encoder) attribute(a *Attribute) (m message) {
	m.text(attrName, a.Name)
	switch {
	case a.Ref != "":
		m.text(attrRef, a.Ref)
	case a.Kind == KindFloat:
		m.float(attrFloat, a.Float)
	case a.Kind == KindInt:
		m.int(attrInt, a.Int)
	case a.Kind == KindString:
		m.texts(attrString, a.String)
	case a.Kind == KindFloats:
		m.float(attrFloats, a.Floats...)
	case a.Kind == KindInts:
		m.int(attrInts, a.Ints...)
	case a.Kind == KindStrings:
		m.texts(attrStrings, a.Strings...)
	case a.Tensor != nil:
		m.child(attrTensor, e.tensor(a.Tensor))
	case a.Sparse != nil:
		m.child(attrSparse, e.sparse(a.Sparse))
	case a.Graph != nil:
		m.child(attrGraph, e.graph(a.Graph))
	case a.Type != nil:
		m.child(attrType, encodeType(a.Type))
	}
	m.int(attrKind, int64(a.Kind))
	return m
}

func (e *encoder) tensor(t *Tensor) (m message) {
	size, err := t.Size()
	if e.err == nil {
		e.err = err
	}
	m.int(tensorDims, t.Dims...)
	m.int(tensorDataType, int64(t.DataType))
	m.text(tensorName, t.Name)
	place := t.External
	if place == nil && e.location != "" && size >= minExternalSize {
		place = &External{e.location, (e.end + externalAlign - 1) / externalAlign * externalAlign}
		e.external = append(e.external, hole{place.Offset, t})
		e.end = place.Offset + size
	}
	if place == nil {
		m.child(tensorRaw, message{holes: []hole{{0, t}}, size: size})
		return m
	}
	children(&m, tensorExternal, []Entry{
		{"location", place.Location},
		{"offset", strconv.FormatInt(place.Offset, 10)},
		{"length", strconv.FormatInt(size, 10)},
	}, encodeEntry)
	m.int(tensorLocation, locationExternal)
	return m
}

func (e *encoder) sparse(s *SparseTensor) (m message) {
	m.child(sparseValues, e.tensor(s.Values))
	m.child(sparseIndices, e.tensor(s.Indices))
	m.int(sparseDims, s.Dims...)
	return m
}

func encodeValueInfo(v *ValueInfo) (m message) {
	m.text(infoName, v.Name)
	if v.Type != nil {
		m.child(infoType, encodeType(v.Type))
	}
	return m
}

func encodeType(t *Type) (m message) {
	var inner message
	if t.Elem != nil {
		inner.child(typeElem, encodeType(t.Elem))
	}
	switch t.Kind {
	case TensorType:
		inner.int(typeElem, int64(t.DataType))
		if t.Ranked {
			var shape message
			children(&shape, shapeDim, t.Shape, encodeDim)
			inner.child(typeShape, shape)
		}
		m.child(typeTensor, inner)
	case SequenceType:
		m.child(typeSequence, inner)
	case OptionalType:
		m.child(typeOptional, inner)
	case OtherType:
		m.child(typeOpaque, inner)
	}
	return m
}

func encodeDim(d Dim) (m message) {
	if d.Name != "" {
		m.text(dimName, d.Name)
	} else if d.Size >= 0 {
		m.int(dimSize, d.Size)
	}
	return m
}
