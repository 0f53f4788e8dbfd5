package ort

import (
	"runtime"
	"unsafe"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
)

// Binding runs a session on its caller's memory. A tensor is bound when it is first seen, and
// again only if it moves. Neither that nor a run allocates.
type Binding struct {
	session *Session
	pins    runtime.Pinner
	in, out side

	shape []int64
	args  [8]uintptr // a call's own list would be allocated
}

// side is a session's inputs, or its outputs.
type side struct {
	names  unsafe.Pointer
	values []handle
	ports  []port
}

// port is where a value's tensor lies.
type port struct {
	data   *byte
	shared bool
	pin    runtime.Pinner
}

// Bind prepares to run s with the named inputs and outputs.
func (s *Session) Bind(inputs, outputs []string) *Binding {
	b := &Binding{session: s, shape: make([]int64, 0, 8)}
	newSide := func(names []string) side {
		return side{cStrings(&b.pins, names), make([]handle, len(names)), make([]port, len(names))}
	}
	b.in, b.out = newSide(inputs), newSide(outputs)
	return b
}

// Run fills out from in. shared, unless it is nil, says which tensors are to be mapped by the DSP;
// they must lie in memory from Session.Allocate. The driver copies the others.
func (b *Binding) Run(out, in []*ir.Tensor, shared func(data []byte) bool) error {
	if err := b.bind(&b.in, in, shared); err != nil {
		return err
	}
	if err := b.bind(&b.out, out, shared); err != nil {
		return err
	}
	return b.call(run, b.session.handle, 0,
		uintptr(b.in.names), address(b.in.values), uintptr(len(in)), uintptr(b.out.names), uintptr(len(out)), address(b.out.values))
}

// address is for memory that the binding keeps alive.
func address[T any](list []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(list))) }

func (b *Binding) call(f function, args ...uintptr) error {
	r := b.session.runtime
	return r.check(invoke(r.functions[f], append(b.args[:0], args...)...))
}

func (b *Binding) bind(s *side, tensors []*ir.Tensor, shared func([]byte) bool) error {
	for i, t := range tensors {
		p, data, mapped := &s.ports[i], unsafe.SliceData(t.Data), shared != nil && shared(t.Data)
		if data == p.data && mapped == p.shared && s.values[i] != 0 {
			continue
		}
		b.unbind(s, i)
		p.data, p.shared, b.shape = data, mapped, b.shape[:0]
		p.pin.Pin(data)
		for _, size := range t.Shape {
			b.shape = append(b.shape, int64(size))
		}
		memory := b.session.runtime.ordinary
		if mapped {
			memory = b.session.runtime.shared
		}
		if err := b.call(createTensorWithData, memory, address(t.Data), uintptr(len(t.Data)),
			address(b.shape), uintptr(len(b.shape)), uintptr(onnxwire.DataTypeOf(t.DType)), address(s.values[i:])); err != nil {
			return err
		}
	}
	return nil
}

func (b *Binding) unbind(s *side, i int) {
	if s.values[i] != 0 {
		invoke(b.session.runtime.functions[releaseValue], append(b.args[:0], s.values[i])...)
	}
	s.values[i], s.ports[i].data = 0, nil
	s.ports[i].pin.Unpin()
}

// Close lets go of the caller's memory.
func (b *Binding) Close() {
	for _, s := range []*side{&b.in, &b.out} {
		for i := range s.values {
			b.unbind(s, i)
		}
	}
	b.pins.Unpin()
}
