package provider

import (
	"maps"
	"slices"
	"sync"
	"unsafe"
)

// sharedMemory is the memory that the host shares with the DSP.
type sharedMemory struct {
	mu sync.Mutex
	// source is the session whose allocator it comes from, or nil.
	source session
	// refused says that the backend does not map it, so that it is as good as any other.
	refused bool
	blocks  [][]byte
	// registered mirrors the provider, which keeps the size that a context first saw at an address, and
	// refuses a larger tensor there.
	registered map[registration]int
}

type registration struct {
	context session
	address uintptr
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func holds(block []byte, address uintptr, bytes int) bool {
	return address >= addressOf(block) && address+uintptr(bytes) <= addressOf(block)+uintptr(len(block))
}

func (m *sharedMemory) start(source session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.source, m.registered = source, map[registration]int{}
}

func (m *sharedMemory) allocate(bytes int) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.source != nil && !m.refused {
		if block, err := m.source.Allocate(bytes); err == nil {
			clear(block)
			m.blocks = append(m.blocks, block)
			return block
		}
	}
	const alignment = 64
	block := make([]byte, bytes+alignment)
	return block[-addressOf(block)%alignment:][:bytes:bytes]
}

func (m *sharedMemory) free(block []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at := slices.IndexFunc(m.blocks, func(own []byte) bool { return addressOf(own) == addressOf(block) }); at >= 0 {
		block = m.blocks[at]
		maps.DeleteFunc(m.registered, func(r registration, _ int) bool { return holds(block, r.address, 1) })
		m.blocks = slices.Delete(m.blocks, at, at+1)
		m.source.Free(block)
	}
}

// maps reports whether a context can map a tensor, which it is then taken to do.
func (m *sharedMemory) maps(context session, data []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := registration{context, addressOf(data)}
	if m.refused || len(m.blocks) == 0 {
		return false
	}
	if bytes, known := m.registered[key]; known {
		return len(data) <= bytes
	}
	if !slices.ContainsFunc(m.blocks, func(block []byte) bool { return holds(block, key.address, len(data)) }) {
		return false
	}
	m.registered[key] = len(data)
	return true
}

func (m *sharedMemory) inUse() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.refused && len(m.registered) > 0
}

func (m *sharedMemory) refuse() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refused = true
}

// stop comes before the source is closed.
func (m *sharedMemory) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, block := range m.blocks {
		m.source.Free(block)
	}
	m.source, m.blocks, m.registered = nil, nil, nil
}
