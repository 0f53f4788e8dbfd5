package onnxwire

import (
	"encoding/binary"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Tensor is a TensorProto. Read its elements with Bytes.
type Tensor struct {
	Name     string
	DataType DataType
	Dims     []int64

	// Raw holds the elements in row-major order, little-endian. Those narrower
	// than a byte are packed, the first in the lowest bits.
	Raw []byte
	// Load, if set, stands for Raw. The writer calls it once and drops the
	// result, so a large model is never in memory at once.
	Load func() ([]byte, error)
	// External, if set, says that the elements are in another file.
	External *External

	// listed is the encoded message, kept if it gives elements in a typed list.
	listed []byte
}

// External is the place of a tensor's elements in a file beside the model.
type External struct {
	Location string
	Offset   int64
}

// SparseTensor is a SparseTensorProto. Indices has one flat index, or one row
// of coordinates, for each of the Values.
type SparseTensor struct {
	Values  *Tensor
	Indices *Tensor
	Dims    []int64
}

// maxElements keeps a count of bits within int64 for the widest type.
const maxElements = math.MaxInt64 / 256

// Size is the number of bytes that the tensor's type and dimensions call for.
func (t *Tensor) Size() (int64, error) {
	if t.DataType.Bits() == 0 {
		return 0, fmt.Errorf("tensor %q holds %v, not numbers", t.Name, t.DataType)
	}
	count := int64(1)
	for _, d := range t.Dims {
		if d < 0 || d > 0 && count > maxElements/d {
			return 0, fmt.Errorf("tensor %q has the impossible shape %v", t.Name, t.Dims)
		}
		count *= d
	}
	return (count*int64(t.DataType.Bits()) + 7) / 8, nil
}

// Check reports, without reading any element, whether a decoded tensor can
// hold what its shape calls for. The extent of external data is the caller's
// to check.
func (t *Tensor) Check() error {
	size, err := t.Size()
	switch {
	case err != nil || t.External != nil || t.Load != nil:
		return err
	case t.listed != nil:
		// A listed element takes a byte at least, and yields eight at most.
		if size > 8*int64(len(t.listed)) {
			return fmt.Errorf("tensor %q lists too few elements for the shape %v", t.Name, t.Dims)
		}
	case int64(len(t.Raw)) != size:
		return t.wrongSize(len(t.Raw), size)
	}
	return nil
}

// Bytes returns the elements in the form of Raw, wherever the message put
// them, and checks their number. It does not read external data.
func (t *Tensor) Bytes() ([]byte, error) {
	size, err := t.Size()
	if err != nil {
		return nil, err
	}
	data := t.Raw
	switch {
	case t.External != nil:
		err = fmt.Errorf("tensor %q keeps its data in the file %q", t.Name, t.External.Location)
	case t.Load != nil:
		data, err = t.Load()
	case t.listed != nil:
		data, err = t.unlist()
	}
	if err != nil {
		return nil, err
	}
	if int64(len(data)) != size {
		return nil, t.wrongSize(len(data), size)
	}
	return data, nil
}

func (t *Tensor) wrongSize(have int, want int64) error {
	return fmt.Errorf("tensor %q has %d bytes of data, and %v%v needs %d", t.Name, have, t.DataType, t.Dims, want)
}

// unlist gathers the elements of the typed lists. An entry of an integer list
// holds one element, or one packed byte of narrower ones.
func (t *Tensor) unlist() ([]byte, error) {
	width := min(max(t.DataType.Bits()/8, 1), 8)
	var data []byte
	var d decoder
	for f := range d.fields(t.listed) {
		switch f.number {
		case tensorFloats:
			data = append(data, d.fixed(f, protowire.Fixed32Type, 4)...)
		case tensorDoubles:
			data = append(data, d.fixed(f, protowire.Fixed64Type, 8)...)
		case tensorInt32s, tensorInt64s, tensorUint64s:
			for v := range d.varints(f) {
				data = binary.LittleEndian.AppendUint64(data, uint64(v))[:len(data)+width]
			}
		}
	}
	return data, d.err
}

// FloatTensor makes a float tensor with the given dimensions.
func FloatTensor(name string, dims []int64, values ...float32) *Tensor {
	raw := make([]byte, 0, 4*len(values))
	for _, v := range values {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
	}
	return &Tensor{Name: name, DataType: Float, Dims: dims, Raw: raw}
}

// Int64Tensor makes an int64 tensor with the given dimensions.
func Int64Tensor(name string, dims []int64, values ...int64) *Tensor {
	raw := make([]byte, 0, 8*len(values))
	for _, v := range values {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(v))
	}
	return &Tensor{Name: name, DataType: Int64, Dims: dims, Raw: raw}
}

// Pack turns elements of t that take a byte each into the form of Raw. It
// returns its argument for a type that is a byte wide or more.
func Pack(t DataType, elements []byte) []byte {
	bits := t.Bits()
	if bits == 0 || bits >= 8 {
		return elements
	}
	raw := make([]byte, (len(elements)*bits+7)/8)
	for i, e := range elements {
		raw[i*bits/8] |= e & (1<<bits - 1) << (i * bits % 8)
	}
	return raw
}

// Unpack is the inverse of Pack, for count elements. Signed integers are
// extended to the whole byte.
func Unpack(t DataType, raw []byte, count int) []byte {
	bits := t.Bits()
	if bits == 0 || bits >= 8 {
		return raw
	}
	elements := make([]byte, count)
	for i := range elements {
		high := raw[i*bits/8] << (8 - bits - i*bits%8)
		if t == Int4 || t == Int2 {
			elements[i] = byte(int8(high) >> (8 - bits))
		} else {
			elements[i] = high >> (8 - bits)
		}
	}
	return elements
}
