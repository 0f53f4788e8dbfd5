package ort

import "sync"

const (
	severityWarning = 2
	// KeptLogLines is how many lines of the log are enough to explain a fault.
	KeptLogLines = 64
)

var log struct {
	sync.Mutex
	lines []string
}

// record is the library's logging function. The first lines after a fault name its cause, so
// those are the ones kept.
func record(_, _, _, _, _, message uintptr) uintptr {
	log.Lock()
	defer log.Unlock()
	if len(log.lines) < KeptLogLines {
		log.lines = append(log.lines, goString(message))
	}
	return 0
}

// TakeLog returns the warnings and errors logged since it was last called. The cause of a
// failure is often there alone.
func TakeLog() []string {
	log.Lock()
	defer log.Unlock()
	lines := log.lines
	log.lines = nil
	return lines
}
