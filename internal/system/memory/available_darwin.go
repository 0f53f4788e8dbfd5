package memory

import "golang.org/x/sys/unix"

// available is all of the memory, since macOS compresses and swaps what others hold.
func available() (bytes int64, known bool) {
	size, err := unix.SysctlUint64("hw.memsize")
	return int64(size), err == nil
}
