//go:build !linux || android

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

// openNameless fails: only Linux has such files, and Android lets no app make the link that names one.
func openNameless(string, fs.FileMode) (*os.File, bool) { return nil, false }

func giveName(*os.File, string) error { return errors.ErrUnsupported }
