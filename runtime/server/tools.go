package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/seam/seam/runtime/llm"
)

const maxTools = 128

type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name       string           `json:"name"`
		Parameters *json.RawMessage `json:"parameters"`
		Strict     bool             `json:"strict"`
	} `json:"function"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// toolChoice has the mode "auto", "none" or "required", for all tools or for some.
type toolChoice struct {
	mode  string
	only  []tool // nil for all
	named bool   // one call of one function
}

func (c *toolChoice) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &c.mode)
	}
	var choice struct {
		tool
		Allowed struct {
			Mode  string `json:"mode"`
			Tools []tool `json:"tools"`
		} `json:"allowed_tools"`
	}
	err := json.Unmarshal(data, &choice)
	switch allowed := choice.Allowed; {
	case choice.Type != "allowed_tools":
		*c = toolChoice{"required", []tool{choice.tool}, true}
	case allowed.Mode != "auto" && allowed.Mode != "required":
		return invalid("tool_choice.allowed_tools.mode", "%q is neither auto nor required", allowed.Mode)
	default:
		*c = toolChoice{allowed.Mode, append([]tool{}, allowed.Tools...), false}
	}
	return err
}

func has(tools []tool, wanted tool) bool {
	return slices.ContainsFunc(tools, func(t tool) bool { return t.Function.Name == wanted.Function.Name })
}

// parseTools checks the request's tools, and its choice among them.
func (r *chatRequest) parseTools() ([]tool, error) {
	choice := r.ToolChoice
	if !slices.Contains([]string{"", "auto", "none", "required"}, choice.mode) {
		return nil, invalid("tool_choice", "%q is none of auto, none, required, a named function and allowed_tools", choice.mode)
	}
	if most := max(len(r.Tools), len(choice.only)); most > maxTools {
		return nil, invalid("tools", "there are %d; the limit is %d", most, maxTools)
	}
	tools := make([]tool, len(r.Tools))
	for i, raw := range r.Tools {
		if t := &tools[i]; json.Unmarshal(raw, t) != nil || t.Type != "function" || t.Function.Name == "" || !isObject(t.parameters()) {
			return nil, invalid(fmt.Sprintf("tools[%d]", i), `must be {"type": "function", "function": {"name": NAME, "parameters": SCHEMA}}`)
		}
	}
	for _, t := range choice.only {
		if !has(tools, t) {
			return nil, invalid("tool_choice", "names the function %q, which is not among tools", t.Function.Name)
		}
	}
	if choice.mode == "required" && (len(tools) == 0 || (choice.only != nil && len(choice.only) == 0)) {
		return nil, invalid("tool_choice", "demands a call of a tool that is not among tools")
	}
	return tools, nil
}

func (t tool) parameters() json.RawMessage {
	return valueOr(t.Function.Parameters, json.RawMessage(`{"type":"object","properties":{}}`))
}

// offerTools shows the model the tools that it may call. Arguments are held to a tool's schema if
// the tool is strict, and wherever the answer has no free text.
func (s *Server) offerTools(j *job, r *chatRequest) error {
	tools, err := r.parseTools()
	if err != nil {
		return err
	}
	choice, prompt, calls := r.ToolChoice, &j.prompts[0], &j.request.Calls
	calls.Required, calls.Single = choice.mode == "required", choice.named || !valueOr(r.ParallelToolCalls, true)
	for i, t := range tools {
		if choice.mode == "none" || (choice.only != nil && !has(choice.only, t)) {
			continue
		}
		function := llm.Function{Name: t.Function.Name}
		if t.Function.Strict || calls.Required || j.request.Schema != nil {
			function.Parameters = t.parameters()
		}
		calls.Functions, prompt.Tools = append(calls.Functions, function), append(prompt.Tools, r.Tools[i])
	}
	if calls.Required {
		prompt.Tools = r.Tools // no other can be called, and the prompt stays as the cache has it
		if r.Stop == nil {
			j.request.Stop = nil // a call has its own end
		}
	}
	*prompt = s.model.ShowTools(*prompt)
	return nil
}

// wrapArguments returns messages in which the arguments of every call are an object, for a template
// that takes nothing else, and reports whether any were not.
func wrapArguments(messages []llm.Message) (wrapped []llm.Message, changed bool) {
	for _, m := range messages {
		m.ToolCalls = slices.Clone(m.ToolCalls)
		for i, call := range m.ToolCalls {
			if call.Arguments[0] == '"' {
				m.ToolCalls[i].Arguments, changed = fmt.Appendf(nil, `{"arguments": %s}`, call.Arguments), true
			}
		}
		wrapped = append(wrapped, m)
	}
	return wrapped, changed
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

func isObject(data json.RawMessage) bool {
	return json.Valid(data) && bytes.TrimSpace(data)[0] == '{'
}
