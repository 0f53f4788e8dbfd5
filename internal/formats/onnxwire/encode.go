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

// children leaves nil items out.
func children[T any](m *message, number protowire.Number, encode func(*T) message, list ...*T) {
	for _, item := range list {
		if item != nil {
			m.child(number, encode(item))
		}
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

func (e *encoder) record(r record) (m message) {
	for number, from := range r.numbered() {
		e.field(&m, protowire.Number(number), from)
	}
	return m
}

// field writes the field that from points at, if there is one.
func (e *encoder) field(m *message, number protowire.Number, from any) {
	switch from := from.(type) {
	case *string:
		m.text(number, *from)
	case explicit:
		m.texts(number, *from.string)
	case *int64:
		m.int(number, *from)
	case *float32:
		m.float(number, *from)
	case *[]string:
		m.texts(number, *from...)
	case *[]int64:
		m.int(number, *from...)
	case *[]float32:
		m.float(number, *from...)
	case **Graph:
		children(m, number, func(g *Graph) message { return e.record(g) }, *from)
	case **SparseTensor:
		children(m, number, func(s *SparseTensor) message { return e.record(s) }, *from)
	case **Tensor:
		children(m, number, e.tensor, *from)
	case **Type:
		children(m, number, encodeType, *from)
	case *[]*Attribute:
		children(m, number, e.attribute, *from...)
	case *[]*Tensor:
		children(m, number, e.tensor, *from...)
	case *[]*Function:
		records(e, m, number, *from)
	case *[]*Node:
		records(e, m, number, *from)
	case *[]*ValueInfo:
		records(e, m, number, *from)
	case *[]*SparseTensor:
		records(e, m, number, *from)
	case *[]Opset:
		for _, o := range *from {
			m.child(number, e.record(&o))
		}
	case *[]Entry:
		for _, entry := range *from {
			m.child(number, e.record(&entry))
		}
	}
}

func records[R record](e *encoder, m *message, number protowire.Number, list []R) {
	for _, r := range list {
		m.child(number, e.record(r))
	}
}

// attribute writes the one value that the attribute's kind names, or else its reference.
func (e *encoder) attribute(a *Attribute) (m message) {
	for number, from := range a.numbered() {
		if kind := attributeKinds[number]; kind == 0 || (kind == a.Kind && a.Ref == "") {
			e.field(&m, protowire.Number(number), from)
		}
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
	e.field(&m, tensorExternal, &[]Entry{
		{"location", place.Location},
		{"offset", strconv.FormatInt(place.Offset, 10)},
		{"length", strconv.FormatInt(size, 10)},
	})
	m.int(tensorLocation, locationExternal)
	return m
}

func encodeType(t *Type) (m message) {
	var inner message
	children(&inner, typeElem, encodeType, t.Elem)
	switch t.Kind {
	case TensorType:
		inner.int(typeElem, int64(t.DataType))
		if t.Ranked {
			var shape message
			for _, d := range t.Shape {
				shape.child(shapeDim, encodeDim(d))
			}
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
