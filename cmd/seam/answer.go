package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/runtime/llm"
)

// answerFlags shape the answers of run and chat.
type answerFlags struct {
	*samplingFlags
	system     string
	schemaFile string
}

func addAnswerFlags(cmd *cobra.Command, temperature float64, recommended bool) *answerFlags {
	f := &answerFlags{samplingFlags: addSamplingFlags(cmd, temperature, recommended)}
	set, sampling := cmd.Flags(), &f.request.Sampling
	set.StringVar(&f.system, "system", "", "the system prompt's `text`")
	set.Uint64Var(&sampling.Seed, "seed", 0, "fix the random choices (default: a new seed each time)")
	set.BoolVar(&f.request.IgnoreEOS, "ignore-eos", false, "go on past the end of the model's turn")
	set.StringVar(&f.schemaFile, "schema", "", "hold the answer to the JSON schema in this `file`")
	return f
}

// settings returns a request without its prompt.
func (f *answerFlags) settings(cmd *cobra.Command) (r llm.Request, err error) {
	r = f.request
	if err := f.check(); err != nil {
		return r, err
	}
	if !cmd.Flags().Changed("seed") {
		r.Sampling.Seed = uint64(rand.Uint32()) // short enough to type again
	}
	if f.schemaFile != "" {
		if r.Schema, err = usertext.ReadFile(f.schemaFile); err == nil && len(r.Schema) == 0 {
			err = fmt.Errorf("--schema %s is empty; write a JSON schema in it, or {} for any JSON", f.schemaFile)
		}
	}
	return r, err
}

// An answerWriter prints a model's text. On a terminal, control characters in it are spelt out.
type answerWriter struct {
	w       io.Writer
	midLine bool
}

func (a *answerWriter) write(text string) error {
	if text == "" {
		return nil
	}
	if isTerminal(a.w) {
		text = usertext.Lines(text)
	}
	a.midLine = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(a.w, text)
	return err
}

func (a *answerWriter) endLine() {
	if a.midLine {
		_ = a.write("\n")
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
