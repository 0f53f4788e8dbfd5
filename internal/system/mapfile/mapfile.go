// Package mapfile maps files into memory, read-only.
package mapfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/seam/seam/internal/formats/lfs"
)

// File is a mapped file.
type File struct {
	// Data is the file's contents, aligned to a page. It is invalid after Close.
	Data []byte
	// Intact, if set before the first Check, tells whether Data is as it was. A file that was only
	// touched then passes, and one that was rewritten under its old date does not.
	Intact func() bool

	mutex   sync.Mutex
	file    *os.File
	stamp   stamp
	recheck time.Time
	failure error
}

// Open maps a model's file. Its errors name the path, the cause and the remedy: an empty
// file and a Git LFS pointer are refused here, since no format allows them.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, missingError(path)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file: name the file itself, not a folder or a pipe", path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty: download or export it again", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	mapped := &File{file: f}
	if mapped.stamp, err = stampOf(f); err == nil {
		mapped.Data, err = mapReadOnly(f, int(mapped.stamp.size))
	}
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("cannot map %s: %w", path, err)
	}
	if err := lfs.Refuse(path, mapped.Data); err != nil {
		_ = mapped.Close()
		return nil, err
	}
	return mapped, nil
}

// Close unmaps the file. Closing twice is harmless.
func (f *File) Close() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	data := f.Data
	if f.Data = nil; data == nil {
		return nil
	}
	return errors.Join(unmap(data), f.file.Close())
}

// missingError is a path that does not exist.
type missingError string

func (e missingError) Error() string { return string(e) + " is missing: check the path" }

func (missingError) Unwrap() error { return fs.ErrNotExist }
