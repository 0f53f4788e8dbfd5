package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/seam/seam/internal/system/environment"
)

// unfinished holds the temporary files and folders in use, for Abandon.
var unfinished sync.Map

// InScratch does work in a private temporary folder, which is then removed.
func InScratch(work func(dir string) error) error { return InScratchUnder("", work) }

// InScratchUnder is InScratch in parent, or if that is empty in the system's temporary folder.
func InScratchUnder(parent string, work func(dir string) error) error {
	if parent == "" && environment.Ignored() && runtime.GOOS != "windows" && runtime.GOOS != "android" {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "seam-")
	if err != nil && parent != "" {
		return fmt.Errorf("%w: name a cache folder that can be written", err)
	} else if err != nil {
		return fmt.Errorf("%w: set TMPDIR to a folder that can be written", err)
	}
	unfinished.Store(dir, nil)
	defer remove(dir)
	return work(dir)
}

// Abandon removes every temporary file and folder in use. A process calls it just before it
// exits on a signal.
func Abandon() {
	for temporary := range unfinished.Range {
		remove(temporary.(string))
	}
}

func remove(temporary string) {
	_ = os.RemoveAll(temporary)
	unfinished.Delete(temporary)
}

// A Spool is a temporary file for data that is too large to keep in memory. Only its owner can read it.
type Spool struct {
	*os.File
	draft *draft
}

// NewSpool makes an empty spool in the system's temporary folder.
func NewSpool() (*Spool, error) {
	d, err := newDraft(filepath.Join(os.TempDir(), "seam-spool"), 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w, or set TMPDIR", err)
	}
	return &Spool{d.file, d}, nil
}

// Write adds to the end of the spool.
func (s *Spool) Write(data []byte) (int, error) {
	n, err := s.File.Write(data)
	if err != nil {
		err = fmt.Errorf("%w, by setting TMPDIR", explain(err, s.Name(), "a temporary file in "+os.TempDir()))
	}
	return n, err
}

// Close removes the spool.
func (s *Spool) Close() error {
	s.draft.discard()
	return nil
}
