package memory

import (
	"os"
	"runtime/debug"
)

// garbageBytes is how much garbage CollectEarly allows.
const garbageBytes = 24 << 20

// CollectEarly keeps the heap of a process that holds that many bytes of weights from growing to twice
// their size, as it would by default. Weights hold no pointers, so a collection costs little. GOGC overrules it.
func CollectEarly(weightBytes int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(max(100*garbageBytes/(weightBytes+2*garbageBytes), 1))
	}
}
