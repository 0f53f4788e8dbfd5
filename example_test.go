package seam_test

import (
	"context"
	"fmt"
	"log"

	"github.com/seam/seam"
	"github.com/seam/seam/partition/soc"
)

func ExampleCompile() {
	device, err := soc.Lookup("sm8650")
	if err != nil {
		log.Fatal(err)
	}
	m, err := seam.Compile(context.Background(), "internal/demo/tinynet/tiny.onnx", seam.Options{Target: device})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = m.Close() }()

	// An engine loads an entry, and artifacts.Save writes the whole model.
	for _, entry := range m.Entries {
		fmt.Println(entry.Name)
	}
	// Output: main
}
