package memory

import (
	"fmt"
	"runtime"

	"github.com/seam/seam/internal/formats/units"
)

// A Limit is what a shell's ulimit lets the process allocate, whether or not it then uses it.
type Limit struct {
	Command     string // that sets it
	Bytes, Left int64
}

// Advice tells the user what to do about a lack of memory under l.
func (l Limit) Advice() string {
	return fmt.Sprintf("raise the limit of %s that `%s` sets, or use fewer bits or smaller dimensions", units.Bytes(l.Bytes), l.Command)
}

// NeedAddresses is the part of Need that asks for the process's Limit alone. Go's runtime cannot
// recover from passing that.
func NeedAddresses(what string, bytes int) error {
	if bytes < unchecked {
		return nil
	}
	l, limited := Limited()
	if !limited || int64(bytes) <= l.Left {
		return nil
	}
	// The heap keeps the addresses of what it has freed.
	var heap runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&heap)
	if l.Left += int64(heap.HeapIdle); int64(bytes) <= l.Left {
		return nil
	}
	return fmt.Errorf("%s needs %s of memory, but this process has %s left: %s", what, units.Bytes(bytes), units.Bytes(l.Left), l.Advice())
}
