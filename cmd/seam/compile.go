package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/check"
	"github.com/seam/seam/internal/inspect"
	"github.com/seam/seam/internal/usertext"
	"github.com/seam/seam/ir/model"
)

func init() { register(compileCommand) }

func compileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compile MODEL --target T -o OUT.seam",
		Short: "Compile a model into one artifact",
		Example: `  seam compile model.onnx --target sm8650 --dim batch_size=1 -o model.seam
  seam compile model.gguf --target cpu --context 4096 -o model.seam
  seam compile hf:HuggingFaceTB/SmolLM2-135M-Instruct --target cpu --precision w8 -o smol.seam`,
		Args: oneArgument("MODEL"),
	}
	flags := addCompileFlags(cmd, true)
	output := cmd.Flags().StringP("output", "o", "", "the artifact's `path`")
	prepare := addPrepareFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := flags.options()
		if err != nil {
			return err
		}
		if err := checkOutputPath(*output, "model.seam"); err != nil {
			return err
		}
		if err := prepare(&options); err != nil {
			return err
		}
		m, err := seam.Compile(cmd.Context(), args[0], options)
		if err != nil {
			return err
		}
		defer func() { _ = m.Close() }()
		return saveArtifact(cmd, m, *output)
	}
	return cmd
}

// checkOutputPath refuses, before any long work, an -o that is missing or has no folder.
func checkOutputPath(path, example string) error {
	if path == "" {
		return errors.New("say where to write with -o, as in -o " + example)
	}
	return checkFolderOf(path)
}

func checkFolderOf(path string) error {
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot write %s: there is no folder %s; create it first", path, filepath.Dir(path))
	}
	return nil
}

// protectSources refuses an output that would replace one of the model's own files.
func protectSources(m *model.Model, output string) error {
	existing, err := os.Stat(output)
	if err == nil && slices.ContainsFunc(m.Files, func(f model.File) bool {
		info, err := os.Stat(f.Path)
		return err == nil && os.SameFile(info, existing)
	}) {
		return fmt.Errorf("%s is a file of the model itself: write to another path", output)
	}
	return nil
}

func saveArtifact(cmd *cobra.Command, m *model.Model, path string) error {
	sayWarnings(cmd, m)
	if err := protectSources(m, path); err != nil {
		return err
	}
	if err := artifacts.Save(path, m, display.Report); err != nil {
		return err
	}
	summary := inspect.Summarize(m)
	summary.DescribeFile(path, artifacts.FormatVersion)
	return printResult(cmd, summary, func(w io.Writer) error {
		_, _ = fmt.Fprintf(w, "Wrote %s\n\n", usertext.Line(path))
		if err := summary.WriteText(w); err != nil || !m.Target.HasHTP() {
			return err
		}
		_, err := fmt.Fprintf(w, "\n%s `seam check` gives the reasons.\n", usertext.Line(check.New(m, false).Headline()))
		return err
	})
}
