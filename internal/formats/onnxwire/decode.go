package onnxwire

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Decode reads a model. Its tensors alias data, which must outlive them.
func Decode(data []byte) (*Model, error) {
	var d decoder
	m := read(&d, new(Model), data)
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

// read fills r from its encoded message.
func read[R record](d *decoder, r R, b []byte) R {
	fields := r.numbered()
	for f := range d.fields(b) {
		if int(f.number) < len(fields) {
			d.store(fields[f.number], f)
		}
	}
	return r
}

// store sets the field that to points at, or adds to it if it is a list. It skips f if to is nil.
func (d *decoder) store(to any, f field) {
	switch to := to.(type) {
	case *string:
		*to = d.text(f)
	case explicit:
		*to.string = d.text(f)
	case *int64:
		*to = d.int(f)
	case *float32:
		*to = d.float(f)
	case *[]string:
		*to = append(*to, d.text(f))
	case *[]int64:
		*to = slices.AppendSeq(*to, d.varints(f))
	case *[]float32:
		*to = d.appendFloats(*to, f)
	case **Graph:
		*to = read(d, new(Graph), d.bytes(f))
	case **Tensor:
		*to = d.tensor(d.bytes(f))
	case **SparseTensor:
		*to = d.sparse(d.bytes(f))
	case **Type:
		*to = d.valueType(d.bytes(f))
	case *[]Opset:
		*to = append(*to, *read(d, new(Opset), d.bytes(f)))
	case *[]Entry:
		*to = append(*to, *read(d, new(Entry), d.bytes(f)))
	case *[]*Function:
		*to = append(*to, read(d, new(Function), d.bytes(f)))
	case *[]*Node:
		*to = append(*to, read(d, new(Node), d.bytes(f)))
	case *[]*ValueInfo:
		*to = append(*to, read(d, new(ValueInfo), d.bytes(f)))
	case *[]*Attribute:
		*to = append(*to, d.attribute(d.bytes(f)))
	case *[]*Tensor:
		*to = append(*to, d.tensor(d.bytes(f)))
	case *[]*SparseTensor:
		*to = append(*to, d.sparse(d.bytes(f)))
	}
}

// attribute takes the kind from the value's field when, as in the oldest files, none is given.
func (d *decoder) attribute(b []byte) *Attribute {
	a := new(Attribute)
	fields, declared := a.numbered(), AttributeKind(0)
	for f := range d.fields(b) {
		if f.number == attrKind {
			declared = AttributeKind(d.int(f))
		} else if int(f.number) < len(fields) {
			d.store(fields[f.number], f)
			a.Kind = cmp.Or(attributeKinds[f.number], a.Kind)
		}
	}
	a.Kind = cmp.Or(declared, a.Kind)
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
			d.external(&place, *read(d, new(Entry), d.bytes(f)))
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
	return read(d, &SparseTensor{Values: new(Tensor), Indices: new(Tensor)}, b)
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
