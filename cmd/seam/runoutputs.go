package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/ir"
)

var outputName = regexp.MustCompile(`^output_(0|[1-9]\d*)\.npy$`)

// savedOutputs lists the files that earlier runs have left in dir.
func savedOutputs(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // it need not exist yet
	for _, entry := range entries {
		if outputName.MatchString(entry.Name()) && !entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// saveOutputs leaves in dir the outputs of this run, and none of an earlier one.
func saveOutputs(dir string, outputs []*ir.Tensor, described []runOutput) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w: give --output-dir a folder that can be written", err)
	}
	stale := map[string]bool{}
	for _, path := range savedOutputs(dir) {
		stale[path] = true
	}
	for i, t := range outputs {
		described[i].File = filepath.Join(dir, fmt.Sprintf("output_%d.npy", i))
		if err := atomicfile.Write(described[i].File, func(w io.Writer) error { return tensorfile.WriteNPY(w, t) }); err != nil {
			return err
		}
		delete(stale, described[i].File)
	}
	return removeStaleOutputs(slices.Collect(maps.Keys(stale)))
}

func removeStaleOutputs(paths []string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil {
			return fmt.Errorf("%w: it is left from an earlier run; remove it, or give --output-dir another folder", err)
		}
	}
	return nil
}
