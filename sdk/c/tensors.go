//go:build sdk

package main

// #include "exports.h"
import "C"

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/runtime/app"
)

// dtypes is indexed by seam_dtype.
var dtypes = [...]ir.DType{
	C.SEAM_F32: ir.F32, C.SEAM_U8: ir.U8, C.SEAM_I8: ir.I8, C.SEAM_U16: ir.U16, C.SEAM_I16: ir.I16, C.SEAM_I32: ir.I32, C.SEAM_I64: ir.I64,
	C.SEAM_BOOL: ir.Bool, C.SEAM_F16: ir.F16, C.SEAM_F64: ir.F64, C.SEAM_U32: ir.U32, C.SEAM_U64: ir.U64, C.SEAM_BF16: ir.BF16,
}

// A function has what its runs need, so that they allocate nothing.
type function struct {
	*app.Function
	signature C.seam_signature
	tensors   []ir.Tensor
	inputs    []*ir.Tensor // of tensors, those that the run has been given
	into      [][]byte
	wanted    []int // for each of the caller's outputs, which of the function's it is
}

func (m *model) function(name string) (f *function, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if f = m.functions[name]; f != nil || m.life.Err() != nil {
		return f, m.life.Err()
	}
	name, f = strings.Clone(name), &function{}
	if f.Function, err = m.Function(name); err != nil {
		return nil, err
	}
	inputs, badInput := m.describe(f.Inputs)
	outputs, badOutput := m.describe(f.Outputs)
	if err := cmp.Or(badInput, badOutput); err != nil {
		return nil, err
	}
	f.signature = C.seam_signature{
		inputs: keep(&m.store, inputs), input_count: C.size_t(len(inputs)), outputs: keep(&m.store, outputs), output_count: C.size_t(len(outputs)),
	}
	f.tensors, f.inputs, f.into = make([]ir.Tensor, len(inputs)), make([]*ir.Tensor, len(inputs)), make([][]byte, len(outputs))
	m.functions[name] = f
	return f, nil
}

func (m *model) describe(ports []app.Port) ([]C.seam_tensor, error) {
	all := make([]C.seam_tensor, len(ports))
	for i, p := range ports {
		sizes, static := p.Sizes()
		if p.Sequence {
			return nil, badArgument("%q is a sequence, and only tensors can be passed; export the model with tensors in its place", p.Name)
		}
		if err := setType(&all[i], p.Name, p.DType, sizes); err != nil {
			return nil, err
		}
		if all[i].name, all[i].rank = m.text(p.Name), C.int32_t(p.Rank()); static {
			all[i].bytes = C.size_t(p.Bytes())
		}
	}
	return all, nil
}

func setType(t *C.seam_tensor, name string, dtype ir.DType, shape []int) error {
	code := slices.Index(dtypes[:], dtype)
	if code < 0 || len(shape) > len(t.shape) {
		return badArgument("%q is %v, and no seam_tensor has that type or over %d axes; export the model with a Cast or a Reshape there",
			name, ir.TypeOf(dtype, shape...), len(t.shape))
	}
	t.dtype, t.rank = C.seam_dtype(code), C.int32_t(len(shape))
	for axis, length := range shape {
		t.shape[axis] = C.int64_t(length)
	}
	return nil
}

//export seam_get_signature
func seam_get_signature(h *C.seam_model, name *C.const_char, out *C.seam_signature) *C.seam_error {
	return withModel(h, func(m *model) error {
		size, err := sizeOf(out, "seam_signature")
		if err != nil {
			return err
		}
		f, err := m.function(view(name))
		if err == nil {
			writeSized(out, size, f.signature)
		}
		return err
	})
}

//export seam_run
func seam_run(h *C.seam_model, inputs *C.const_tensor, inputCount C.size_t, outputs *C.seam_tensor, outputCount C.size_t, options *C.const_run_options) *C.seam_error {
	return withModel(h, func(m *model) error {
		in, badInputs := array(inputs, inputCount, "inputs")
		out, badOutputs := array(outputs, outputCount, "outputs")
		o, badOptions := readSized(options, "seam_run_options")
		if err := cmp.Or(badInputs, badOutputs, badOptions); err != nil {
			return err
		}
		m.running.Lock()
		defer m.running.Unlock()
		f, err := m.function(view(o.function))
		if err != nil {
			return err
		}
		if err := cmp.Or(f.bindInputs(in), f.bindOutputs(out)); err != nil {
			return err
		}
		results, err := f.Run(m.life, int(o.sequence), f.inputs, f.into)
		m.lent.Unpin()
		for k := 0; err == nil && k < len(out); k++ {
			err = m.deliver(&out[k], f.Outputs[f.wanted[k]].Name, &results[f.wanted[k]])
		}
		return err
	})
}

