//go:build sdk

package main

// #include "exports.h"
import "C"

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/seam/seam/runtime/app"
)

// handles holds what C has handles to. A handle is a number that is never given out again, in the guise
// of a pointer, so that a stale one is an error and not a crash.
var (
	handles    sync.Map
	lastHandle atomic.Uintptr
)

// newHandle writes a handle to the pointer at out.
func newHandle(out unsafe.Pointer, object any) {
	const leastAddress = 1 << 16 // some languages take lower ones for null
	number := leastAddress + lastHandle.Add(16)
	handles.Store(number, object)
	*(*uintptr)(out) = number
}

// resolve returns what a handle stands for. what names its kind for the error.
func resolve[T any](number uintptr, what string) (*T, error) {
	stored, _ := handles.Load(number)
	if object, ok := stored.(*T); ok {
		return object, nil
	}
	if number == 0 {
		return nil, badArgument("the %s is NULL", what)
	}
	return nil, app.Errorf(app.Closed, "the %s has been closed", what)
}

func bytesAt[T any](p *T, size uintptr) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), size) }

// sizeOf returns the size that starts one of the caller's structs.
func sizeOf[T any](p *T, name string) (uintptr, error) {
	const unthinkable = 1 << 12
	if p == nil {
		return 0, badArgument("the %s is NULL", name)
	}
	size := *(*uintptr)(unsafe.Pointer(p))
	if size < unsafe.Sizeof(size) || size > unthinkable {
		return 0, badArgument("the size of a %s is %d; set it to sizeof(%s)", name, size, name)
	}
	return size, nil
}

// readSized copies a struct that may come from an older or a newer seam.h. NULL reads as zeros.
func readSized[T any](p *T, name string) (copied T, _ error) {
	if p == nil {
		return copied, nil
	}
	size, err := sizeOf(p, name)
	if err != nil {
		return copied, err
	}
	given := bytesAt(p, size)
	if known := copy(bytesAt(&copied, unsafe.Sizeof(copied)), given); slices.ContainsFunc(given[known:], func(b byte) bool { return b != 0 }) {
		return copied, badArgument("a %s sets fields that this library, version %s, does not know; upgrade it", name, version)
	}
	return copied, nil
}

// writeSized fills as much of the caller's struct as both know of, after its size.
func writeSized[T any](p *T, size uintptr, value T) {
	const start = unsafe.Sizeof(size)
	to := bytesAt(p, size)[start:]
	clear(to[copy(to, bytesAt(&value, unsafe.Sizeof(value))[start:]):])
}

// array views the caller's array.
func array[T any](first *T, count C.size_t, name string) ([]T, error) {
	const unthinkable = 1 << 24
	if count > unthinkable || (first == nil && count > 0) {
		return nil, badArgument("%s is NULL, or its count of %d is wrong", name, count)
	}
	return unsafe.Slice(first, count), nil
}

// view returns a C string without a copy, so it must not be kept.
func view(s *C.char) string {
	start, length := (*byte)(unsafe.Pointer(s)), 0
	for s != nil && *(*byte)(unsafe.Add(unsafe.Pointer(s), length)) != 0 {
		length++
	}
	return unsafe.String(start, length)
}

// A store is memory of C's that is freed together.
type store []unsafe.Pointer

func (s *store) text(text string) *C.char {
	p := C.CString(text)
	*s = append(*s, unsafe.Pointer(p))
	return p
}

// keep returns a copy of items, whose pointers must all be to C's memory.
func keep[T any](s *store, items []T) *T {
	if len(items) == 0 {
		return nil
	}
	p := C.CBytes(bytesAt(&items[0], uintptr(len(items))*unsafe.Sizeof(items[0])))
	*s = append(*s, p)
	return (*T)(p)
}

func (s *store) free() {
	for _, p := range *s {
		C.free(p)
	}
	*s = (*s)[:0]
}
