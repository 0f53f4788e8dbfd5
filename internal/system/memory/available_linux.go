package memory

import (
	"os"
	"regexp"
	"strconv"
	"strings"
)

var memAvailable = regexp.MustCompile(`MemAvailable:\s*(\d+) kB`)

// available is what the kernel can free, or a container's limit if that is less.
func available() (bytes int64, known bool) {
	info, _ := os.ReadFile("/proc/meminfo")
	match := memAvailable.FindSubmatch(info)
	if match == nil {
		return 0, false
	}
	kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
	bytes = kib << 10
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			bytes = min(bytes, limit)
		}
	}
	return bytes, true
}
