package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/runtime/llm"
)

func (f *textFlags) withCache(m *llm.Model, use func(*llm.Model) error) error {
	if f.cacheFile == "" {
		return use(m)
	}
	if m.Context() == 0 {
		return errors.New("--cache-file: an encoder has no KV cache; drop the flag")
	}
	saved, err := os.Open(f.cacheFile)
	if err == nil {
		err = errors.Join(m.LoadCache(saved), saved.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--cache-file %s: %w; delete it, or name another file", f.cacheFile, err)
	}
	if info, err := os.Stat(f.cacheFile); err == nil && info.Mode().IsRegular() {
		_ = os.Chmod(f.cacheFile, 0o600) // it holds prompts, and a server replaces it only when it ends
	}
	if err := use(m); err != nil {
		return err
	}
	return atomicfile.WritePrivate(f.cacheFile, m.SaveCache)
}
