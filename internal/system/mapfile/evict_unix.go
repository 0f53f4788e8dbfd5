//go:build unix

package mapfile

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Evict takes the pages that have been read out of the process's memory. Data stays valid: they
// are read from the file again if they are needed.
func (f *File) Evict() { f.EvictPart(f.pages) }

// EvictPart is Evict for the pages that hold a part of Data.
func (f *File) EvictPart(part []byte) {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(f.pages)))
	if end := start + uintptr(len(part)); start < end && end <= uintptr(len(f.pages)) {
		_ = unix.Madvise(f.pages[start-start%uintptr(os.Getpagesize()):end], unix.MADV_DONTNEED) // it is only advice
	}
}
