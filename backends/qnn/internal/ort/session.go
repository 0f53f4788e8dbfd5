package ort

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"unsafe"
)

// Config says what to open, and how.
type Config struct {
	Path     string // of an ONNX file, or empty for Bytes
	Bytes    []byte
	Dims     map[string]int    // lengths for named dimensions
	Session  map[string]string // ONNX Runtime's configuration entries
	Provider map[string]string // the QNN provider's options
}

// Session is an open model.
type Session struct {
	runtime   *Runtime
	handle    handle
	allocator handle // 0 until Allocate needs it
}

// Open opens a model on the QNN provider, which compiles it unless it is compiled already.
func (r *Runtime) Open(c Config) (*Session, error) {
	var options handle
	if err := r.call(createSessionOptions, uintptr(unsafe.Pointer(&options))); err != nil {
		return nil, err
	}
	defer r.release(releaseSessionOptions, options)
	if err := r.configure(options, c); err != nil {
		return nil, err
	}
	s := &Session{runtime: r}
	if c.Path != "" {
		return s, r.call(createSession, r.env, uintptr(cPath(c.Path)), options, uintptr(unsafe.Pointer(&s.handle)))
	}
	return s, r.call(createSessionFromArray, r.env, uintptr(unsafe.Pointer(unsafe.SliceData(c.Bytes))), uintptr(len(c.Bytes)),
		options, uintptr(unsafe.Pointer(&s.handle)))
}

func (r *Runtime) configure(options handle, c Config) error {
	// The runtime's own workers would only spin beside Seam's.
	err := r.call(setIntraOpNumThreads, options, 1)
	for name, size := range c.Dims {
		err = errors.Join(err, r.call(overrideFreeDimension, options, uintptr(cString(name)), uintptr(size)))
	}
	for key, value := range c.Session {
		err = errors.Join(err, r.call(addSessionConfigEntry, options, uintptr(cString(key)), uintptr(cString(value))))
	}
	keys := slices.Sorted(maps.Keys(c.Provider))
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = c.Provider[key]
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	return errors.Join(err, r.call(appendProvider, options, r.env, uintptr(unsafe.Pointer(&r.devices[0])), uintptr(len(r.devices)),
		uintptr(cStrings(&pins, keys)), uintptr(cStrings(&pins, values)), uintptr(len(keys))))
}

// SetPerformanceMode votes for one of the provider's clocks, until the next vote or Close. The
// highest vote wins. A session that took its graph from another's context has no vote.
func (s *Session) SetPerformanceMode(mode string) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	return s.runtime.call(setDynamicOptions, s.handle,
		uintptr(cStrings(&pins, []string{"ep.dynamic.qnn_htp_performance_mode"})), uintptr(cStrings(&pins, []string{mode})), 1)
}

// Close frees the session, after its bindings and its shared memory.
func (s *Session) Close() {
	s.runtime.release(releaseAllocator, s.allocator)
	s.runtime.release(releaseSession, s.handle)
	s.handle, s.allocator = 0, 0
}

// Node is a node of a model, after the runtime's own rewrites.
type Node struct{ Name, Op string }

// NodesOnCPU lists the nodes that the provider did not take. The session must have been opened
// with session.record_ep_graph_assignment_info.
func (s *Session) NodesOnCPU() (nodes []Node, err error) {
	list := func(f function, of handle) []handle {
		var first *handle
		var count uintptr
		err = errors.Join(err, s.runtime.call(f, of, uintptr(unsafe.Pointer(&first)), uintptr(unsafe.Pointer(&count))))
		return unsafe.Slice(first, count)
	}
	text := func(f function, of handle) string {
		var address uintptr
		err = errors.Join(err, s.runtime.call(f, of, uintptr(unsafe.Pointer(&address))))
		return goString(address)
	}
	for _, part := range list(getAssignment, s.handle) {
		if text(assignedProviderName, part) == ProviderName {
			continue
		}
		for _, n := range list(assignedNodes, part) {
			nodes = append(nodes, Node{text(assignedNodeName, n), text(assignedNodeOp, n)})
		}
	}
	return nodes, err
}
