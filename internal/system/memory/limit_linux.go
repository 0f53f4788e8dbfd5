package memory

import (
	"math"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

var limits = []struct {
	command  string
	resource int
	used     *regexp.Regexp // in /proc/self/status
}{
	{"ulimit -v", unix.RLIMIT_AS, regexp.MustCompile(`VmSize:\s*(\d+) kB`)},
	{"ulimit -d", unix.RLIMIT_DATA, regexp.MustCompile(`VmData:\s*(\d+) kB`)},
}

// Limited returns the limit that leaves the process the least, if it has any.
func Limited() (tightest Limit, limited bool) {
	for _, l := range limits {
		var set unix.Rlimit
		if unix.Getrlimit(l.resource, &set) != nil || set.Cur > math.MaxInt64 {
			continue
		}
		left := int64(set.Cur)
		status, _ := os.ReadFile("/proc/self/status")
		if match := l.used.FindSubmatch(status); match != nil {
			kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
			left = max(left-kib<<10, 0)
		}
		if !limited || left < tightest.Left {
			tightest, limited = Limit{l.command, int64(set.Cur), left}, true
		}
	}
	return tightest, limited
}
