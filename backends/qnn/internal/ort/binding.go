package ort

import (
	"runtime"
	"unsafe"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
)

// Binding runs a session on its caller's memory. A tensor is bound when it is first seen, and
// again only if it moves.
type Binding struct {
	session *Session
	pins    runtime.Pinner
	in, out side

	performance string
	options     handle
}

// side is a session's inputs, or its outputs.
type side struct {
	names  unsafe.Pointer
	values []handle
	bound  []*byte
	pins   []runtime.Pinner
}

// Bind prepares to run s with the named inputs and outputs.
func (s *Session) Bind(inputs, outputs []string) *Binding {
	b := &Binding{session: s}
	newSide := func(names []string) side {
		return side{cStrings(&b.pins, names), make([]handle, len(names)), make([]*byte, len(names)), make([]runtime.Pinner, len(names))}
	}
	b.in, b.out = newSide(inputs), newSide(outputs)
	return b
}

// Run fills out from in. performance is one of the provider's performance modes, or empty.
func (b *Binding) Run(out, in []*ir.Tensor, performance string) error {
	r := b.session.runtime
	if err := b.in.bind(r, in); err != nil {
		return err
	}
	if err := b.out.bind(r, out); err != nil {
		return err
	}
	if err := b.setPerformance(performance); err != nil {
		return err
	}
	return r.call(run, b.session.handle, b.options,
		uintptr(b.in.names), uintptr(unsafe.Pointer(unsafe.SliceData(b.in.values))), uintptr(len(in)),
		uintptr(b.out.names), uintptr(len(out)), uintptr(unsafe.Pointer(unsafe.SliceData(b.out.values))))
}

func (b *Binding) setPerformance(mode string) error {
	if mode == b.performance {
		return nil
	}
	r := b.session.runtime
	r.release(releaseRunOptions, b.options)
	if b.options, b.performance = 0, mode; mode == "" {
		return nil
	}
	if err := r.call(createRunOptions, uintptr(unsafe.Pointer(&b.options))); err != nil {
		return err
	}
	return r.call(addRunConfigEntry, b.options, uintptr(cString("qnn.perf_mode")), uintptr(cString(mode)))
}

func (s *side) bind(r *Runtime, tensors []*ir.Tensor) error {
	for i, t := range tensors {
		data := unsafe.SliceData(t.Data)
		if data == s.bound[i] && s.values[i] != 0 {
			continue
		}
		s.unbind(r, i)
		s.pins[i].Pin(data)
		shape := ir.View[int64](ir.FromInts(t.Shape...))
		if err := r.call(createTensorWithData, r.memory, uintptr(unsafe.Pointer(data)), uintptr(len(t.Data)),
			uintptr(unsafe.Pointer(unsafe.SliceData(shape))), uintptr(len(shape)), uintptr(onnxwire.DataTypeOf(t.DType)),
			uintptr(unsafe.Pointer(&s.values[i]))); err != nil {
			return err
		}
		s.bound[i] = data
	}
	return nil
}

func (s *side) unbind(r *Runtime, i int) {
	r.release(releaseValue, s.values[i])
	s.values[i], s.bound[i] = 0, nil
	s.pins[i].Unpin()
}

// Close lets go of the caller's memory, and closes the session.
func (b *Binding) Close() {
	r := b.session.runtime
	for _, s := range []*side{&b.in, &b.out} {
		for i := range s.values {
			s.unbind(r, i)
		}
	}
	r.release(releaseRunOptions, b.options)
	b.options = 0
	b.pins.Unpin()
	b.session.Close()
}
