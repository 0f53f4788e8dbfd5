package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/seam/seam/runtime/llm"
)

// A job is the work of one HTTP request: some choices for each of some prompts.
type job struct {
	request             llm.Request // all but the prompt
	model               string      // the id that the answer gives
	prompts             []llm.Prompt
	choices             int
	stream, streamUsage bool
	echo                bool
}

// A delta is news of one choice, or all of it.
type delta struct {
	index        int
	first        bool
	text         string
	reasoning    string
	calls        []llm.ToolCall
	tokens       []scoredToken // if log-probabilities were asked for
	earlierCalls int
	usage        llm.Usage

	finish   string // as OpenAI has it
	stop     llm.StopReason
	stopText string
}

type scoredToken struct {
	llm.Chunk
	offset int // in characters, from the start of the choice's text
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// completion is a whole answer, or one event of a stream.
type completion[Choice any] struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []Choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

// respond runs a job, and writes its choices as render spells them.
func respond[Choice any](s *Server, w http.ResponseWriter, r *http.Request, j job, idPrefix, object string, render func(delta) Choice) error {
	body := completion[Choice]{ID: idPrefix + rand.Text(), Object: object, Created: time.Now().Unix(), Model: j.model}
	if j.stream {
		return stream(r.Context(), s, &eventStream{w: w}, j, body, render)
	}
	var whole delta
	var text, reasoning strings.Builder
	used, err := s.run(r.Context(), j, func(d delta) error {
		text.WriteString(d.text)
		reasoning.WriteString(d.reasoning)
		whole.tokens, whole.calls = append(whole.tokens, d.tokens...), append(whole.calls, d.calls...)
		if d.finish != "" {
			d.text, d.reasoning, d.tokens, d.calls = text.String(), reasoning.String(), whole.tokens, whole.calls
			body.Choices, whole = append(body.Choices, render(d)), delta{}
			text.Reset()
			reasoning.Reset()
		}
		return nil
	})
	if err != nil {
		return err
	}
	body.Usage = &used
	return writeJSON(w, http.StatusOK, body)
}

func stream[Choice any](ctx context.Context, s *Server, events *eventStream, j job, event completion[Choice], render func(delta) Choice) error {
	used, err := s.run(ctx, j, func(d delta) error {
		event.Choices = []Choice{render(d)}
		return sendEvent(events, event)
	})
	if err == nil && j.streamUsage {
		event.Choices, event.Usage = []Choice{}, &used
		err = sendEvent(events, event)
	}
	// A write that fails from here on means that the client has left.
	switch {
	case !events.started:
		return err
	case err != nil:
		_ = sendEvent(events, errorBody{s.explain(err)})
	default:
		_ = events.send([]byte("[DONE]"))
	}
	return nil
}

// check refuses a job before any of it is done, if one of its prompts would be.
func (s *Server) check(ctx context.Context, j job) error {
	request := j.request
	for i, prompt := range j.prompts {
		request.Prompt = prompt
		if err := s.model.Check(ctx, request); err != nil {
			return fmt.Errorf("prompt %d: %w", i, err)
		}
		request.Schema = nil // it is the same for all
	}
	return nil
}

// run generates the choices one after another, so that a job takes one place in the batch. Later
// choices find their prompt in the cache.
func (s *Server) run(ctx context.Context, j job, emit func(delta) error) (total usage, _ error) {
	for index := range len(j.prompts) * j.choices {
		used, err := s.runChoice(ctx, j, index, emit)
		if err != nil {
			return total, err
		}
		if index%j.choices == 0 {
			total.Prompt += used.Prompt
			total.Details.Cached += used.Cached
		}
		total.Completion += used.Generated
	}
	total.Total = total.Prompt + total.Completion
	return total, nil
}

func (s *Server) runChoice(ctx context.Context, j job, index int, emit func(delta) error) (used llm.Usage, _ error) {
	request := j.request
	request.Prompt = j.prompts[index/j.choices]
	request.Sampling.Seed += uint64(index % j.choices)
	d := delta{index: index, first: true}
	if j.echo {
		d.text = request.Text + s.model.Tokenizer().Decode(request.Tokens)
	}
	offset := 0
	for chunk, err := range s.model.Generate(ctx, request) {
		if err != nil {
			return used, err
		}
		if used = chunk.Usage; used.Generated == 1 {
			s.metrics.firstToken.Observe(chunk.Elapsed.Seconds())
		}
		if request.Logprobs && (chunk.Stop != llm.StopEOS || !s.model.Tokenizer().IsEnd(chunk.Token)) {
			d.tokens = append(d.tokens, scoredToken{chunk, offset})
			offset += len([]rune(s.model.Tokenizer().Bytes(chunk.Token)))
		}
		d.text, d.reasoning, d.calls, d.finish = d.text+chunk.Text, chunk.Reasoning, chunk.NewCalls, finishReason(chunk)
		d.usage, d.stop, d.stopText = used, chunk.Stop, chunk.StopText
		if d.first || d.text != "" || d.reasoning != "" || len(d.calls) > 0 || d.finish != "" {
			if err := emit(d); err != nil {
				return used, err
			}
			d = delta{index: index, earlierCalls: d.earlierCalls + len(d.calls)}
		}
	}
	return used, nil
}

func finishReason(c llm.Chunk) string {
	switch {
	case c.Stop == "":
		return ""
	case c.Stop == llm.StopLength || c.Stop == llm.StopContext:
		return "length"
	case len(c.Calls) > 0:
		return "tool_calls"
	default:
		return "stop"
	}
}

// tokenText returns a token's text, and its log-probability within what JSON can hold.
func (s *Server) tokenText(token llm.Alternative) (string, float64) {
	const floor = -9999 // OpenAI's value for a token that is all but impossible
	t := s.model.Tokenizer()
	if text := t.Bytes(token.Token); text != "" {
		return text, max(token.Logprob, floor)
	}
	return t.Piece(token.Token), max(token.Logprob, floor)
}
