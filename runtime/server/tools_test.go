package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/model"
)

const (
	hello = `"messages": [{"role": "user", "content": "Hi"}], "temperature": 0`
	read  = `<tool_call>{"name": "read", "arguments": {"n": 1}}</tool_call>`
	erase = `<tool_call>{"name": "erase", "arguments": {}}</tool_call>`
	seven = `{"type": "object", "properties": {"n": {"const": 7}}, "required": ["n"], "additionalProperties": false}`
)

// withTools is a request that offers read and erase, with more fields.
func withTools(strict bool, more string) string {
	return fmt.Sprintf(`%s, "tools": [{"type": "function", "function": {"name": "read", "strict": %t, "parameters": %s}},
		{"type": "function", "function": {"name": "erase"}}]%s`, hello, strict, seven, more)
}

func TestReasoningAndCallsAreTakenApart(t *testing.T) {
	for _, markers := range []model.TokenKind{model.ControlToken, model.UserDefinedToken, model.NormalToken} {
		r := newReciter(t, markers, chatML)
		for script, want := range map[string]heard{
			"<think>\nTry " + erase + " No.\n</think>\n\n" + read:        {"Try " + erase + " No.", "", `read{"n": 1}`, "tool_calls"},
			`Sure.[TOOL_CALLS][{"name": "read", "arguments": {"n": 1}}]`: {"", "Sure.", `read{"n": 1}`, "tool_calls"},
			`[TOOL_CALLS]read[ARGS]{"n": 1}`:                             {"", "", `read{"n": 1}`, "tool_calls"},
			read + "\n" + erase:                                          {"", "", `read{"n": 1}erase{}`, "tool_calls"},
			"<think>So.</think>Hello.":                                   {"So.", "Hello.", "", "stop"},
		} {
			assert.Equal(t, want, r.hear(script, withTools(false, "")), script)
		}
		assert.Equal(t, heard{"So.", "Hello.", "", "stop"}, r.hear("<think>So.</think>Hello.", hello))
	}
}

func TestATemplateMayOpenTheReasoning(t *testing.T) {
	r := newReciter(t, model.ControlToken, chatML+"{{ '<think>\\n' }}")
	assert.Equal(t, heard{erase, "", `read{"n": 1}`, "tool_calls"}, r.hear(erase+"</think>"+read, withTools(false, "")))
	assert.Equal(t, heard{"So.", `{"n": 7}`, "", "stop"}, r.hear(`So.</think>{"n": 7}`, hello+`, "json_schema": `+seven))
}

func TestACallThatIsCutLeavesNoDebris(t *testing.T) {
	r := newReciter(t, model.ControlToken, chatML)
	for _, call := range []string{strings.TrimSuffix(read, "</tool_call>"), `[TOOL_CALLS]read[ARGS]{"n": 1}`} {
		for limit := 1; limit < len(r.tokens("A"+call)); limit++ {
			assert.Equal(t, heard{"", "A", "", "length"}, r.hear("A"+call, withTools(false, fmt.Sprint(`, "max_tokens": `, limit))))
		}
	}
}

func TestTheChoiceOfToolsIsObeyed(t *testing.T) {
	r := newReciter(t, model.UserDefinedToken, chatML)
	const allowed = `, "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "%s", "tools": [{"type": "function", "function": {"name": "erase"}}]}}`
	for more, calls := range map[string]string{
		`, "parallel_tool_calls": false`:                                       "erase{}",
		`, "parallel_tool_calls": true`:                                        "erase{}erase{}",
		`, "tool_choice": "required"`:                                          "erase{}erase{}",
		`, "tool_choice": "required", "parallel_tool_calls": false`:            "erase{}",
		`, "tool_choice": {"type": "function", "function": {"name": "erase"}}`: "erase{}",
		fmt.Sprintf(allowed, "auto"):                                           "erase{}erase{}",
		fmt.Sprintf(allowed, "required"):                                       "erase{}erase{}",
	} {
		assert.Equal(t, heard{"So.", "", calls, "tool_calls"}, r.hear("<think>So.</think>"+erase+erase, withTools(false, more)), more)
	}
	r = newReciter(t, model.UserDefinedToken, chatML) // whose cache is empty, so that it sees the whole prompt
	assert.Empty(t, r.hear(read, withTools(false, fmt.Sprintf(allowed, "auto"))).calls)
	assert.NotContains(t, r.prompt(), "read")
	assert.Empty(t, r.hear(read, withTools(false, `, "tool_choice": "none"`)).calls)
}

// The reciter writes a 1 where the schema allows only a 7.
func TestStrictArgumentsKeepTheirSchemaUnderAuto(t *testing.T) {
	for _, markers := range []model.TokenKind{model.ControlToken, model.NormalToken} {
		r := newReciter(t, markers, chatML)
		for script, want := range map[string]heard{
			"Well." + read + erase:                     {"", "Well.", `read{"n": 7}erase{}`, "tool_calls"},
			"<think>" + read + "</think>" + read:       {read, "", `read{"n": 7}`, "tool_calls"},
			`[TOOL_CALLS]read[ARGS]{"n": 1}`:           {"", "", `read{"n": 7}`, "tool_calls"},
			`{"name": "read", "parameters": {"n": 1}}`: {"", "", `read{"n": 7}`, "tool_calls"},
			`{"parameters": {"n": 1}, "name": "read"}`: {"", `{"parameters": {"n": 1}, "name": "read"}`, "", "stop"},
			`{"name": "Ada"} is <data> [1]`:            {"", `{"name": "Ada"} is <data> [1]`, "", "stop"},
		} {
			assert.Equal(t, want, r.hear(script, withTools(true, "")), script)
		}
	}
}

func TestAModelMayReasonBeforeItsValue(t *testing.T) {
	r := newReciter(t, model.ControlToken, chatML)
	format := `, "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": ` + seven + `}}`
	assert.Equal(t, heard{"So {1}.", `{"n": 7}`, "", "stop"}, r.hear("<think>So {1}.</think>\n\n"+`{"n": 1}`, hello+format))
	assert.Equal(t, heard{"", `{"n": 7}`, "", "stop"}, r.hear(`{"n": 1}`, withTools(false, format)))
	assert.Equal(t, heard{"", "", `read{"n": 7}`, "tool_calls"}, r.hear(read, withTools(false, format)))
	const value = `{"a": "<think>b</think>"}`
	assert.Equal(t, heard{"", value, "", "stop"}, r.hear(value, hello+`, "response_format": {"type": "json_object"}`))
}

func TestAnyHistoryThatTheAPITakesIsShownToTheModel(t *testing.T) {
	const history = `"temperature": 0, "messages": [{"role": "user", "content": "Hi"},
		{"role": "assistant", "content": [{"type": "refusal", "refusal": "I will not."}]},
		{"role": "assistant", "content": null, "refusal": "Nor that."},
		{"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "read", "arguments": "{half"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "Bad JSON."}]`
	const pairs = "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}" +
		"{% for k, v in c.function.arguments.items() %}{{ k }}={{ v }}{% endfor %}{% endfor %}{% endfor %}"
	for _, template := range []string{chatML, pairs} {
		r := newReciter(t, model.ControlToken, template)
		require.Equal(t, "Yes.", r.hear("Yes.", history).content)
		assert.Regexp(t, `(?s)I will not\..*Nor that\..*\{half.*Bad JSON`, r.prompt())
	}
}
