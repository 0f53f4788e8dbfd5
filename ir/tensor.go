package ir

import (
	"slices"
	"unsafe"

	"github.com/seam/seam/ir/layout"
)

// Tensor is a value at run time. Its fields mean what Type's do.
type Tensor struct {
	DType  DType
	Shape  []int
	Data   []byte // row-major and little-endian, aligned to the element's size
	Quant  *Quant
	Layout layout.Name

	// Items holds a sequence's tensors. It is non-nil for a sequence, even an empty one.
	Items []*Tensor
}

// Element is a Go type that a tensor's bytes can be viewed as.
type Element interface {
	float32 | float64 | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | bool
}

// NewTensor returns a tensor of zeros.
func NewTensor(d DType, shape ...int) *Tensor {
	return &Tensor{DType: d, Shape: slices.Clone(shape), Data: AlignedBytes(Count(shape) * d.Size())}
}

// AlignedBytes returns n zero bytes that can be viewed as any element type.
func AlignedBytes(n int) []byte { return bytesOf(make([]uint64, (n+7)/8))[:n:n] }

// FromSlice returns a tensor that shares values' memory. With no shape it is a vector.
func FromSlice[T Element](values []T, shape ...int) *Tensor {
	if shape == nil {
		shape = []int{len(values)}
	}
	return &Tensor{DType: dtypeOf[T](), Shape: slices.Clone(shape), Data: bytesOf(values)}
}

// Scalar returns a tensor of rank 0.
func Scalar[T Element](x T) *Tensor { return FromSlice([]T{x}, []int{}...) }

// FromFloats returns a tensor of type d holding values, converted as by SetFloats.
func FromFloats(d DType, values []float64, shape ...int) *Tensor {
	t := NewTensor(d, shape...)
	t.SetFloats(values)
	return t
}

// FromInts returns an I64 vector.
func FromInts(values ...int) *Tensor {
	t := NewTensor(I64, len(values))
	convert(View[int64](t), values)
	return t
}

// View returns t's bytes as elements of type T, without a copy or a conversion.
func View[T Element](t *Tensor) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.Data))), len(t.Data)/int(unsafe.Sizeof(zero)))
}

func bytesOf[T Element](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case float32:
		return F32
	case float64:
		return F64
	case int8:
		return I8
	case int16:
		return I16
	case int32:
		return I32
	case int64:
		return I64
	case uint8:
		return U8
	case uint16:
		return U16
	case uint32:
		return U32
	case uint64:
		return U64
	}
	return Bool
}

// Len returns the number of elements.
func (t *Tensor) Len() int { return Count(t.Shape) }

// Type returns t's static type.
func (t *Tensor) Type() Type {
	if t.Items != nil {
		return Type{DType: t.DType, Unranked: true, Sequence: true}
	}
	return Type{DType: t.DType, Shape: ShapeOf(t.Shape...), Quant: t.Quant, Layout: t.Layout}
}

// Clone returns a copy that shares no elements with t.
func (t *Tensor) Clone() *Tensor {
	c := *t
	c.Shape, c.Data, c.Items = slices.Clone(t.Shape), AlignedBytes(len(t.Data)), slices.Clone(t.Items)
	copy(c.Data, t.Data)
	for i, item := range c.Items {
		c.Items[i] = item.Clone()
	}
	return &c
}

// Plain returns the numbers that t stands for: t itself unless it is quantized or packed.
func (t *Tensor) Plain() (*Tensor, error) {
	if t.Quant == nil && t.Layout == "" {
		return t, nil
	}
	read, err := t.Rows()
	if err != nil {
		return nil, err
	}
	out := NewTensor(F32, t.Shape...)
	rows, columns := t.matrix()
	for r := range rows {
		read(r, View[float32](out)[r*columns:][:columns])
	}
	return out, nil
}

// Rows returns a function that fills dst with the real numbers of t[r], whatever t's
// storage, so that a large packed weight need never be expanded whole.
func (t *Tensor) Rows() (func(r int, dst []float32), error) {
	rows, columns := t.matrix()
	stored := func(r int, dst []float32) {
		if t.Layout != "" {
			layout.UnpackRow(t.Layout, t.Data, rows, columns, r, dst)
			return
		}
		size := columns * t.DType.Size()
		readNumbers(dst, &Tensor{DType: t.DType, Data: t.Data[r*size:][:size]})
	}
	if t.Quant == nil {
		return stored, nil
	}
	e, err := t.Quant.load()
	if err != nil {
		return nil, err
	}
	at := e.parameters(t.Shape)
	return func(r int, dst []float32) {
		stored(r, dst)
		for i := range columns {
			scale, zero := at(r*columns + i)
			dst[i] = (dst[i] - zero) * scale
		}
	}, nil
}

func (t *Tensor) matrix() (rows, columns int) {
	if len(t.Shape) == 0 {
		return 1, 1
	}
	return t.Shape[0], Count(t.Shape[1:])
}

// Optional returns operand i, or nil if it is absent.
func Optional(in []*Tensor, i int) *Tensor {
	if i >= len(in) {
		return nil
	}
	return in[i]
}

// IntsOf returns the elements of an integer operand, or nil if it is absent.
func IntsOf(t *Tensor) []int {
	if t == nil {
		return nil
	}
	out := make([]int, t.Len())
	for i, x := range t.Ints() {
		out[i] = int(x)
	}
	return out
}
