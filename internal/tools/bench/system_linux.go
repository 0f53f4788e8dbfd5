package bench

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// peakRSS does not ask getrusage, whose figure starts from that of the parent process.
func peakRSS() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10
}

// Evict asks the system to drop a file from the page cache, so that it is next read from the disk.
func Evict(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_ = f.Sync() // pages that are not yet written cannot be dropped
	return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
}
