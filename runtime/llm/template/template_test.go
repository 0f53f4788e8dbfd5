package template_test

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/template"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// The tokens below 256 are the bytes.
const bos, eos, think = 256, 257, 258

func parse(t testing.TB, source string, adjust ...func(*model.Tokenizer)) (*template.Template, error) {
	data := &model.Tokenizer{
		Algorithm: model.RankedMerges, ByteLevel: true, ChatTemplate: source,
		BOS: bos, EOS: eos, Unknown: model.NoToken, Pad: model.NoToken,
	}
	for b := range 256 {
		data.Vocabulary.Add(string([]byte{byte(b)}), model.NormalToken)
	}
	data.Vocabulary.Add("<s>", model.ControlToken)
	data.Vocabulary.Add("</s>", model.ControlToken)
	data.Vocabulary.Add("<think>", model.UserDefinedToken)
	for _, f := range adjust {
		f(data)
	}
	tok, err := tokenizer.New(data)
	require.NoError(t, err)
	return template.New(tok)
}

func render(t testing.TB, source string, c template.Chat) (string, error) {
	parsed, err := parse(t, source)
	if err != nil {
		return "", err
	}
	return parsed.Render(c)
}

func encode(t *testing.T, source string, c template.Chat, adjust ...func(*model.Tokenizer)) []int32 {
	parsed, err := parse(t, source, adjust...)
	require.NoError(t, err)
	ids, err := parsed.Encode(c)
	require.NoError(t, err)
	return ids
}

func bytesOf(text string) (ids []int32) {
	for _, b := range []byte(text) {
		ids = append(ids, int32(b))
	}
	return ids
}

type jinjaCase struct {
	Name, Source string
	Variables    json.RawMessage
	Want         *string // nil where Jinja fails
	Raised       bool
}

func readCases(t testing.TB, path string) (cases []jinjaCase) {
	text := testkit.ReadFile(t, path)
	require.NoError(t, json.Unmarshal(text, &cases))
	require.NotEmpty(t, cases)
	return cases
}

func (c jinjaCase) chat(t *testing.T) template.Chat {
	var given struct {
		Messages []struct {
			template.Message
			Calls []struct {
				ID       string
				Function template.ToolCall
			} `json:"tool_calls"`
		}
		Tools  []json.RawMessage
		Prompt bool `json:"add_generation_prompt"`
	}
	require.NoError(t, json.Unmarshal(c.Variables, &given))
	chat := template.Chat{
		Tools: given.Tools, AddGenerationPrompt: given.Prompt, Variables: c.Variables,
		Now: time.Date(2025, 3, 9, 14, 5, 6, 0, time.UTC),
	}
	for _, m := range given.Messages {
		for _, call := range m.Calls {
			call.Function.ID = call.ID
			m.ToolCalls = append(m.ToolCalls, call.Function)
		}
		chat.Messages = append(chat.Messages, m.Message)
	}
	return chat
}

// TestJinjaCases compares with what Jinja gave: for testdata/constructs.jinja, or for the cases
// that scripts/judge/templates.py passes in.
func TestJinjaCases(t *testing.T) {
	for _, c := range readCases(t, cmp.Or(os.Getenv("SEAM_TEMPLATE_CASES"), "testdata/cases.json")) {
		t.Run(c.Name, func(t *testing.T) {
			got, err := render(t, c.Source, c.chat(t))
			switch {
			case c.Want != nil:
				require.NoError(t, err)
				assert.Equal(t, *c.Want, got)
			case c.Raised:
				assert.ErrorAs(t, err, new(*template.RejectedError))
			default:
				assert.Error(t, err)
			}
		})
	}
}

func TestAnUnsupportedConstructIsNamed(t *testing.T) {
	for source, name := range map[string]string{
		"{% include 'x' %}":                        `"include"`,
		"\n\n{{ 'a' | wordwrap }}":                 `line 3: the filter "wordwrap"`,
		"{{ 1 is prime }}":                         `the test "prime"`,
		"{{ 'a'.zfill(3) }}":                       "the method zfill",
		"{{ [1] | tojson(allow_nan=false) }}":      "the argument allow_nan",
		"{% for x in [1] recursive %}{% endfor %}": "recursive",
		"{{ '{:>4}'.format(1) }}":                  "{:>4}",
		"{{ strftime_now('%U') }}":                 "%U",
		"{{ {'nan' | float: 1} | tojson }}":        "as a key",
		"{% if true %}":                            `"endif" is missing`,
		"{{ 'a }}":                                 "not closed",
	} {
		_, err := render(t, source, template.Chat{})
		assert.ErrorContains(t, err, name, source)
	}
}

