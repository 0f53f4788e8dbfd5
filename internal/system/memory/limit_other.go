//go:build !linux

package memory

// Limited returns no limit: only Linux holds a process to one.
func Limited() (Limit, bool) { return Limit{}, false }
