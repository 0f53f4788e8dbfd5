package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/seam/seam/cmd/seam/internal/progress"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir/model"
)

var display = progress.New(os.Stderr)

func clearProgress() { display.Clear() }

func wantsJSON(cmd *cobra.Command) bool {
	asked, _ := cmd.Flags().GetBool("json")
	return asked
}

// printResult writes a command's result: as JSON if that was asked for, else through text.
func printResult[T any](cmd *cobra.Command, result T, text func(io.Writer) error) error {
	clearProgress()
	if !wantsJSON(cmd) {
		return text(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// say writes one line to standard error, with whatever a terminal would act on spelt out.
func say(cmd *cobra.Command, format string, args ...any) {
	clearProgress()
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), usertext.Line(fmt.Sprintf(format, args...)))
}

// sayWarnings repeats the notes that put a model's results in doubt.
func sayWarnings(cmd *cobra.Command, m *model.Model) {
	for _, note := range m.Notes {
		if note.Warning {
			say(cmd, "warning: %s", note.Text)
		}
	}
}
