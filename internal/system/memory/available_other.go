//go:build !linux && !darwin && !windows

package memory

func available() (bytes int64, known bool) { return 0, false }
