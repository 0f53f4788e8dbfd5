package reply

import (
	"maps"
	"slices"
	"strings"
)

// The markers of calls, which may be control tokens or plain text. These are recognized for every model.
const (
	CallTag    = "<tool_call>" // Hermes, Qwen, SmolLM, Granite 4, EXAONE, Falcon
	CallEndTag = "</tool_call>"
	CallsMark  = "[TOOL_CALLS]" // Mistral
	CallID     = "[CALL_ID]"
	Arguments  = "[ARGS]"
	PythonTag  = "<|python_tag|>" // Llama 3

	// What may follow CallTag in place of JSON: Qwen3.5, LFM3, Nemotron 3.
	FunctionTag     = "<function="
	FunctionEndTag  = "</function>"
	ParameterTag    = "<parameter="
	ParameterEndTag = "</parameter>"
	// Fence encloses the arguments that follow a bare name: Hunyuan.
	Fence = "```"
)

// These open a call only for a model that has them among its habits.
const (
	CallsTag         = "<tool_calls>" // Hunyuan
	NemotronTag      = "<TOOLCALL>"
	GraniteTag       = "<|tool_call|>"       // also Phi-4-mini
	PythonCallsTag   = "<|tool_call_start|>" // LFM2
	GemmaTag         = "<|tool_call>"
	FunctionGemmaTag = "<start_function_call>"

	// GemmaCall stands between Gemma's markers and the function's name.
	GemmaCall = "call:"
)

var (
	// Thoughts maps each marker that opens reasoning to the one that closes it.
	Thoughts = map[string]string{"<think>": "</think>", "[THINK]": "[/THINK]", gemmaChannel + "thought": "<channel|>"}
	// CallEnds maps a marker that opens calls to the one that closes them.
	CallEnds = map[string]string{
		CallTag: CallEndTag, CallsTag: "</tool_calls>", NemotronTag: "</TOOLCALL>", GraniteTag: "<|/tool_call|>",
		PythonCallsTag: "<|tool_call_end|>", GemmaTag: "<tool_call|>", FunctionGemmaTag: "<end_function_call>",
	}
	// Quotes has the marker that encloses a string after each of Gemma's.
	Quotes = map[string]string{GemmaTag: `<|"|>`, FunctionGemmaTag: "<escape>"}
	// wrappers enclose all that follows the reasoning, for a model with that habit: Hunyuan, Granite 3.
	wrappers = map[string]string{"<answer>": "</answer>", "<response>": "</response>"}

	thoughtOpenings = slices.Sorted(maps.Keys(Thoughts))
	callOpenings    = []string{CallTag, CallsMark, PythonTag}
	ownOpenings     = []string{CallsTag, NemotronTag, GraniteTag, PythonCallsTag, GemmaTag, FunctionGemmaTag}
	separators      = append(slices.Sorted(maps.Values(CallEnds)), ";", ",")

	// Markers are all that a Reader must be shown, though they may be control tokens.
	Markers = slices.Concat(
		thoughtOpenings, callOpenings, ownOpenings, slices.Sorted(maps.Keys(wrappers)),
		slices.Sorted(maps.Values(Thoughts)), slices.Sorted(maps.Values(CallEnds)),
		slices.Sorted(maps.Values(Quotes)), slices.Sorted(maps.Values(wrappers)),
		[]string{gemmaChannel, CallID, Arguments, FunctionTag, FunctionEndTag, ParameterTag, ParameterEndTag},
	)
)

const gemmaChannel = "<|channel>"

// Habits returns the markers that a model is known to write: those that its chat template spells,
// and those that are tokens, since some templates leave the calls to the model.
func Habits(template string, isToken func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(Markers), func(marker string) bool {
		return !strings.Contains(template, marker) && !isToken(marker)
	})
}

// CallOpenings returns the markers that open a call for a model with those habits.
func CallOpenings(habits []string) []string {
	own := slices.DeleteFunc(slices.Clone(ownOpenings), func(marker string) bool { return !slices.Contains(habits, marker) })
	return slices.Concat(callOpenings, own)
}

// OpenThought returns the marker that would close the reasoning in which text ends, if it does.
func OpenThought(text string) string {
	for opening, closing := range Thoughts {
		if strings.LastIndex(text, opening) > strings.LastIndex(text, closing) {
			return closing
		}
	}
	return ""
}
