package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/seam/seam/internal/demo/tinynet"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/ir"
)

var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	// status N COMMAND...: the command exits with status N.
	"status": func(ts *testscript.TestScript, _ bool, args []string) {
		got := 0
		if err := ts.Exec(args[1], args[2:]...); err != nil {
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				ts.Fatalf("%v", err)
			}
			got = exit.ExitCode()
		}
		if got != number(ts, args[0]) {
			ts.Fatalf("exit status %d, want %s", got, args[0])
		}
	},
	// head N FROM TO: copies the first N bytes of a file.
	"head": func(ts *testscript.TestScript, _ bool, args []string) {
		write(ts, args[2], []byte(ts.ReadFile(args[1])[:number(ts, args[0])]))
	},
	// bump OFFSET FROM TO: copies a file, with one added to one byte.
	"bump": func(ts *testscript.TestScript, _ bool, args []string) {
		data := []byte(ts.ReadFile(args[1]))
		data[number(ts, args[0])]++
		write(ts, args[2], data)
	},
	// zeros FILE DTYPE SIZE...: writes an .npy file of zeros.
	"zeros": func(ts *testscript.TestScript, _ bool, args []string) {
		var d ir.DType
		ts.Check(d.UnmarshalText([]byte(args[1])))
		var shape []int
		for _, size := range args[2:] {
			shape = append(shape, number(ts, size))
		}
		writeTensor(ts, args[0], ir.NewTensor(d, shape...))
	},
	// picture FILE: writes the demo network's input as an .npy file.
	"picture": func(ts *testscript.TestScript, _ bool, args []string) { writeTensor(ts, args[0], tinynet.Picture()) },
}

func write(ts *testscript.TestScript, name string, data []byte) {
	ts.Check(os.WriteFile(ts.MkAbs(name), data, 0o666))
}

func writeTensor(ts *testscript.TestScript, name string, t *ir.Tensor) {
	var file bytes.Buffer
	ts.Check(tensorfile.WriteNPY(&file, t))
	write(ts, name, file.Bytes())
}
