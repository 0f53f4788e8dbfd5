// Package testkit has the helpers that tests of any package may use. Those in its folders need more of Seam.
package testkit

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReadFile returns a file's contents.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// Allocated returns how many bytes are allocated while work runs.
func Allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// LiveHeap returns the bytes that are still in use.
func LiveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
