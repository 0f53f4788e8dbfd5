//go:build unix

package mapfile

import (
	"os"

	"golang.org/x/sys/unix"
)

func mapReadOnly(f *os.File, offset int64, size int) ([]byte, error) {
	return unix.Mmap(int(f.Fd()), offset, size, unix.PROT_READ, unix.MAP_SHARED)
}

func duplicate(fd uintptr) (uintptr, error) {
	own, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return uintptr(own), err
}

func unmap(data []byte) error { return unix.Munmap(data) }

func stampOf(f *os.File) (stamp, error) {
	var s unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &s)
	return stamp{s.Size, s.Mtim.Nano(), s.Ctim.Nano()}, err
}
