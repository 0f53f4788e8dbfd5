package server

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm"
)

func TestAFieldThatCannotBeObeyedIsRefusedByName(t *testing.T) {
	r := newReciter(t, model.ControlToken, chatML)
	for name, value := range map[nullable]string{
		"grammar": `"root ::= \"a\""`, "lora": `[{"id": 0, "scale": 0.5}]`, "mirostat": "2", "typical_p": "0.9", "dry_multiplier": "0.8",
		"modalities": `["text", "audio"]`, "web_search_options": "{}", "verbosity": `"low"`, "function_call": `{"name": "f"}`,
		"guided_json": "{}", "stop_token_ids": "[1]", "min_tokens": "5", "skip_special_tokens": "false", "chat_template": `"a"`,
	} {
		for path, prompt := range map[string]string{chatPath: hello, "/v1/completions": `"prompt": "a"`} {
			w := call(r.Server, path, "{"+prompt+`, "stream": true, "`+string(name)+`": `+value+"}")
			var got errorBody
			require.NoError(t, json.Unmarshal(w.Body.Bytes(), &got))
			assert.Equal(t, 400, w.Code)
			assert.Equal(t, name, got.Error.Param)
		}
	}
	// These are the defaults in the manual of llama.cpp's server, and fields that change no answer.
	assert.Equal(t, "Yes.", r.hear("Yes.", hello+`, "grammar": "", "lora": [], "mirostat": 0, "mirostat_tau": 5.0, "typical_p": 1.0,
		"dry_multiplier": 0.0, "n_predict": -1, "repeat_last_n": 64, "cache_prompt": true, "audio": null, "modalities": ["text"],
		"user": "u", "store": false, "metadata": {"a": "b"}, "service_tier": "auto", "reasoning_effort": "none"`).content)
}

func TestAStopStringMaySpellAControlToken(t *testing.T) {
	r := newReciter(t, model.ControlToken, chatML)
	for stop, want := range map[string]string{
		`"<|im_start|>"`: "a", `"<|im_start|>user"`: "ab\n", `"\n<|im_start|>"`: "ab", `"<|im_start|>c"`: "ab\nuser", `"start"`: "ab\nuser",
	} {
		const script = "a<|im_start|>b\n<|im_start|>user"
		assert.Equal(t, heard{content: want, finish: "stop"}, r.hear(script, hello+`, "stop": `+stop), stop)
		r.learn(script)
		assert.Equal(t, want, answer[completion[textChoice]](t, r.Server, "/v1/completions", `{"prompt": "a", "temperature": 0, "stop": `+stop+"}").Choices[0].Text)
	}
	assert.Equal(t, "a", r.hear("a<|im_start|>b", withTools(true, `, "stop": "<|im_start|>"`)).content)
	assert.Equal(t, "a", r.hear("a[TOOL_CALLS]b", hello+`, "stop": "[TOOL_CALLS]"`).content)
}

// The prompts are those of transformers' apply_chat_template with continue_final_message.
func TestTheLastMessageCanBeContinued(t *testing.T) {
	const prefill = `"temperature": 0, "continue_final_message": true, "add_generation_prompt": false,
		"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": `
	r := newReciter(t, model.UserDefinedToken, chatML)
	assert.Equal(t, " upon", r.hear(" upon", prefill+`"Once "}]`).content)
	assert.Equal(t, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nOnce ", r.prompt())
	assert.Equal(t, heard{"so.", "Yes.", "", "stop"}, r.hear(" so.</think>Yes.", prefill+`"<think>I think"}]`))
	trimming := newReciter(t, model.UserDefinedToken, "{% for m in messages %}[{{ m.content | trim }}]{% endfor %}")
	trimming.hear("upon", prefill+`"Once "}]`)
	assert.Equal(t, "[Hi][Once", trimming.prompt())
}

func TestReasoningEffortReachesTheTemplate(t *testing.T) {
	r := newReciter(t, model.UserDefinedToken, "{% if enable_thinking is false %}<think></think>{% else %}:{% endif %}")
	r.hear("a", hello+`, "reasoning_effort": "none"`)
	assert.Equal(t, "<think></think>", r.prompt())
	assert.Contains(t, call(r.Server, chatPath, "{"+hello+`, "reasoning_effort": "high"}`).Body.String(), "only turns reasoning on or off")
	r = newReciter(t, model.UserDefinedToken, "Reasoning: {{ reasoning_effort }}")
	r.hear("a", hello+`, "reasoning_effort": "high"`)
	assert.Equal(t, "Reasoning: high", r.prompt())
}

// The reciter is sure of its script only when it is greedy.
func TestTheModelsSamplingHoldsUnlessTheRequestSaysOtherwise(t *testing.T) {
	const asked = `"messages": [{"role": "user", "content": "Hi"}], "seed": 1`
	for _, c := range []struct {
		recommended model.Sampling
		want, other string
	}{
		{model.Sampling{Temperature: new(0.0)}, "abcdef", `"temperature": 1`},
		{model.Sampling{TopK: new(1)}, "abcdef", `"top_k": 0`},
		{model.Sampling{TopP: new(0.1)}, "abcdef", `"top_p": 1`},
		{model.Sampling{MinP: new(0.5)}, "abcdef", `"min_p": 0`},
		{model.Sampling{TopK: new(1), MaxTokens: 2}, "ab", `"max_tokens": 3`},
		{model.Sampling{TopK: new(1), Stop: []string{"d"}}, "abc", `"stop": []`},
		{model.Sampling{Temperature: new(0.0), Suppressed: []int32{'b'}}, "a!cdef", `"temperature": 1`},
	} {
		r := newReciter(t, model.ControlToken, chatML, c.recommended)
		assert.Equal(t, c.want, r.hear("abcdef", asked).content)
		assert.NotEqual(t, c.want, r.hear("abcdef", asked+", "+c.other).content)
		r.Server = New(r.model, Options{Defaults: &llm.Request{MaxTokens: 1}})
		assert.Equal(t, "a", r.hear("abcdef", asked).content)
	}
	r := newReciter(t, model.ControlToken, chatML, model.Sampling{Stop: []string{"n"}})
	assert.Equal(t, `{"n": 7}`, r.hear(`{"n": 7}`, hello+`, "json_schema": `+seven).content)
	r = newReciter(t, model.ControlToken, chatML, model.Sampling{Unsupported: []string{"num_beams"}})
	assert.Contains(t, call(r.Server, chatPath, "{"+asked+"}").Body.String(), "num_beams")
}
