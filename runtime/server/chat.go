package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/runtime/llm"
)

type chatRequest struct {
	settings
	Messages          []chatMessage     `json:"messages"`
	Logprobs          bool              `json:"logprobs"`
	TopLogprobs       int               `json:"top_logprobs"`
	Tools             []json.RawMessage `json:"tools"`
	ToolChoice        toolChoice        `json:"tool_choice"`
	ParallelToolCalls *bool             `json:"parallel_tool_calls"`
	ReasoningEffort   string            `json:"reasoning_effort"`

	TemplateVariables   *json.RawMessage `json:"chat_template_kwargs"`
	Continue            bool             `json:"continue_final_message"`
	AddGenerationPrompt *bool            `json:"add_generation_prompt"`
}

func (s *Server) chat(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[chatRequest](s, w, r, notForChat)
	if err != nil {
		return err
	}
	j, err := s.chatJob(r.Context(), &request)
	if err != nil {
		return err
	}
	object := "chat.completion"
	if j.stream {
		object += ".chunk"
	}
	return respond(s, w, r, j, "chatcmpl-", object, func(d delta) chatChoice { return s.chatChoice(d, j) })
}

func (s *Server) chatJob(ctx context.Context, r *chatRequest) (job, error) {
	j, err := s.job(&r.settings, 1)
	switch {
	case err != nil:
	case len(r.Messages) == 0:
		err = invalid("messages", "give at least one message")
	case valueOr(r.AddGenerationPrompt, !r.Continue) == r.Continue:
		err = invalid("add_generation_prompt", "must be false with continue_final_message, and true without it")
	case r.Logprobs:
		err = j.wantLogprobs("top_logprobs", r.TopLogprobs)
	case r.TopLogprobs != 0:
		err = invalid("top_logprobs", "needs logprobs to be true")
	}
	if err != nil {
		return j, err
	}
	prompt := llm.Prompt{Messages: make([]llm.Message, len(r.Messages)), Continue: r.Continue}
	for i, m := range r.Messages {
		if prompt.Messages[i], err = m.convert(fmt.Sprintf("messages[%d]", i)); err != nil {
			return j, err
		}
	}
	if prompt.Variables, err = s.withEffort(valueOr(r.TemplateVariables, nil), r.ReasoningEffort); err != nil {
		return j, err
	}
	j.prompts, j.request.SplitReasoning = []llm.Prompt{prompt}, true
	if err := s.offerTools(&j, r); err != nil {
		return j, err
	}
	if wrapped, changed := wrapArguments(j.prompts[0].Messages); changed && s.check(ctx, j) != nil {
		j.prompts[0].Messages = wrapped
	}
	return j, nil
}

func (s *Server) templateHas(word string) bool {
	return strings.Contains(s.model.Tokenizer().Data().ChatTemplate, word)
}

// withEffort adds to a template's variables those by which it obeys a reasoning effort.
func (s *Server) withEffort(variables json.RawMessage, effort string) (json.RawMessage, error) {
	if effort == "" {
		return variables, nil
	}
	if !slices.Contains([]string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}, effort) {
		return nil, invalid("reasoning_effort", "%q is none of none, minimal, low, medium, high, xhigh and max", effort)
	}
	all := map[string]json.RawMessage{}
	if variables != nil && json.Unmarshal(variables, &all) != nil {
		return nil, invalid("chat_template_kwargs", "must be an object")
	}
	has := s.templateHas
	switch reasons := has("think>") || has("THINK]") || has("<|channel>"); {
	case has("enable_thinking") && (effort == "none" || effort == "medium"):
		all["enable_thinking"] = strconv.AppendBool(nil, effort != "none")
	case has("reasoning_effort"):
	case (reasons && effort == "medium") || (!reasons && effort == "none"):
	case has("enable_thinking"):
		return nil, invalid("reasoning_effort", "this model's chat template only turns reasoning on or off; ask for medium or none")
	default:
		return nil, invalid("reasoning_effort", "this model's chat template has no such setting; leave it out")
	}
	all["reasoning_effort"] = quote(effort)
	return json.Marshal(all)
}

type chatChoice struct {
	Index    int           `json:"index"`
	Message  *reply        `json:"message,omitempty"`
	Delta    *reply        `json:"delta,omitempty"`
	Logprobs *chatLogprobs `json:"logprobs"`
	Finish   nullable      `json:"finish_reason"`
}

type reply struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type chatLogprobs struct {
	Content []chosenToken `json:"content"`
}

type chosenToken struct {
	likelyToken
	Top []likelyToken `json:"top_logprobs"`
}

type likelyToken struct {
	Token   string  `json:"token"`
	Logprob float64 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

func (s *Server) chatChoice(d delta, j job) chatChoice {
	message := &reply{Reasoning: d.reasoning}
	for _, made := range d.calls {
		call := toolCall{ID: newCallID(), Type: "function"}
		call.Function.Name, call.Function.Arguments = made.Name, string(made.Arguments)
		message.ToolCalls = append(message.ToolCalls, call)
	}
	if d.text != "" || len(d.calls) == 0 {
		message.Content = &d.text
	}
	if d.first || !j.stream {
		message.Role = "assistant"
	}
	choice := chatChoice{Index: d.index, Message: message, Finish: nullable(d.finish)}
	if j.stream {
		choice.Message, choice.Delta = nil, message
		for i := range message.ToolCalls {
			message.ToolCalls[i].Index = new(d.earlierCalls + i)
		}
	}
	if j.request.Logprobs {
		choice.Logprobs = &chatLogprobs{Content: []chosenToken{}}
		for _, token := range d.tokens {
			choice.Logprobs.Content = append(choice.Logprobs.Content, s.chosenToken(token.Chunk))
		}
	}
	return choice
}

func (s *Server) chosenToken(c llm.Chunk) chosenToken {
	chosen := chosenToken{s.likelyToken(llm.Alternative{Token: c.Token, Logprob: c.Logprob}), []likelyToken{}}
	for _, other := range c.Alternatives {
		chosen.Top = append(chosen.Top, s.likelyToken(other))
	}
	return chosen
}

func (s *Server) likelyToken(a llm.Alternative) (t likelyToken) {
	t.Token, t.Logprob = s.tokenText(a)
	for _, b := range []byte(t.Token) {
		t.Bytes = append(t.Bytes, int(b))
	}
	return t
}