func (m *model) deliver(to *C.seam_tensor, name string, result *ir.Tensor) error {
	if to.data == nil && len(result.Data) > 0 {
		m.lent.Pin(&result.Data[0])
		to.data, to.bytes = unsafe.Pointer(&result.Data[0]), C.size_t(len(result.Data))
	} else if to.data == nil {
		to.bytes = 0
	}
	return setType(to, name, result.DType, result.Shape)
}

// find returns which of the ports the tensor at a position is for.
func find(ports []app.Port, t *C.seam_tensor, position int, side string) (int, error) {
	name := view(t.name)
	if position < len(ports) && (t.name == nil || ports[position].Name == name) {
		return position, nil
	}
	if t.name == nil {
		return 0, badArgument("%s %d is one too many; the model has %d", side, position, len(ports))
	}
	if at := slices.IndexFunc(ports, func(p app.Port) bool { return p.Name == name }); at >= 0 {
		return at, nil
	}
	var names []string
	for _, p := range ports {
		names = append(names, p.Name)
	}
	return 0, badArgument("the model has no %s %q; it has %q", side, name, names)
}

// memoryOf views a tensor's memory, which is for a port.
func memoryOf(t *C.seam_tensor, p *app.Port) ([]byte, error) {
	if t.data == nil {
		return nil, nil
	}
	if t.bytes > math.MaxInt || uintptr(t.data)%uintptr(p.DType.Size()) != 0 {
		return nil, badArgument("the data of %q is not aligned to %d bytes, or its size of %d is wrong", p.Name, p.DType.Size(), t.bytes)
	}
	return unsafe.Slice((*byte)(t.data), t.bytes), nil
}

func (f *function) bindInputs(given []C.seam_tensor) error {
	clear(f.inputs)
	for k := range given {
		i, err := find(f.Inputs, &given[k], k, "input")
		if err != nil {
			return err
		}
		if f.inputs[i] != nil {
			return badArgument("input %q is given twice", f.Inputs[i].Name)
		}
		if err := readTensor(&f.tensors[i], &given[k], &f.Inputs[i]); err != nil {
			return err
		}
		f.inputs[i] = &f.tensors[i]
	}
	if i := slices.Index(f.inputs, nil); i >= 0 {
		return badArgument("input %q, which is %v, is missing", f.Inputs[i].Name, f.Inputs[i].Type)
	}
	return nil
}

func readTensor(to *ir.Tensor, t *C.seam_tensor, p *app.Port) error {
	if int(t.dtype) >= len(dtypes) || dtypes[t.dtype] == ir.Invalid || t.rank < 0 || int(t.rank) > len(t.shape) {
		return badArgument("input %q has the dtype %d and the rank %d; the model takes %v", p.Name, t.dtype, t.rank, p.Type)
	}
	to.DType, to.Shape = dtypes[t.dtype], to.Shape[:0]
	size := float64(to.DType.Size()) // which cannot wrap around
	for _, length := range t.shape[:t.rank] {
		if to.Shape, size = append(to.Shape, int(length)), size*float64(length); length < 0 || length > ir.MaxTensorBytes {
			return badArgument("input %q has a length of %d; set each to that of its data", p.Name, length)
		}
	}
	data, err := memoryOf(t, p)
	if err == nil && size > float64(len(data)) {
		err = badArgument("input %q is %v and needs %.0f bytes, but its data has %d", p.Name, to.Type(), size, len(data))
	}
	if err == nil {
		to.Data = data[:int(size):int(size)]
	}
	return err
}

func (f *function) bindOutputs(given []C.seam_tensor) error {
	clear(f.into)
	f.wanted = f.wanted[:0]
	for k := range given {
		i, err := find(f.Outputs, &given[k], k, "output")
		if err == nil && slices.Contains(f.wanted, i) {
			err = badArgument("output %q is given twice", f.Outputs[i].Name)
		}
		if err == nil {
			f.into[i], err = memoryOf(&given[k], &f.Outputs[i])
		}
		if err != nil {
			return err
		}
		f.wanted = append(f.wanted, i)
	}
	return nil
}

//export seam_reset
func seam_reset(h *C.seam_model, sequence C.int32_t) *C.seam_error {
	return withModel(h, func(m *model) error {
		m.Session().State().Drop(int(sequence))
		return nil
	})
}
