//go:build !linux

package bench

import "errors"

// Evict drops a file from the page cache, which only Linux lets a user do.
func Evict(string) error { return errors.New("only Linux can drop one file from the page cache") }
