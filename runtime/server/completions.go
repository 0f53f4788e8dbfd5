package server

import (
	"cmp"
	"net/http"

	"github.com/seam/seam/runtime/llm"
)

// defaultCompletionTokens is OpenAI's default for max_tokens on this endpoint.
const defaultCompletionTokens = 16

type completionRequest struct {
	settings
	Prompt   texts `json:"prompt"`
	Logprobs *int  `json:"logprobs"`
	Echo     bool  `json:"echo"`
	BestOf   int   `json:"best_of"`
}

func (s *Server) complete(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[completionRequest](s, w, r, notForCompletions)
	if err != nil {
		return err
	}
	j, err := s.completionJob(&request)
	if err == nil && len(j.prompts) > 1 {
		err = s.check(r.Context(), j)
	}
	if err != nil {
		return err
	}
	return respond(s, w, r, j, "cmpl-", "text_completion", func(d delta) textChoice { return s.textChoice(d, j) })
}

func (s *Server) completionJob(r *completionRequest) (job, error) {
	if len(r.Prompt) == 0 {
		return job{}, invalid("prompt", "is missing")
	}
	if r.limit() == nil && r.NPredict == nil {
		r.MaxTokens = new(cmp.Or(s.defaults.MaxTokens, defaultCompletionTokens))
	}
	j, err := s.job(&r.settings, len(r.Prompt))
	switch {
	case err != nil:
	case r.BestOf > j.choices:
		err = invalid("best_of", "is not supported; ask for n choices with logprobs, and pick one")
	case r.Echo && r.Logprobs != nil:
		err = invalid("echo", "cannot be combined with logprobs, since the prompt's tokens are not scored")
	case r.Logprobs != nil:
		err = j.wantLogprobs("logprobs", *r.Logprobs)
	}
	if err != nil {
		return j, err
	}
	j.echo = r.Echo
	for _, p := range r.Prompt {
		j.prompts = append(j.prompts, llm.Prompt{Text: p.text, Tokens: p.tokens})
	}
	return j, nil
}

type textChoice struct {
	Index    int           `json:"index"`
	Text     string        `json:"text"`
	Logprobs *textLogprobs `json:"logprobs"`
	Finish   nullable      `json:"finish_reason"`
}

type textLogprobs struct {
	Tokens   []string             `json:"tokens"`
	Logprobs []float64            `json:"token_logprobs"`
	Top      []map[string]float64 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

func (s *Server) textChoice(d delta, j job) textChoice {
	choice := textChoice{Index: d.index, Text: d.text, Finish: nullable(d.finish)}
	if !j.request.Logprobs {
		return choice
	}
	l := &textLogprobs{[]string{}, []float64{}, []map[string]float64{}, []int{}}
	for _, token := range d.tokens {
		text, logprob := s.tokenText(llm.Alternative{Token: token.Token, Logprob: token.Logprob})
		top := map[string]float64{text: logprob}
		for _, other := range token.Alternatives {
			text, logprob := s.tokenText(other)
			top[text] = logprob
		}
		l.Tokens, l.Logprobs = append(l.Tokens, text), append(l.Logprobs, logprob)
		l.Top, l.Offsets = append(l.Top, top), append(l.Offsets, token.offset)
	}
	choice.Logprobs = l
	return choice
}
