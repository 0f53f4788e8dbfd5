package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/seam/seam/internal/usertext"
	"github.com/seam/seam/runtime/llm"
)

// answerFlags shape the answers of run and chat.
type answerFlags struct {
	request    llm.Request
	system     string
	schemaFile string
}

func addAnswerFlags(cmd *cobra.Command, temperature float64) *answerFlags {
	f := &answerFlags{}
	set, sampling := cmd.Flags(), &f.request.Sampling
	set.StringVar(&f.system, "system", "", "the system prompt's `text`")
	set.IntVar(&f.request.MaxTokens, "max-tokens", 0, "the most tokens in an answer (default: as many as the context holds)")
	set.Float64Var(&sampling.Temperature, "temperature", temperature, "how freely tokens are drawn; 0 always takes the likeliest")
	set.IntVar(&sampling.TopK, "top-k", 0, "draw among the `K` likeliest tokens")
	set.Float64Var(&sampling.TopP, "top-p", 1, "draw among the likeliest tokens whose probabilities sum to `P`")
	set.Float64Var(&sampling.MinP, "min-p", 0, "skip tokens less than `P` times as likely as the best")
	set.Float64Var(&sampling.RepetitionPenalty, "repeat-penalty", 1, "divide the logits of tokens already seen by this")
	set.Float64Var(&sampling.PresencePenalty, "presence-penalty", 0, "subtract this from the logits of tokens in the answer")
	set.Float64Var(&sampling.FrequencyPenalty, "frequency-penalty", 0, "subtract this for each use of a token in the answer")
	set.Uint64Var(&sampling.Seed, "seed", 0, "fix the random choices (default: a new seed each time)")
	set.StringArrayVar(&f.request.Stop, "stop", nil, "end the answer before this `text`; repeatable")
	set.BoolVar(&f.request.IgnoreEOS, "ignore-eos", false, "go on past the end of the model's turn")
	set.StringVar(&f.schemaFile, "schema", "", "hold the answer to the JSON schema in this `file`")
	return f
}

// settings returns a request without its prompt.
func (f *answerFlags) settings(cmd *cobra.Command) (r llm.Request, err error) {
	r = f.request
	if cmd.Flags().Changed("max-tokens") && r.MaxTokens < 1 {
		return r, errors.New("--max-tokens must be at least 1")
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