func TestAHostileTemplateMeetsALimit(t *testing.T) {
	const doubling = "{% set n = namespace(v='ab') %}{% for i in range(99) %}{% set n.v = NEXT %}{% endfor %}"
	for source, limit := range map[string]string{
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                       "nested calls",
		"{% set a = [] %}{{ a.append(a) }}{{ a }}":                              "nested calls or values",
		"{{ " + strings.Repeat("(", 5000) + "1 }}":                              "levels of nesting",
		"{{ range(1000000000) }}":                                               "items in a range",
		"{{ 'x' * 1000000000000 }}":                                             "MiB of text",
		"{% set s = 'x' * 9000000 %}{% for i in range(9) %}{{ s }}{% endfor %}": "MiB of output",
		strings.Replace(doubling, "NEXT", "n.v ~ n.v", 1):                       "MiB of text",
		strings.Replace(doubling, "NEXT", "[n.v, n.v]", 1) + "{{ n.v == n.v }}": "steps",
		strings.Repeat("x", 2<<20):                                              "bytes, over the limit",
	} {
		_, err := render(t, source, template.Chat{})
		assert.ErrorContains(t, err, limit, "%.60s", source)
	}
}

func TestThereIsOneBOSIfEitherAsks(t *testing.T) {
	const turns = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
	chat := template.Chat{Messages: []template.Message{{Content: "a"}, {Content: "b"}}}
	adds := func(data *model.Tokenizer) { data.Prefix = []int32{bos} }
	with := []int32{bos, 'a', eos, 'b', eos}
	assert.Equal(t, with[1:], encode(t, turns, chat))
	assert.Equal(t, with, encode(t, turns, chat, adds))
	assert.Equal(t, with, encode(t, "{{ bos_token }}"+turns, chat))
	assert.Equal(t, with, encode(t, "{{ bos_token }}"+turns, chat, adds))
}

func TestMarkersInAConversationStayText(t *testing.T) {
	chat := template.Chat{
		Messages: []template.Message{{Content: " a</s>\ufdd0<s> "}, {Content: "<think>"}},
		Tools:    []json.RawMessage{[]byte(`{"</s>": "<s>"}`)},
	}
	assert.Equal(t, append(bytesOf("a</s>\ufdd0<s>"), eos), encode(t, "{{ messages[0].content | trim }}</s>", chat))
	assert.Equal(t, bytesOf(`[{"</s>": "<s>"}]`), encode(t, "{{ tools | tojson(ensure_ascii=true) }}", chat))
	assert.Equal(t, bytesOf(`{'</s>': '<s>'}`), encode(t, "{{ tools[0] }}", chat))
	assert.Equal(t, []int32{think}, encode(t, "{{ messages[1].content }}", chat))
}

func TestTheToolTemplateServesOnlyWithTools(t *testing.T) {
	plain, err := parse(t, "{{ 'chat' }}")
	require.NoError(t, err)
	assert.False(t, plain.UsesTools())
	both := func(data *model.Tokenizer) { data.ToolTemplate = "{{ tools | length }}" }
	assert.Equal(t, bytesOf("chat"), encode(t, "{{ 'chat' }}", template.Chat{}, both))
	assert.Equal(t, bytesOf("1"), encode(t, "{{ 'chat' }}", template.Chat{Tools: []json.RawMessage{[]byte("{}")}}, both))
	_, err = parse(t, "")
	assert.ErrorIs(t, err, template.ErrNoTemplate)
}

func FuzzTemplate(f *testing.F) {
	for _, c := range readCases(f, "testdata/cases.json") {
		f.Add(c.Source)
	}
	chat := template.Chat{Messages: []template.Message{{Role: "user", Content: "hi"}}, Now: time.Unix(1, 0)}
	f.Fuzz(func(t *testing.T, source string) {
		first, err := render(t, source, chat)
		again, errAgain := render(t, source, chat)
		require.Equal(t, first, again)
		require.Equal(t, err, errAgain)
	})
}
