package server

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/seam/seam/runtime/llm"
)

const (
	maxChoices      = 128
	maxAlternatives = 20
)

// settings are the fields that chat completions and completions share. Those from TopK on are not
// OpenAI's, and are spelt as llama.cpp's server or vLLM spells them.
type settings struct {
	MaxTokens        *int              `json:"max_tokens"`
	Temperature      *float64          `json:"temperature"`
	TopP             *float64          `json:"top_p"`
	PresencePenalty  float64           `json:"presence_penalty"`
	FrequencyPenalty float64           `json:"frequency_penalty"`
	LogitBias        map[int32]float32 `json:"logit_bias"`
	Seed             *int64            `json:"seed"`
	Stop             oneOrMany[string] `json:"stop"`
	N                *int              `json:"n"`
	Stream           bool              `json:"stream"`
	StreamOptions    struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	TopK              int     `json:"top_k"`
	MinP              float64 `json:"min_p"`
	RepeatPenalty     float64 `json:"repeat_penalty"`
	RepetitionPenalty float64 `json:"repetition_penalty"`
	IgnoreEOS         bool    `json:"ignore_eos"`
}

func valueOr[T any](given *T, absent T) T {
	if given == nil {
		return absent
	}
	return *given
}

// job returns n choices for each of that many prompts, without the prompts.
func (s *settings) job(prompts int) (job, error) {
	j := job{choices: valueOr(s.N, 1), stream: s.Stream, streamUsage: s.StreamOptions.IncludeUsage}
	if j.choices < 1 || j.choices > maxChoices/prompts {
		return j, invalid("n", "a request must ask for 1 to %d choices in all", maxChoices)
	}
	if valueOr(s.MaxTokens, 1) < 1 {
		return j, invalid("max_tokens", "must be at least 1")
	}
	j.request = llm.Request{
		MaxTokens: valueOr(s.MaxTokens, 0), IgnoreEOS: s.IgnoreEOS,
		Stop: slices.DeleteFunc(s.Stop, func(stop string) bool { return stop == "" }), // as forms send an empty field
		Sampling: llm.Sampling{
			Temperature: valueOr(s.Temperature, 1), TopK: max(s.TopK, 0), TopP: valueOr(s.TopP, 1), MinP: s.MinP,
			RepetitionPenalty: cmp.Or(s.RepetitionPenalty, s.RepeatPenalty),
			PresencePenalty:   s.PresencePenalty, FrequencyPenalty: s.FrequencyPenalty,
			Bias: s.LogitBias, Seed: uint64(valueOr(s.Seed, rand.Int64())),
		},
	}
	if j.request.Sampling.TopP == 0 {
		j.request.Sampling.TopK = 1 // the smallest nucleus
	}
	return j, nil
}

func (j *job) wantLogprobs(param string, alternatives int) error {
	if alternatives < 0 || alternatives > maxAlternatives {
		return invalid(param, "must be from 0 to %d", maxAlternatives)
	}
	j.request.Logprobs, j.request.Alternatives = true, alternatives
	return nil
}
