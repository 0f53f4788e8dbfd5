package onnx

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
)

// constant returns the one lazy constant that stands for t in every import.
func (f *file) constant(t *onnxwire.Tensor) (c *ir.Constant, err error) {
	if known := f.constants[t]; known != nil {
		return known, nil
	}
	inPlace := *t
	if t.External != nil {
		if inPlace.Raw, err = f.externalData(t); err != nil {
			return nil, err
		}
		inPlace.External = nil
	}
	if c, err = inPlace.Constant(); err == nil {
		f.constants[t] = c
	}
	return c, err
}

// externalData returns t's part of its mapped data file. The location is checked as it is
// written: in the Hugging Face cache both files are links that lead elsewhere.
func (f *file) externalData(t *onnxwire.Tensor) ([]byte, error) {
	size, err := t.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	location := filepath.FromSlash(t.External.Location)
	if !filepath.IsLocal(location) {
		return nil, fmt.Errorf("tensor %q keeps its data at %q, outside the model's folder: save the model with its data beside it",
			t.Name, t.External.Location)
	}
	folder, _ := filepath.Split(f.path)
	path := folder + filepath.Clean(location)
	data, err := f.open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("its weights are in %s, which is missing: copy or download that file with the model", path)
	} else if err != nil {
		return nil, fmt.Errorf("its weights: %w", err)
	}
	offset := t.External.Offset
	if offset > int64(len(data))-size {
		return nil, fmt.Errorf("%s is cut short: it has %d bytes, and tensor %q needs %d from offset %d: copy or download it again",
			path, len(data), t.Name, size, offset)
	}
	return data[offset:][:size:size], nil
}

// sparseConstant returns a constant that spreads the values out when it is loaded.
func (f *file) sparseConstant(s *onnxwire.SparseTensor) (*ir.Constant, error) {
	values, err := f.constant(s.Values)
	if err != nil {
		return nil, err
	}
	indices, err := f.constant(s.Indices)
	if err != nil {
		return nil, err
	}
	dense := onnxwire.Tensor{Name: s.Values.Name, DataType: s.Values.DataType, Dims: s.Dims, External: new(onnxwire.External)}
	t, err := dense.Type()
	if err != nil {
		return nil, err
	}
	shape, _ := t.Sizes()
	return ir.Derive(t, func(in []*ir.Tensor) (*ir.Tensor, error) {
		out, ok := spread(in[0], in[1].Ints(), shape)
		if !ok {
			return nil, fmt.Errorf("the indices of sparse tensor %q do not fit the shape %v", s.Values.Name, shape)
		}
		return out, nil
	}, values, indices), nil
}

// spread takes either one flat index or one row of coordinates for each value.
func spread(values *ir.Tensor, indices []int64, shape []int) (_ *ir.Tensor, ok bool) {
	out, size := ir.NewTensor(values.DType, shape...), values.DType.Size()
	if len(indices) == values.Len() {
		shape = []int{out.Len()}
	}
	if len(indices) != values.Len()*len(shape) {
		return nil, false
	}
	for i := range values.Len() {
		at := 0
		for axis, length := range shape {
			index := indices[i*len(shape)+axis]
			if index < 0 || index >= int64(length) {
				return nil, false
			}
			at = at*length + int(index)
		}
		copy(out.Data[at*size:][:size], values.Data[i*size:])
	}
	return out, true
}
