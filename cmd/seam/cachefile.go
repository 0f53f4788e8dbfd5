package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/seam/seam/internal/atomicfile"
	"github.com/seam/seam/runtime/llm"
)

func (f *textFlags) withCache(m *llm.Model, use func(*llm.Model) error) error {
	if f.cacheFile == "" {
		return use(m)
	}
	// The cache is saved at the end, which for a server is too late to hear that it cannot be.
	if m.Context() == 0 {
		return errors.New("--cache-file: an encoder has no KV cache; drop the flag")
	}
	if err := checkFolderOf(f.cacheFile); err != nil {
		return err
	}
	saved, err := os.Open(f.cacheFile)
	if err == nil {
		err = errors.Join(m.LoadCache(saved), saved.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--cache-file %s: %w; delete it, or name another file", f.cacheFile, err)
	}
	if err := use(m); err != nil {
		return err
	}
	return atomicfile.Write(f.cacheFile, m.SaveCache)
}
