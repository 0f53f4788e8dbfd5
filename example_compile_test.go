package seam_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/partition/soc"
	"github.com/seam/seam/runtime/engine"
)

// This compiles a network that finds the discs in a picture, saves it, and runs the artifact.
// docs/guides/go.md quotes it.
func Example_compileAndRun() {
	folder, err := os.MkdirTemp("", "seam")
	if err != nil {
		log.Fatal(err)
	}
	ctx, path := context.Background(), filepath.Join(folder, "finder.seam")
	if err = compileFinder(ctx, "internal/demo/tinynet/tiny.onnx", path); err == nil {
		err = runFinder(ctx, path, discAt(40, 72))
	}
	if err := errors.Join(err, os.RemoveAll(folder)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// compiled main
	// found a disc at [40 72]
}

func compileFinder(ctx context.Context, source, path string) error {
	target, err := soc.Lookup("sm8650")
	if err != nil {
		return err
	}
	m, err := seam.Compile(ctx, source, seam.Options{Target: target})
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	for _, entry := range m.Entries {
		fmt.Println("compiled", entry.Name)
	}
	return artifacts.Save(path, m, nil)
}

func runFinder(ctx context.Context, path string, pixels []float32) error {
	m, err := artifacts.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	e, err := engine.New(engine.Options{})
	if err != nil {
		return err
	}
	defer func() { _ = e.Close() }()
	runner, err := e.Load(m.Entries[0])
	if err != nil {
		return err
	}
	picture := ir.FromSlice(pixels, 1, 1, 128, 128)
	outputs, err := runner.Run(ctx, []*ir.Tensor{picture}, nil)
	if err != nil {
		return err
	}
	fmt.Println("found a disc at", outputs[1].Ints())
	return nil
}

func discAt(row, column int) []float32 {
	pixels := make([]float32, 128*128)
	for i := range pixels {
		if math.Hypot(float64(i/128-row), float64(i%128-column)) <= 6 {
			pixels[i] = 1
		}
	}
	return pixels
}
