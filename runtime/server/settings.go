package server

import (
	"cmp"
	"encoding/json"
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
	Model               string            `json:"model"`
	MaxTokens           *int              `json:"max_tokens"`
	MaxCompletionTokens *int              `json:"max_completion_tokens"`
	ResponseFormat      responseFormat    `json:"response_format"`
	Temperature         *float64          `json:"temperature"`
	TopP                *float64          `json:"top_p"`
	PresencePenalty     *float64          `json:"presence_penalty"`
	FrequencyPenalty    *float64          `json:"frequency_penalty"`
	LogitBias           map[int32]float32 `json:"logit_bias"`
	Seed                *int64            `json:"seed"`
	Stop                oneOrMany[string] `json:"stop"`
	N                   *int              `json:"n"`
	Stream              bool              `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	TopK              *int             `json:"top_k"`
	MinP              *float64         `json:"min_p"`
	RepeatPenalty     *float64         `json:"repeat_penalty"`
	RepetitionPenalty *float64         `json:"repetition_penalty"`
	RepeatLastN       *int             `json:"repeat_last_n"`
	IgnoreEOS         bool             `json:"ignore_eos"`
	NPredict          *int             `json:"n_predict"`
	JSONSchema        *json.RawMessage `json:"json_schema"`
}

func valueOr[T any](given *T, absent T) T {
	if given == nil {
		return absent
	}
	return *given
}

// job returns n choices for each of that many prompts, without the prompts. What the request
// leaves open is as the server's defaults have it.
func (s *Server) job(asked *settings, prompts int) (j job, err error) {
	j = job{choices: valueOr(asked.N, 1), stream: asked.Stream, streamUsage: asked.StreamOptions.IncludeUsage}
	if j.choices < 1 || j.choices > maxChoices/prompts {
		return j, invalid("n", "a request must ask for 1 to %d choices in all", maxChoices)
	}
	if s.defaultsErr != nil {
		return j, s.defaultsErr
	}
	limit := asked.limit()
	if valueOr(limit, 1) < 1 {
		return j, invalid("max_tokens", "must be at least 1")
	}
	j.request = llm.Request{
		MaxTokens: valueOr(limit, s.defaults.MaxTokens), IgnoreEOS: asked.IgnoreEOS,
		Stop: s.defaults.Stop, Suppress: s.defaults.Suppress, Sampling: asked.sampling(s.defaults.Sampling),
	}
	if j.model, j.request.Adapter, err = s.chooseModel(asked.Model); err != nil {
		return j, err
	}
	if asked.Stop != nil {
		j.request.Stop = slices.DeleteFunc(asked.Stop, func(stop string) bool { return stop == "" }) // as forms send an empty field
	}
	if o := j.request.Sampling; valueOr(asked.RepeatLastN, -1) != -1 && *asked.RepeatLastN < s.model.Context() &&
		(cmp.Or(o.RepetitionPenalty, 1) != 1 || o.PresencePenalty != 0 || o.FrequencyPenalty != 0) {
		return j, invalid("repeat_last_n", "is not supported, since penalties count every token; leave it out, or give -1")
	}
	if j.request.Schema, err = asked.schema(); j.request.Schema != nil && asked.Stop == nil {
		j.request.Stop = nil // a JSON value has its own end
	}
	return j, err
}

// limit returns the most tokens of an answer, under any of its names.
func (s *settings) limit() *int {
	if valueOr(s.NPredict, -1) == -1 {
		return cmp.Or(s.MaxCompletionTokens, s.MaxTokens)
	}
	return s.NPredict
}

func (s *settings) sampling(usual llm.Sampling) llm.Sampling {
	o := llm.Sampling{
		Temperature: valueOr(s.Temperature, usual.Temperature), TopK: max(valueOr(s.TopK, usual.TopK), 0),
		TopP: valueOr(s.TopP, usual.TopP), MinP: valueOr(s.MinP, usual.MinP),
		RepetitionPenalty: valueOr(cmp.Or(s.RepetitionPenalty, s.RepeatPenalty), usual.RepetitionPenalty),
		PresencePenalty:   valueOr(s.PresencePenalty, usual.PresencePenalty),
		FrequencyPenalty:  valueOr(s.FrequencyPenalty, usual.FrequencyPenalty),
		Bias:              s.LogitBias, Seed: uint64(valueOr(s.Seed, rand.Int64())),
	}
	if o.Bias == nil {
		o.Bias = usual.Bias
	}
	if valueOr(s.TopP, 1) == 0 {
		o.TopK = 1 // the smallest nucleus
	}
	return o
}

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Schema *json.RawMessage `json:"schema"`
	} `json:"json_schema"`
	Schema *json.RawMessage `json:"schema"` // where llama.cpp's server also takes it
}

// schema returns the schema of the answer, or nil.
func (s *settings) schema() (json.RawMessage, error) {
	f := s.ResponseFormat
	given := cmp.Or(f.JSONSchema.Schema, f.Schema, s.JSONSchema)
	switch {
	case !slices.Contains([]string{"", "text", "json_object", "json_schema"}, f.Type):
		return nil, invalid("response_format.type", "%q is none of text, json_object and json_schema", f.Type)
	case s.JSONSchema != nil && given != s.JSONSchema:
		return nil, invalid("json_schema", "cannot be given beside the schema of response_format")
	case given == nil && f.Type == "json_object":
		return json.RawMessage(`{"type":"object"}`), nil
	case given == nil && f.Type != "json_schema":
		return nil, nil
	case given == nil || !isObject(*given):
		return nil, invalid("response_format.json_schema.schema", "must be a JSON schema, as an object")
	case f.Type == "text" && given != s.JSONSchema:
		return nil, invalid("response_format.type", "is text, but there is a schema; make it json_schema")
	}
	return *given, nil
}

func (j *job) wantLogprobs(param string, alternatives int) error {
	if alternatives < 0 || alternatives > maxAlternatives {
		return invalid(param, "must be from 0 to %d", maxAlternatives)
	}
	j.request.Logprobs, j.request.Alternatives = true, alternatives
	return nil
}
