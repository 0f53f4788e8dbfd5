package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/seam/seam/cmd/seam/internal/progress"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

var display = progress.New(os.Stderr)

func clearProgress() { display.Clear() }

func wantsJSON(cmd *cobra.Command) bool {
	asked, _ := cmd.Flags().GetBool("json")
	return asked
}

// printResult writes a command's result: as JSON if that was asked for, else through text.
func printResult[T any](cmd *cobra.Command, result T, text func(io.Writer) error) error {
	return writeResult(cmd, cmd.OutOrStdout(), result, text)
}

// printReport is printResult for what Seam says of a model, with the options that it names as flags.
func printReport[T any](cmd *cobra.Command, report T, text func(io.Writer) error) error {
	var out strings.Builder
	err := writeResult(cmd, &out, report, text)
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), option.Flags(out.String()))
	}
	return err
}

func writeResult(cmd *cobra.Command, w io.Writer, result any, text func(io.Writer) error) error {
	clearProgress()
	if !wantsJSON(cmd) {
		return text(w)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// say writes one line to standard error, with whatever a terminal would act on spelt out.
func say(cmd *cobra.Command, format string, args ...any) {
	clearProgress()
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), usertext.Line(option.Flags(fmt.Sprintf(format, args...))))
}

// sayWarnings repeats the notes that put a model's results in doubt.
func sayWarnings(cmd *cobra.Command, m *model.Model) {
	for _, note := range m.Notes {
		if note.Warning {
			say(cmd, "warning: %s", note.Text)
		}
	}
}

// dumpWriter takes the graphs of --dump-after, and keeps them out of a JSON document.
type dumpWriter struct{ cmd *cobra.Command }

func (w dumpWriter) Write(p []byte) (int, error) {
	if clearProgress(); wantsJSON(w.cmd) {
		return w.cmd.ErrOrStderr().Write(p)
	}
	return w.cmd.OutOrStdout().Write(p)
}
