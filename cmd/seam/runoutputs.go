package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/seam/seam/internal/atomicfile"
	"github.com/seam/seam/internal/tensorfile"
	"github.com/seam/seam/ir"
)

func saveOutputs(dir string, outputs []*ir.Tensor, described []runOutput) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w: give --output-dir a folder that can be written", err)
	}
	for i, t := range outputs {
		described[i].File = filepath.Join(dir, fmt.Sprintf("output_%d.npy", i))
		if err := atomicfile.Write(described[i].File, func(w io.Writer) error { return tensorfile.WriteNPY(w, t) }); err != nil {
			return err
		}
	}
	return nil
}
