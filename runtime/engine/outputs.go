package engine

import (
	"slices"
	"unsafe"

	"github.com/seam/seam/ir"
)

// An outlet is the part of the arena that an output is computed in.
type outlet struct {
	room *[]byte // nil for an output that is elsewhere, or of no fixed size
	own  []byte  // while the room is the caller's
}

// writeInto makes the kernels write the outputs in the caller's tensors, wherever those are large
// enough and apart from the inputs. restore must follow the run.
func (p *program) writeInto(outputs, inputs []*ir.Tensor) {
	for i := range min(len(outputs), len(p.outlets)) {
		o, t := &p.outlets[i], outputs[i]
		if o.room == nil || t == nil || cap(t.Data) < len(*o.room) || t.DType.Size() < p.graph.Outputs[i].Value.DType.Size() {
			continue
		}
		room := t.Data[:len(*o.room)]
		meets := func(other *ir.Tensor) bool { return other != nil && (other.Items != nil || overlap(room, other.Data)) }
		if !slices.ContainsFunc(inputs, meets) && !slices.ContainsFunc(outputs[:i], meets) {
			o.own, *o.room = *o.room, room
		}
	}
}

func (p *program) restore() {
	for i := range slices.Backward(p.outlets) { // two outputs may be one value
		if o := &p.outlets[i]; o.own != nil {
			*o.room, o.own = o.own, nil
		}
	}
}

func overlap(a, b []byte) bool {
	startA, startB := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return startA < startB+uintptr(len(b)) && startB < startA+uintptr(len(a))
}
