//go:build unix && !linux

package bench

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func peakRSS() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)
	if runtime.GOOS == "darwin" || runtime.GOOS == "ios" {
		return usage.Maxrss
	}
	return usage.Maxrss << 10
}
