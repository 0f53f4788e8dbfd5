package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/seam/seam/internal/demo/tinyllm"
	"github.com/seam/seam/internal/demo/tinynet"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/system/atomicfile"
)

func init() { register(demoCommand) }

// demoStep is one of the commands that the demo runs, as a user would type it.
type demoStep struct {
	Command []string        `json:"command"`
	Result  json.RawMessage `json:"result"`

	before string
	after  func(io.Writer) error
}

func demoSteps() []demoStep {
	return []demoStep{
		{Command: []string{"check", "finder.onnx", "--target", "sm8650"},
			before: "finder.onnx finds the discs in a picture. What of it runs on a Snapdragon 8 Gen 3's NPU (HTP)?"},
		{Command: []string{"compile", "finder.onnx", "--target", "sm8650", "-o", "finder.seam"}},
		{Command: []string{"run", "finder.seam", "--input", "picture=picture.npy", "--output-dir", "out"},
			before: "The artifact runs here too. Its HTP region is simulated: computed in fp16 on this CPU.", after: reportDiscs},
		{Command: []string{"check", "tiny.gguf", "--target", "sm8650"},
			before: "tiny.gguf is a language model of 600 KB. It goes through the same compiler."},
		{Command: []string{"compile", "tiny.gguf", "--target", "sm8650", "-o", "tiny.seam"}},
		{Command: []string{"run", "tiny.seam", "--prompt", "What is a seam?"}},
	}
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Check, compile and run two embedded models, offline",
		Example: `  seam demo
  seam demo --keep tour`,
		Args: cobra.NoArgs,
	}
	keep := cmd.Flags().String("keep", "", "work in this new `folder`, and leave the models and artifacts there")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return inDemoFolder(*keep, func() error {
			steps := demoSteps()
			for i := range steps {
				if err := steps[i].run(cmd); err != nil {
					return err
				}
			}
			return printResult(cmd, map[string][]demoStep{"steps": steps}, func(w io.Writer) error {
				_, err := fmt.Fprintln(w, "\nNow try your own: seam check MODEL --target sm8650 (seam targets lists the SoCs).")
				return err
			})
		})
	}
	return cmd
}

// inDemoFolder does work in a folder that holds the demo's files: a temporary one, or keep.
func inDemoFolder(keep string, work func() error) error {
	if keep == "" {
		// Under `seam demo | head`, a write then fails in place of ending the process before it has tidied up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return atomicfile.InScratch(func(dir string) error { return inDemoFolder(dir, work) })
	}
	if files, _ := os.ReadDir(keep); len(files) > 0 {
		return fmt.Errorf("%s is not empty: give --keep a new folder", keep)
	}
	home, err := os.Getwd()
	if err = errors.Join(err, os.MkdirAll(keep, 0o777)); err != nil {
		return err
	}
	if err := os.Chdir(keep); err != nil {
		return err
	}
	defer func() { _ = os.Chdir(home) }()
	if err := errors.Join(
		atomicfile.WriteBytes("finder.onnx", tinynet.ONNX),
		atomicfile.WriteBytes("tiny.gguf", tinyllm.GGUF),
		atomicfile.Write("picture.npy", func(w io.Writer) error { return tensorfile.WriteNPY(w, tinynet.Picture()) }),
	); err != nil {
		return err
	}
	return work()
}

func (s *demoStep) run(demo *cobra.Command) error {
	root, out := rootCommand(), demo.OutOrStdout()
	root.SetErr(demo.ErrOrStderr())
	if wantsJSON(demo) {
		var document bytes.Buffer
		root.SetOut(&document)
		root.SetArgs(append([]string{"--json"}, s.Command...))
		err := root.ExecuteContext(demo.Context())
		s.Result = document.Bytes()
		return err
	}
	if s.before != "" {
		fmt.Fprintf(out, "\n# %s\n", s.before)
	}
	fmt.Fprintf(out, "\n$ seam %s\n", shellWords(s.Command))
	root.SetOut(out)
	root.SetArgs(s.Command)
	if err := root.ExecuteContext(demo.Context()); err != nil || s.after == nil {
		return err
	}
	return s.after(out)
}

func shellWords(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; strings.Contains(arg, " ") {
			words[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}

func reportDiscs(w io.Writer) error {
	centres, err := tensorfile.Read("out/output_1.npy")
	if err != nil {
		return err
	}
	var drawn, found []string
	for _, disc := range tinynet.Discs {
		drawn = append(drawn, fmt.Sprintf("(%d, %d)", disc.Row, disc.Column))
	}
	for at := centres[0].Tensor.Ints(); len(at) >= 2; at = at[2:] {
		found = append(found, fmt.Sprintf("(%d, %d)", at[0], at[1]))
	}
	_, err = fmt.Fprintf(w, "\n# The picture has %d squares, and discs at %s.\n# The model finds discs at %s.\n",
		len(tinynet.Squares), strings.Join(drawn, " "), strings.Join(found, " "))
	return err
}
