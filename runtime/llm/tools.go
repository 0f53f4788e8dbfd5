package llm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

const callOpening, callClosing = "<tool_call>", "</tool_call>"

// ShowTools returns a prompt in which the model sees p's tools, calls and results, even if its chat
// template knows none of them.
func (m *Model) ShowTools(p Prompt) Prompt {
	if !m.TemplateUsesTools() {
		p.Messages, p.Tools = toolsAsText(p.Messages, p.Tools), nil
	}
	return p
}

// toolsAsText writes tools, calls and results as plain turns, for a template that knows none of them.
func toolsAsText(messages []Message, tools []json.RawMessage) (plain []Message) {
	for i := 0; i < len(messages); i++ {
		m := messages[i]
		var text strings.Builder
		if m.Role == "tool" {
			// Results that follow each other share a turn, since many templates demand that roles alternate.
			for ; i+1 < len(messages) && messages[i+1].Role == "tool"; i++ {
				fmt.Fprintf(&text, "<tool_response>%s</tool_response>\n", messages[i].Content)
			}
			fmt.Fprintf(&text, "<tool_response>%s</tool_response>", messages[i].Content)
			m.Role, m.Content = "user", ""
		}
		for _, call := range m.ToolCalls {
			name, _ := json.Marshal(call.Name) // a string always encodes
			fmt.Fprintf(&text, `%s{"name": %s, "arguments": %s}%s`, callOpening, name, call.Arguments, callClosing)
		}
		m.Content, m.ToolCalls = m.Content+text.String(), nil
		plain = append(plain, m)
	}
	if len(tools) > 0 && len(plain) > 0 {
		// Some templates take no system turn, so this goes in whichever turn is first.
		plain[0].Content = describeTools(tools) + plain[0].Content
	}
	return plain
}

func describeTools(tools []json.RawMessage) string {
	text := bytes.NewBufferString("You can call these functions:\n")
	for _, t := range tools {
		_ = json.Compact(text, t) // what is not JSON describes no tool
		text.WriteByte('\n')
	}
	fmt.Fprintf(text, `To call one, answer %s{"name": NAME, "arguments": {...}}%s`+"\n\n", callOpening, callClosing)
	return text.String()
}
