// Package atomicfile writes files that appear whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// unfinished holds the temporary files being written, for Abandon.
var unfinished sync.Map

// Write lets fill write a temporary file beside path, and renames it once that has
// succeeded. On any failure an older file at path stays as it was. A device or a pipe, which
// cannot be replaced, is written in place.
func Write(path string, fill func(io.Writer) error) error {
	destination := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		destination = resolved
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a folder; give a file's name", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return explain(writeTo(path, os.O_WRONLY, fill), path, path)
	}
	temporary := filepath.Join(filepath.Dir(destination), ".seam-"+rand.Text()[:10]+".tmp")
	unfinished.Store(temporary, nil)
	defer func() {
		_ = os.Remove(temporary)
		unfinished.Delete(temporary)
	}()
	if err := writeTo(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fill); err != nil {
		return explain(err, temporary, path)
	}
	return os.Rename(temporary, destination)
}

// WriteBytes is Write for contents that are already in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Abandon removes every temporary file being written. A process calls it just before it
// exits on a signal.
func Abandon() {
	for temporary := range unfinished.Range {
		_ = os.Remove(temporary.(string))
	}
}

func writeTo(path string, flags int, fill func(io.Writer) error) (err error) {
	f, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := f.Close(); err == nil {
			err = closeErr
		}
	}()
	w := bufio.NewWriterSize(f, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil || flags&os.O_CREATE == 0 {
		return err
	}
	return f.Sync()
}

// explain restates a failure of the file written under the path that the user gave.
func explain(err error, written, path string) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok || failure.Path != written {
		return err
	}
	remedy := "free some space, or write elsewhere"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		remedy = "create its folder first"
	case errors.Is(err, fs.ErrPermission):
		remedy = "write to a folder of your own"
	}
	return fmt.Errorf("cannot write %s: %w; %s", path, failure.Err, remedy)
}
