// Package environment reads the variables that steer the runtime, unless the runtime is a guest in
// another language's process, whose environment is not meant for it.
package environment

import (
	"os"
	"sync/atomic"
)

var ignored atomic.Bool

// Ignore makes every variable read as unset from now on.
func Ignore() { ignored.Store(true) }

// Ignored reports whether Ignore has been called.
func Ignored() bool { return ignored.Load() }

// Get returns a variable's value, or nothing.
func Get(name string) string {
	if Ignored() {
		return ""
	}
	return os.Getenv(name)
}
