//go:build unix

package mapfile

import "golang.org/x/sys/unix"

// Evict takes the pages that have been read out of the process's memory. Data stays valid: they
// are read from the file again if they are needed.
func (f *File) Evict() {
	_ = unix.Madvise(f.pages, unix.MADV_DONTNEED) // it is only advice
}
