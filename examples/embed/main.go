// Embed is an app that carries its model inside itself, and links no compiler. It finds the
// discs in a picture that it draws.
//
// With -qnn, the model's HTP regions run on Qualcomm's runtime: on the NPU of a Snapdragon, or
// on its emulator elsewhere.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/runtime/engine"
)

//go:generate go run ../../cmd/seam compile ../../internal/demo/tinynet/tiny.onnx --target sm8650 -o testdata/finder.seam
//go:embed testdata/finder.seam
var artifact []byte

func main() {
	useQNN := flag.Bool("qnn", false, "run the HTP regions on Qualcomm's runtime")
	flag.Parse()
	centres, err := findDiscs(context.Background(), drawDisc(40, 72), *useQNN)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("row and column of each disc:", centres)
}

func findDiscs(ctx context.Context, picture *ir.Tensor, useQNN bool) ([]int64, error) {
	m, err := artifacts.Read(artifact)
	if err != nil {
		return nil, err
	}
	var options engine.Options
	if useQNN {
		if options.Offloader, err = provider.New(m, provider.Options{}); err != nil {
			return nil, err
		}
	}
	e, err := engine.New(options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = e.Close() }()

	// An app loads an entry once, and runs it many times.
	runner, err := e.Load(m.Entries[0])
	if err != nil {
		return nil, err
	}
	outputs, err := runner.Run(ctx, []*ir.Tensor{picture}, nil)
	if err != nil {
		return nil, err
	}
	return outputs[1].Ints(), nil
}

func drawDisc(row, column int) *ir.Tensor {
	const side, radius = 128, 6
	pixels := make([]float32, side*side)
	for i := range pixels {
		if math.Hypot(float64(i/side-row), float64(i%side-column)) <= radius {
			pixels[i] = 1
		}
	}
	return ir.FromSlice(pixels, 1, 1, side, side)
}
