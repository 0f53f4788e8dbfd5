package main

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/internal/formats/onnxwire"
)

func init() {
	// mode OCTAL FILE: the file has these permissions.
	scriptCommands["mode"] = func(ts *testscript.TestScript, _ bool, args []string) {
		info, err := os.Stat(ts.MkAbs(args[1]))
		ts.Check(err)
		if got := fmt.Sprintf("%o", info.Mode().Perm()); got != args[0] {
			ts.Fatalf("%s has mode %s, want %s", args[1], got, args[0])
		}
	}
	// hardlink FROM TO: gives a file a second name.
	scriptCommands["hardlink"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.Link(ts.MkAbs(args[0]), ts.MkAbs(args[1])))
	}
	// external MODEL DATA PRODUCER: writes an ONNX model that adds a weight from a second file.
	scriptCommands["external"] = func(ts *testscript.TestScript, _ bool, args []string) {
		weight := onnxwire.FloatTensor("w", []int64{1}, 0)
		weight.Raw, weight.External = nil, &onnxwire.External{Location: args[1]}
		encoded, err := onnxwire.Encode(&onnxwire.Model{
			IRVersion: 8, ProducerName: args[2], Opsets: []onnxwire.Opset{{Version: 17}},
			Graph: &onnxwire.Graph{
				Initializers: []*onnxwire.Tensor{weight},
				Inputs:       []*onnxwire.ValueInfo{onnxwire.TensorInfo("x", onnxwire.Float, 1)},
				Outputs:      []*onnxwire.ValueInfo{onnxwire.TensorInfo("y", onnxwire.Float, 1)},
				Nodes:        []*onnxwire.Node{{Op: "Add", Inputs: []string{"x", "w"}, Outputs: []string{"y"}}},
			},
		})
		ts.Check(err)
		write(ts, args[0], encoded)
		write(ts, args[1], []byte("1234"))
	}
}

func TestEveryFlagThatWritesIsKnownAsAnOutput(t *testing.T) {
	writes := regexp.MustCompile(`\b(write|save)\b.*(?i:file|folder|path|dir)`)
	for _, cmd := range rootCommand().Commands() {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "string" && writes.MatchString(flag.Usage) {
				assert.Contains(t, outputFlags, flag.Name, cmd.Name())
			}
		})
	}
}
