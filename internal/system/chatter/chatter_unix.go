//go:build unix

package chatter

import (
	"os"

	"golang.org/x/sys/unix"
)

func swapStdout(with *os.File) (*os.File, error) {
	kept, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(kept), os.Stdout.Name()), unix.Dup2(int(with.Fd()), unix.Stdout)
}
