package llm

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCallsAndResultsAreSpeltOutForAPlainTemplate(t *testing.T) {
	assert.Equal(t, []Message{
		{Role: "assistant", Content: `<tool_call>{"name": "f", "arguments": {}}</tool_call>`},
		{Role: "user", Content: "<tool_response>1</tool_response>\n<tool_response>2</tool_response>"},
	}, toolsAsText([]Message{
		{Role: "assistant", ToolCalls: []ToolCall{{Name: "f", Arguments: []byte("{}")}}},
		{Role: "tool", Content: "1"}, {Role: "tool", Content: "2"},
	}, nil))
}
