package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/runtime/llm"
)

const maxTools = 128

type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name       string           `json:"name"`
		Parameters *json.RawMessage `json:"parameters"`
	} `json:"function"`
}

// toolChoice is "auto", "none" or "required"; a named function is the last, for that one alone.
type toolChoice struct{ mode, name string }

func (c *toolChoice) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &c.mode)
	}
	var named tool
	err := json.Unmarshal(data, &named)
	if c.mode, c.name = "required", named.Function.Name; c.name == "" {
		c.mode = "an object without function.name"
	}
	return err
}

// callable returns the tools that the answer may call.
func (r *chatRequest) callable() (tools []tool, _ error) {
	if !slices.Contains([]string{"", "auto", "none", "required"}, r.ToolChoice.mode) {
		return nil, invalid("tool_choice", "%q is none of auto, none, required and a named function", r.ToolChoice.mode)
	}
	if len(r.Tools) > maxTools {
		return nil, invalid("tools", "there are %d; the limit is %d", len(r.Tools), maxTools)
	}
	for i, raw := range r.Tools {
		var t tool
		if json.Unmarshal(raw, &t) != nil || t.Type != "function" || t.Function.Name == "" || !isObject(t.parameters()) {
			return nil, invalid(fmt.Sprintf("tools[%d]", i), `must be {"type": "function", "function": {"name": NAME, "parameters": SCHEMA}}`)
		}
		if r.ToolChoice.mode != "none" && (r.ToolChoice.name == "" || r.ToolChoice.name == t.Function.Name) {
			tools = append(tools, t)
		}
	}
	if r.ToolChoice.mode == "required" && len(tools) == 0 {
		return nil, invalid("tool_choice", "demands a call of a tool that is not among tools")
	}
	return tools, nil
}

func (t tool) parameters() json.RawMessage {
	return valueOr(t.Function.Parameters, json.RawMessage(`{"type":"object","properties":{}}`))
}

// offerTools shows the request's tools to the model. A call that is required is enforced by a
// schema, as is one that may come in place of a response format.
func (s *Server) offerTools(j *job, r *chatRequest) error {
	tools, err := r.callable()
	if err != nil {
		return err
	}
	prompt := &j.prompts[0]
	if len(tools) > 0 {
		prompt.Tools = r.Tools
	}
	if !s.model.TemplateUsesTools() {
		prompt.Messages, prompt.Tools = spellOutTools(prompt.Messages, prompt.Tools), nil
	}
	var allowed []string
	for _, t := range tools {
		j.tools = append(j.tools, t.Function.Name)
		allowed = append(allowed, fmt.Sprintf(`{"properties":{"name":{"const":%s},"arguments":%s},"required":["name","arguments"]}`,
			quote(t.Function.Name), embedSchema(t.parameters(), `"type":"object",`)))
	}
	if r.ToolChoice.mode != "required" {
		if len(tools) == 0 || j.request.Schema == nil {
			return nil
		}
		allowed = append(allowed, embedSchema(j.request.Schema, ""))
	}
	j.request.Schema = fmt.Appendf(nil, `{"anyOf":[%s]}`, strings.Join(allowed, ","))
	return nil
}

// embedSchema gives a schema an $id, so that its references still hold inside another, and puts
// defaults before its own keywords.
func embedSchema(schema json.RawMessage, defaults string) string {
	members := bytes.TrimSpace(bytes.TrimSpace(schema)[1:])
	if members[0] != '}' {
		members = append([]byte(","), members...)
	}
	return fmt.Sprintf(`{%s"$id":"embedded"%s`, defaults, members)
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

func isObject(data json.RawMessage) bool {
	return json.Valid(data) && bytes.TrimSpace(data)[0] == '{'
}

// spellOutTools writes tools, calls and results as plain turns, for a template that knows none of them.
func spellOutTools(messages []llm.Message, tools []json.RawMessage) (plain []llm.Message) {
	for i, m := range messages {
		for _, call := range m.ToolCalls {
			m.Content += fmt.Sprintf(`%s{"name": %s, "arguments": %s}%s`, callOpening, quote(call.Name), call.Arguments, callClosing)
		}
		if m.Role == "tool" {
			m.Role, m.Content = "user", "<tool_response>"+m.Content+"</tool_response>"
			if i > 0 && messages[i-1].Role == "tool" { // many templates demand that roles alternate
				plain[len(plain)-1].Content += "\n" + m.Content
				continue
			}
		}
		m.ToolCalls = nil
		plain = append(plain, m)
	}
	if len(tools) > 0 {
		// Some templates take no system turn, so this goes in whichever turn is first.
		plain[0].Content = describeTools(tools) + plain[0].Content
	}
	return plain
}

func describeTools(tools []json.RawMessage) string {
	text := bytes.NewBufferString("You can call these functions:\n")
	for _, t := range tools {
		_ = json.Compact(text, t) // parsed already
		text.WriteByte('\n')
	}
	fmt.Fprintf(text, `To call one, answer %s{"name": NAME, "arguments": {...}}%s`+"\n\n", callOpening, callClosing)
	return text.String()
}
