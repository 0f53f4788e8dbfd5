package onnxwire

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

// dtypes is indexed by DataType. Strings and complex numbers have no counterpart.
var dtypes = [...]ir.DType{
	Float: ir.F32, Double: ir.F64, Float16: ir.F16, BFloat16: ir.BF16,
	Float8E4M3FN: ir.F8E4M3FN, Float8E4M3FNUZ: ir.F8E4M3FNUZ,
	Float8E5M2: ir.F8E5M2, Float8E5M2FNUZ: ir.F8E5M2FNUZ,
	Float8E8M0: ir.F8E8M0, Float4E2M1: ir.F4E2M1,
	Int64: ir.I64, Int32: ir.I32, Int16: ir.I16, Int8: ir.I8, Int4: ir.I4, Int2: ir.I2,
	Uint64: ir.U64, Uint32: ir.U32, Uint16: ir.U16, Uint8: ir.U8, Uint4: ir.U4, Uint2: ir.U2,
	Bool: ir.Bool,
}

// DType returns the IR's type for t, or an error if it has none.
func (t DataType) DType() (ir.DType, error) {
	if !t.known() || dtypes[t] == ir.Invalid {
		return ir.Invalid, fmt.Errorf("elements of type %v are not supported, only real numbers and bool", t)
	}
	return dtypes[t], nil
}

// DataTypeOf returns ONNX's type for d.
func DataTypeOf(d ir.DType) DataType { return DataType(slices.Index(dtypes[:], d)) }

// Type returns the tensor's type in the IR, after Check.
func (t *Tensor) Type() (ir.Type, error) {
	d, err := t.DataType.DType()
	if err != nil {
		return ir.Type{}, fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	if err := t.Check(); err != nil {
		return ir.Type{}, err
	}
	typ := ir.Type{DType: d, Shape: make(ir.Shape, len(t.Dims))}
	for i, size := range t.Dims {
		typ.Shape[i] = ir.Fixed(int(size))
	}
	if err := typ.Check(); err != nil {
		return ir.Type{}, fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	return typ, nil
}

// Constant returns the tensor as a constant that reads no element until it is loaded.
func (t *Tensor) Constant() (*ir.Constant, error) {
	typ, err := t.Type()
	if err != nil {
		return nil, err
	}
	return ir.LazyConstant(typ, func() ([]byte, error) {
		raw, err := t.Bytes()
		if err != nil {
			return nil, err
		}
		return Unpack(t.DataType, raw, typ.Elements()), nil
	}), nil
}
