package chatter

import (
	"os"

	"golang.org/x/sys/windows"
)

// swapStdout works because a library's C runtime takes the handle as it loads, which is later.
func swapStdout(with *os.File) (*os.File, error) {
	return os.Stdout, windows.SetStdHandle(windows.STD_OUTPUT_HANDLE, windows.Handle(with.Fd()))
}
