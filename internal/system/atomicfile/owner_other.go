//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
)

func keepOwner(*os.File, fs.FileInfo) {}

// isPrivate trusts the rights that a folder inherits.
func isPrivate(fs.FileInfo) bool { return true }
