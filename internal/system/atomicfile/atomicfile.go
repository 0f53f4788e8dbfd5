// Package atomicfile writes files that appear whole or not at all, and leaves no temporary ones.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write lets fill write a temporary file beside path, and renames it once that has succeeded. It
// takes the mode of the file that it replaces, and the owner where the system allows. On any failure
// the older file stays as it was. A device or a pipe, which cannot be replaced, is written in place.
func Write(path string, fill func(io.Writer) error) error { return write(path, false, fill) }

// WritePrivate is Write for a file that only its owner may read, whatever the older one allowed.
func WritePrivate(path string, fill func(io.Writer) error) error { return write(path, true, fill) }

// WriteBytes is Write for contents that are already in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Check returns the error that Write would meet at its start, so that it can come before long work.
func Check(path string) error {
	older, err := replaced(path)
	if err != nil || older != nil && !older.Mode().IsRegular() {
		return err
	}
	d, err := newDraft(path, 0o600)
	if err == nil {
		d.discard()
	}
	return err
}

// Destination returns the file that Write would make or replace: path, with its links followed.
// The file need not exist.
func Destination(path string) string {
	const maxLinks = 40
	for range maxLinks {
		dir, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(dir + "."); err == nil {
			path = filepath.Join(resolved, name)
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + string(filepath.Separator) + target
		}
		path = target
	}
	return path
}

// replaced describes what is at path. It is nil if there is nothing.
func replaced(path string) (fs.FileInfo, error) {
	info, _ := os.Stat(path)
	if info != nil && info.IsDir() {
		return nil, fmt.Errorf("cannot write %s: it is a folder; give a file's name", path)
	}
	return info, nil
}

func write(path string, private bool, fill func(io.Writer) error) error {
	older, err := replaced(path)
	if err != nil {
		return err
	}
	if older != nil && !older.Mode().IsRegular() {
		return explain(writeInPlace(path, fill), path, path)
	}
	mode := fs.FileMode(0o666)
	if private || older != nil {
		mode = 0o600
	}
	d, err := newDraft(path, mode)
	if err != nil {
		return err
	}
	defer d.discard()
	if older != nil {
		// Some file systems have neither owners nor modes.
		if keepOwner(d.file, older); !private {
			_ = d.file.Chmod(older.Mode().Perm())
		}
	}
	if err = buffered(d.file, fill); err == nil {
		err = d.publish()
	}
	return explain(err, d.file.Name(), path)
}

func writeInPlace(path string, fill func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(buffered(f, fill), f.Close())
}

func buffered(f *os.File, fill func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	return w.Flush()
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
		return fmt.Errorf("cannot write %s: there is no folder %s; create it first", path, filepath.Dir(Destination(path)))
	case errors.Is(err, fs.ErrPermission):
		remedy = "write to a folder of your own"
	}
	return fmt.Errorf("cannot write %s: %w; %s", path, failure.Err, remedy)
}
