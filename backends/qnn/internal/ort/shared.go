package ort

import (
	"errors"
	"math"
	"unsafe"
)

// SharedMemoryOption is the provider's option for memory that the DSP maps. Without the FastRPC
// library, a session that has it does not open.
const SharedMemoryOption = "enable_htp_shared_memory_allocator"

// Allocate returns memory of arbitrary contents that the DSP can map, for any session. It fails
// unless s has SharedMemoryOption.
func (s *Session) Allocate(bytes int) ([]byte, error) {
	r := s.runtime
	if bytes <= 0 || bytes > math.MaxInt32 {
		return nil, errors.New("FastRPC cannot allocate that size")
	}
	if s.allocator == 0 {
		if err := r.call(createAllocator, s.handle, r.shared, uintptr(unsafe.Pointer(&s.allocator))); err != nil {
			return nil, err
		}
	}
	var address uintptr
	if err := r.call(allocatorAlloc, s.allocator, uintptr(bytes), uintptr(unsafe.Pointer(&address))); err != nil {
		return nil, err
	}
	return unsafe.Slice(pointerAt[byte](address), bytes), nil
}

// Free takes back what Allocate returned, and unregisters the tensors in it from every context.
func (s *Session) Free(memory []byte) {
	_ = s.runtime.call(allocatorFree, s.allocator, uintptr(unsafe.Pointer(&memory[0])))
}
