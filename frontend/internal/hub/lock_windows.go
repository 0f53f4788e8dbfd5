package hub

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// heldElsewhere locks f unless another process has.
func heldElsewhere(f *os.File) bool {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	return errors.Is(windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, &windows.Overlapped{}), windows.ERROR_LOCK_VIOLATION)
}
