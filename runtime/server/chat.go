package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/seam/seam/runtime/llm"
)

type chatRequest struct {
	settings
	Messages            []chatMessage     `json:"messages"`
	MaxCompletionTokens *int              `json:"max_completion_tokens"`
	Logprobs            bool              `json:"logprobs"`
	TopLogprobs         int               `json:"top_logprobs"`
	ResponseFormat      responseFormat    `json:"response_format"`
	Tools               []json.RawMessage `json:"tools"`
	ToolChoice          toolChoice        `json:"tool_choice"`
	Functions           []json.RawMessage `json:"functions"`
	TemplateVariables   *json.RawMessage  `json:"chat_template_kwargs"`
}

type chatMessage struct {
	Role       string     `json:"role"`
	Content    content    `json:"content"`
	Name       string     `json:"name"`
	ToolCalls  []toolCall `json:"tool_calls"`
	ToolCallID string     `json:"tool_call_id"`
	Reasoning  string     `json:"reasoning_content"`
}

// content is a message's text, given whole or in parts.
type content struct {
	text  string
	given bool
}

func (c *content) UnmarshalJSON(data []byte) error {
	if c.given = string(data) != "null"; data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []struct{ Type, Text string }
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	lines := make([]string, len(parts))
	for i, part := range parts {
		if lines[i] = part.Text; part.Type != "text" {
			return fmt.Errorf("a message has a part of type %q, but this model reads only text", part.Type)
		}
	}
	c.text = strings.Join(lines, "\n")
	return nil
}

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Schema json.RawMessage `json:"schema"`
	} `json:"json_schema"`
}

func (f responseFormat) schema() (json.RawMessage, error) {
	switch f.Type {
	case "", "text":
		return nil, nil
	case "json_object":
		return json.RawMessage(`{"type":"object"}`), nil
	case "json_schema":
		if !isObject(f.JSONSchema.Schema) {
			return nil, invalid("response_format.json_schema.schema", "must be a JSON schema, as an object")
		}
		return f.JSONSchema.Schema, nil
	}
	return nil, invalid("response_format.type", "%q is none of text, json_object and json_schema", f.Type)
}

func (s *Server) chat(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[chatRequest](w, r)
	if err != nil {
		return err
	}
	j, err := request.chatJob()
	if err != nil {
		return err
	}
	if err := s.offerTools(&j, &request); err != nil {
		return err
	}
	object := "chat.completion"
	if j.stream {
		object += ".chunk"
	}
	return respond(s, w, r, j, "chatcmpl-", object, func(d delta) chatChoice { return s.chatChoice(d, j) })
}

func (r *chatRequest) chatJob() (job, error) {
	r.MaxTokens = cmp.Or(r.MaxCompletionTokens, r.MaxTokens)
	j, err := r.job(1)
	switch {
	case err != nil:
	case len(r.Messages) == 0:
		err = invalid("messages", "give at least one message")
	case len(r.Functions) > 0:
		err = invalid("functions", "is not supported; give them as tools")
	case r.Logprobs:
		err = j.wantLogprobs("top_logprobs", r.TopLogprobs)
	case r.TopLogprobs != 0:
		err = invalid("top_logprobs", "needs logprobs to be true")
	}
	if err != nil {
		return j, err
	}
	prompt := llm.Prompt{Messages: make([]llm.Message, len(r.Messages)), Variables: valueOr(r.TemplateVariables, nil)}
	for i, m := range r.Messages {
		if prompt.Messages[i], err = m.convert(fmt.Sprintf("messages[%d]", i)); err != nil {
			return j, err
		}
	}
	j.prompts = []llm.Prompt{prompt}
	j.request.Schema, err = r.ResponseFormat.schema()
	return j, err
}

func (m chatMessage) convert(param string) (llm.Message, error) {
	out := llm.Message{Role: m.Role, Content: m.Content.text, Name: m.Name, ToolCallID: m.ToolCallID, ReasoningContent: m.Reasoning}
	if m.Role == "developer" {
		out.Role = "system"
	}
	if !slices.Contains([]string{"system", "user", "assistant", "tool"}, out.Role) {
		return out, invalid(param+".role", "%q is none of system, developer, user, assistant and tool", m.Role)
	}
	if !m.Content.given && m.Role != "assistant" {
		return out, invalid(param+".content", "is missing")
	}
	for i, call := range m.ToolCalls {
		arguments := json.RawMessage(cmp.Or(call.Function.Arguments, "{}"))
		if !isObject(arguments) {
			return out, invalid(fmt.Sprintf("%s.tool_calls[%d].function.arguments", param, i), "must be a string that holds a JSON object")
		}
		out.ToolCalls = append(out.ToolCalls, llm.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: arguments})
	}
	return out, nil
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
	message := &reply{ToolCalls: d.calls}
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
			message.ToolCalls[i].Index = &i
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
	t.Token, t.Logprob = s.spell(a)
	for _, b := range []byte(t.Token) {
		t.Bytes = append(t.Bytes, int(b))
	}
	return t
}
