package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/runtime/llm"
)

// classifyFlags give `run` a text for a classifier.
type classifyFlags struct{ llm.Input }

func addClassifyFlags(cmd *cobra.Command) *classifyFlags {
	f := &classifyFlags{}
	cmd.Flags().StringVar(&f.Text, "text", "", "a `text` for a classifier to label, or the query for a reranker")
	cmd.Flags().StringVar(&f.Pair, "text-pair", "", "the second `text` of a pair, such as a passage")
	cmd.Flags().BoolVar(&f.Truncate, "truncate", false, "shorten a --text or a pair that the model cannot hold")
	return f
}

func (f *classifyFlags) given() bool { return f.Input != llm.Input{} }

func (f *classifyFlags) run(cmd *cobra.Command, file string, compile *compileFlags, engine *engineFlags) error {
	if f.Text == "" {
		return errors.New("--text-pair and --truncate go with a --text that is not empty")
	}
	return (&textFlags{}).with(cmd, file, compile, engine, func(m *llm.Model) error {
		labels, err := m.Classify(cmd.Context(), f.Input)
		if err != nil {
			return err
		}
		result := struct {
			Engine string      `json:"engine"`
			Labels []llm.Label `json:"labels"`
		}{m.Engine(), labels}
		return printResult(cmd, result, func(w io.Writer) (err error) {
			if len(labels) == 0 {
				say(cmd, "The model found nothing to label.")
			}
			for _, l := range labels {
				line := fmt.Sprintf("%8.4f  %s", l.Score, l.Name)
				if l.Text != "" {
					line += ": " + l.Text
				}
				_, err = fmt.Fprintln(w, usertext.Line(line))
			}
			return err
		})
	})
}
