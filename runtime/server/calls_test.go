package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/runtime/llm"
)

var answers = []struct {
	written, text string
	calls         []string
}{
	{"a < b, and <tool is no tag", "a < b, and <tool is no tag", nil},
	{"Let me see.<tool_call>\n{\"name\": \"f\", \"arguments\": {\"x\": \"</tool_call>\"}}\n</tool_call>", "Let me see.", []string{`f{"x": "</tool_call>"}`}},
	{`<tool_call>{"name":"f"}</tool_call>` + "\n" + `<tool_call>{"name":"g","arguments":"{\"y\":1}"}</tool_call>`, "", []string{"f{}", `g{"y":1}`}},
	{` {"name": "f", "parameters": {"x": 1}}`, "", []string{`f{"x": 1}`}},
	{`[{"name":"f","arguments":{}},{"name":"g","arguments":{}}]`, "", []string{"f{}", "g{}"}},
	{`{"name": "Ada", "age": 36}`, `{"name": "Ada", "age": 36}`, nil},
	{`<tool_call>{"name":"f","arguments":{"x":`, `<tool_call>{"name":"f","arguments":{"x":`, nil},
	{`So {"name":"f"}`, `So {"name":"f"}`, nil},
}

func readInPieces(written string, size int) (text string, calls []string) {
	reader := callReader{tools: []string{"f", "g"}}
	for ; written != ""; written = written[min(size, len(written)):] {
		text += reader.read(written[:min(size, len(written))])
	}
	rest, found := reader.finish()
	for _, call := range found {
		calls = append(calls, call.Function.Name+call.Function.Arguments)
	}
	return text + rest, calls
}

func TestCallsAreFoundHoweverTheAnswerIsCut(t *testing.T) {
	for _, a := range answers {
		for _, size := range []int{1, 4, 1000} {
			text, calls := readInPieces(a.written, size)
			assert.Equal(t, a.text, text)
			assert.Equal(t, a.calls, calls, a.written)
		}
	}
}

func FuzzTextWithoutACallIsUntouched(f *testing.F) {
	for _, a := range answers {
		f.Add(a.written, uint8(2))
	}
	f.Fuzz(func(t *testing.T, written string, size uint8) {
		if text, calls := readInPieces(written, int(size)+1); calls == nil {
			require.Equal(t, written, text)
		}
	})
}

func TestCallsAndResultsAreSpeltOutForAPlainTemplate(t *testing.T) {
	assert.Equal(t, []llm.Message{
		{Role: "assistant", Content: `<tool_call>{"name": "f", "arguments": {}}</tool_call>`},
		{Role: "user", Content: "<tool_response>1</tool_response>\n<tool_response>2</tool_response>"},
	}, spellOutTools([]llm.Message{
		{Role: "assistant", ToolCalls: []llm.ToolCall{{Name: "f", Arguments: []byte("{}")}}},
		{Role: "tool", Content: "1"}, {Role: "tool", Content: "2"},
	}, nil))
}
