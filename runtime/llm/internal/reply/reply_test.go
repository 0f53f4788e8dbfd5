package reply

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type parsed struct{ reasoning, text, calls string }

func tools() Options {
	return Options{Functions: map[string]Function{"read": {}, "erase": {}}}
}

func parse(o Options, written string, size int, cutShort bool) (p parsed) {
	r := NewReader(o)
	add := func(parts Parts) {
		p.reasoning, p.text = p.reasoning+parts.Reasoning, p.text+parts.Text
		for _, call := range parts.Calls {
			p.calls += call.Name + call.Arguments
		}
	}
	for rest := []rune(written); len(rest) > 0 && !r.Full(); rest = rest[min(size, len(rest)):] {
		add(r.Read(string(rest[:min(size, len(rest))])))
	}
	add(r.Finish(cutShort))
	return p
}

func check(t *testing.T, o Options, cutShort bool, answers map[string]parsed) {
	t.Helper()
	for written, want := range answers {
		for _, size := range []int{1, 4, 1000} {
			assert.Equal(t, want, parse(o, written, size, cutShort), "%q in pieces of %d", written, size)
		}
	}
}

const (
	read  = `<tool_call>{"name":"read"}</tool_call>`
	erase = `<tool_call>{"name":"erase"}</tool_call>`
)

// The forms are those that the chat templates of Qwen 3, Llama 3.1, Mistral Nemo and Mistral Small 3.2 write.
func TestCallsAreFoundWhereverTheyStand(t *testing.T) {
	check(t, tools(), false, map[string]parsed{
		"Let me see.<tool_call>\n{\"name\": \"read\", \"arguments\": {\"x\": \"</tool_call><think>\"}}\n</tool_call>": {
			text: "Let me see.", calls: `read{"x": "</tool_call><think>"}`,
		},
		read + "\n" + `<tool_call>{"name":"erase","arguments":"{\"y\":1}"}</tool_call>`: {calls: `read{}erase{"y":1}`},
		"First." + read + "\nThen." + erase + "\nDone.":                                 {text: "First.\nThen.\nDone.", calls: "read{}erase{}"},
		`<tool_call>{"name":"read"}`:                                                    {calls: "read{}"},
		`<tool_call>{"name":"read",</tool_call>` + erase:                                {text: `<tool_call>{"name":"read",</tool_call>`, calls: "erase{}"},

		` {"name": "read", "parameters": {"x": 1}}; {"name": "erase", "parameters": {}}`: {calls: `read{"x": 1}erase{}`},
		`{"type": "function", "name": "read", "parameters": {}}`:                         {calls: "read{}"},
		`Well.<|python_tag|>{"name": "read", "parameters": {}}`:                          {text: "Well.", calls: "read{}"},
		`[{"name":"read","arguments":{}},{"name":"erase","arguments":{}}]`:               {calls: "read{}erase{}"},

		`Sure.[TOOL_CALLS][{"name": "read", "arguments": {"x": 1}, "id": "123456789"}]`: {text: "Sure.", calls: `read{"x": 1}`},
		`[TOOL_CALLS]read[ARGS]{"x": 1}[TOOL_CALLS]erase[CALL_ID]123456789[ARGS]{}`:     {calls: `read{"x": 1}erase{}`},
	})
}

func TestWhatIsNoCallStaysText(t *testing.T) {
	for _, text := range []string{
		"a < b, and <tool is no tag", " [1, 2]\n", `{"name": "Ada", "age": 36}`, `{"name": "read", "age": 36}`, `So {"name":"read"}`,
		`<tool_call>{"name":"write"}</tool_call>`, `<tool_call>{"name":"read","arguments":{"x":`, `[TOOL_CALLS]write[ARGS]{}`,
		`<tool_call>{"name":"read","arguments":[]}</tool_call>`, "Qwen writes <think> first.", "Write <tool_call> first.", "\n", "a <",
	} {
		check(t, tools(), false, map[string]parsed{text: {text: text}})
	}
	check(t, Options{}, false, map[string]parsed{read: {text: read}})
}

func TestNothingInReasoningIsACall(t *testing.T) {
	check(t, tools(), false, map[string]parsed{
		"<think>\nMaybe " + erase + " No.\n</think>\n\n" + read:       {reasoning: "Maybe " + erase + " No.", calls: "read{}"},
		"Hm. <think>" + erase + "</think>" + read:                     {reasoning: erase, text: "Hm. ", calls: "read{}"},
		"Hm. <think>" + erase:                                         {text: "Hm. <think>" + erase},
		"<think>" + erase:                                             {reasoning: erase},
		"<think>\n\n</think>\n\nHi.":                                  {text: "Hi."},
		`<think>a</think> {"name":"read","parameters":{}}`:            {reasoning: "a", calls: "read{}"},
		"[THINK][TOOL_CALLS]erase[ARGS]{}[/THINK][TOOL_CALLS]read{} ": {reasoning: "[TOOL_CALLS]erase[ARGS]{}", calls: "read{}"},
	})
	opened := tools()
	opened.Thinking = "</think>"
	check(t, opened, false, map[string]parsed{erase + "</think>Hi.": {reasoning: erase, text: "Hi."}})
}

