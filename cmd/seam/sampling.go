package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/seam/seam/runtime/llm"
)

// samplingFlags are the settings that a model's own files may also have.
type samplingFlags struct {
	cmd        *cobra.Command
	request    llm.Request
	noDefaults bool
}

// addSamplingFlags adds the flags. With recommended, those that are not given follow the model.
func addSamplingFlags(cmd *cobra.Command, temperature float64, recommended bool) *samplingFlags {
	f := &samplingFlags{cmd: cmd}
	set, sampling := cmd.Flags(), &f.request.Sampling
	set.IntVar(&f.request.MaxTokens, "max-tokens", 0, "the most tokens in an answer (default: as many as the context holds)")
	set.Float64Var(&sampling.Temperature, "temperature", temperature, "how freely tokens are drawn; 0 always takes the likeliest")
	set.IntVar(&sampling.TopK, "top-k", 0, "draw among the `K` likeliest tokens")
	set.Float64Var(&sampling.TopP, "top-p", 1, "draw among the likeliest tokens whose probabilities sum to `P`")
	set.Float64Var(&sampling.MinP, "min-p", 0, "skip tokens less than `P` times as likely as the best")
	set.Float64Var(&sampling.RepetitionPenalty, "repeat-penalty", 1, "divide the logits of tokens already seen by this")
	set.Float64Var(&sampling.PresencePenalty, "presence-penalty", 0, "subtract this from the logits of tokens in the answer")
	set.Float64Var(&sampling.FrequencyPenalty, "frequency-penalty", 0, "subtract this for each use of a token in the answer")
	set.StringArrayVar(&f.request.Stop, "stop", nil, "end the answer before this `text`; repeatable")
	if recommended {
		set.BoolVar(&f.noDefaults, "no-sampling-defaults", false,
			"ignore the sampling settings in the model's files, which otherwise replace the defaults shown here")
	}
	return f
}

func (f *samplingFlags) check() error {
	if f.cmd.Flags().Changed("max-tokens") && f.request.MaxTokens < 1 {
		return errors.New("--max-tokens must be at least 1")
	}
	return nil
}

// recommended returns r with the model's own settings wherever no flag was given.
func (f *samplingFlags) recommended(m *llm.Model, r llm.Request) (llm.Request, error) {
	if f.noDefaults || m.Context() == 0 {
		return r, nil
	}
	own, err := m.Recommended(r)
	for flag, restore := range map[string]func(){
		"max-tokens":     func() { own.MaxTokens = r.MaxTokens },
		"temperature":    func() { own.Sampling.Temperature = r.Sampling.Temperature },
		"top-k":          func() { own.Sampling.TopK = r.Sampling.TopK },
		"top-p":          func() { own.Sampling.TopP = r.Sampling.TopP },
		"min-p":          func() { own.Sampling.MinP = r.Sampling.MinP },
		"repeat-penalty": func() { own.Sampling.RepetitionPenalty = r.Sampling.RepetitionPenalty },
		"stop":           func() { own.Stop = r.Stop },
	} {
		if f.cmd.Flags().Changed(flag) {
			restore()
		}
	}
	return own, err
}
