// Package lfs recognizes the stubs that a clone without Git LFS has in place of large files.
package lfs

import (
	"bytes"
	"fmt"
)

// Refuse returns an error about name if data is such a stub.
func Refuse(name string, data []byte) error {
	if !bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil
	}
	return fmt.Errorf("%s is a Git LFS pointer, not the file itself: run `git lfs pull`, or download it directly", name)
}