func TestOtherNotationsBecomeJSON(t *testing.T) {
	o := tools()
	o.Habits = Markers
	schema := []byte(`{"$defs": {"id": {"enum": ["1", "2"]}}, "properties": {
		"s": {"type": "string"}, "id": {"$ref": "#/$defs/id"}, "either": {"anyOf": [{"type": "string"}, {"type": "integer"}]}}}`)
	o.Functions["read"] = Function{Parameters: schema}
	xml := func(key, value string) string {
		return "<tool_call>\n<function=read>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>"
	}
	python := func(calls string) string { return PythonCallsTag + calls + CallEnds[PythonCallsTag] }
	check(t, o, false, map[string]parsed{
		xml("s", "12"): {calls: `read{"s": "12"}`}, xml("id", "1"): {calls: `read{"id": "1"}`}, xml("x", "True"): {calls: `read{"x": true}`},
		xml("either", "12"): {calls: `read{"either": 12}`}, xml("either", "1.5"): {calls: `read{"either": "1.5"}`},
		xml("s", "  a</parameter>b\n"): {calls: `read{"s": "  a</parameter>b\n"}`}, xml("s", ""): {calls: `read{"s": ""}`},

		python(`[read(a='it's', b="\u00e9\ud83d\ude00\d\n", c=(1, None),), erase()]`): {calls: `read{"a": "it's", "b": "é😀\\d\n", "c": [1, null]}erase{}`},
		python(`read(a='')`) + "Done.":                {text: "Done.", calls: `read{"a": ""}`},
		python(`[{"name": "read", "arguments": {}}]`): {calls: "read{}"},
		python(`[read(a=os.name)]`):                   {text: python(`[read(a=os.name)]`)},
		python(`[read(1)]`):                           {text: python(`[read(1)]`)},

		"<think>\nSo.\n</think>\n<answer>\nA b\n</answer>": {reasoning: "So.", text: "A b"},
		"<answer>1</answer>":     {text: "<answer>1</answer>"},
		"Say <answer>1</answer>": {text: "Say <answer>1</answer>"},
	})
}

func TestAPromptThatClosesTheReasoningMayBeAnsweredInAWrapper(t *testing.T) {
	check(t, Options{Habits: Markers, Thought: true}, false, map[string]parsed{"<answer>\nHi.\n</answer>": {text: "Hi."}})
}

func TestAnotherFamilysMarkersAreText(t *testing.T) {
	for _, text := range []string{`<TOOLCALL>[{"name": "read"}]</TOOLCALL>`, "<|tool_call>call:read{}<tool_call|>", "<answer>1</answer>"} {
		check(t, tools(), false, map[string]parsed{text: {text: text}})
	}
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	for _, marker := range []string{CallTag, GraniteTag, PythonCallsTag} {
		o := tools()
		o.Habits = []string{marker}
		written := Write([]Call{{"read", `{"b": true, "a": "\""}`}, {"erase", "{}"}}, o.Habits)
		assert.True(t, strings.HasPrefix(written, marker), written)
		check(t, o, false, map[string]parsed{written: {calls: `read{"b": true, "a": "\""}erase{}`}})
	}
}

func TestALimitLeavesNoDebris(t *testing.T) {
	for _, call := range []string{
		"<tool_call>\n{\"name\": \"read\", \"arguments\": {\"x\": [1]}}", `[TOOL_CALLS]read[ARGS]{"x": 1}`, `[TOOL_CALLS] [{"name": "read"}]`,
	} {
		for n := range len(call) {
			check(t, tools(), true, map[string]parsed{"Yes." + call[:n]: {text: "Yes."}, erase + "\n" + call[:n]: {calls: "erase{}"}})
		}
	}
	check(t, tools(), true, map[string]parsed{
		` {"name": "read", "param`: {}, read[:len(read)-3]: {calls: "read{}"}, `{"city": "Par`: {text: `{"city": "Par`},
		"<think>a b</thi": {reasoning: "a b"}, "<thi": {},
	})
}

func TestASingleCallEndsTheAnswer(t *testing.T) {
	o := tools()
	o.Single = true
	check(t, o, false, map[string]parsed{read + erase: {calls: "read{}"}, `[{"name":"read"},{"name":"erase"}]`: {calls: "read{}"}})
}

func TestMarkersInsideAValueAreData(t *testing.T) {
	o := tools()
	o.Value = true
	for _, value := range []string{`{"a": "<think>b</think>"}`, `"[TOOL_CALLS]read[ARGS]{}"`, `{"name": "read"}`, `["<think>"]`} {
		check(t, o, false, map[string]parsed{value: {text: value}, "<think>a</think>\n" + value: {reasoning: "a", text: value}})
	}
}

func TestTheResultDoesNotDependOnThePieces(t *testing.T) {
	words := append([]string{read, erase, "read", `{"name":"read"}`, `{"name":`, "{}", "[", "]", "<", `"`, ",", " ", "\n", "é", "1"}, Markers...)
	words = append(words, "call:read{", "}", "x:", "[read(", "x=", "'", ")]", "<function=read>", "<parameter=x>", Fence)
	rapid.Check(t, func(t *rapid.T) {
		written := strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 12).Draw(t, "words"), "")
		o, cutShort := tools(), rapid.Bool().Draw(t, "cut")
		o.Single = rapid.Bool().Draw(t, "single")
		if rapid.Bool().Draw(t, "habits") {
			o.Habits = Markers
		}
		whole := parse(o, written, 1000, cutShort)
		require.Equal(t, whole, parse(o, written, rapid.IntRange(1, 5).Draw(t, "size"), cutShort))
		if whole.calls == "" && !cutShort && !regexp.MustCompile(`(?i)think|thought|<answer|<response`).MatchString(written) {
			require.Equal(t, written, whole.text)
		}
	})
}
