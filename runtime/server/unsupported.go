package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
)

// unsupported holds the fields that would change an answer on OpenAI's API, llama.cpp's server or
// vLLM's, and that a route cannot obey. A field in neither this nor the route's request, such as
// user or cache_prompt, changes nothing there either.
type unsupported map[string]refusal

type refusal struct {
	// harmless is a JSON array of the values that ask for nothing. Null and empty values always do.
	harmless string
	remedy   string
}

const (
	leaveOut  = "leave it out"
	useSchema = "give a JSON schema in response_format"
	shortenIt = "shorten the text before sending it"
)

var notForAnswers = unsupported{
	// OpenAI's
	"audio":              {"[]", "this model writes only text"},
	"modalities":         {`[["text"]]`, "this model writes only text"},
	"functions":          {"[]", "give them as tools"},
	"function_call":      {`["none", "auto"]`, "use tool_choice"},
	"moderation":         {"[]", leaveOut},
	"verbosity":          {`["medium"]`, "say in the prompt how long an answer should be"},
	"web_search_options": {askedEvenIfEmpty, "offer a search as a tool"},
	"suffix":             {"[]", "write the model's own fill-in markers in the prompt"},

	// llama.cpp's
	"grammar":                 {"[]", useSchema},
	"lora":                    {"[]", "give the name of one of the server's adapters as the model"},
	"samplers":                {"[]", "the order of sampling is fixed"},
	"typical_p":               {"[1]", leaveOut},
	"typ_p":                   {"[1]", leaveOut},
	"tfs_z":                   {"[1]", leaveOut},
	"top_a":                   {"[0]", leaveOut},
	"top_n_sigma":             {"[-1, 0]", leaveOut},
	"dynatemp_range":          {"[0]", leaveOut},
	"dry_multiplier":          {"[0]", leaveOut},
	"xtc_probability":         {"[0]", leaveOut},
	"mirostat":                {"[0]", leaveOut},
	"adaptive_target":         {"[-1]", leaveOut},
	"min_keep":                {"[0, 1]", leaveOut},
	"n_indent":                {"[0]", leaveOut},
	"n_cmpl":                  {"[1]", "use n"},
	"n_probs":                 {"[0]", "use logprobs"},
	"post_sampling_probs":     {"[false]", "log-probabilities are the model's own"},
	"t_max_predict_ms":        {"[0, -1]", "use max_tokens"},
	"response_fields":         {"[]", leaveOut},
	"preserved_tokens":        {"[]", leaveOut},
	"generation_prompt":       {"[]", "use continue_final_message"},
	"parse_tool_calls":        {"[true]", leaveOut},
	"reasoning_format":        {`["auto", "deepseek"]`, "reasoning always comes in reasoning_content"},
	"reasoning_budget":        {"[-1]", "use reasoning_effort or max_tokens"},
	"reasoning_budget_tokens": {"[-1]", "use reasoning_effort or max_tokens"},
	"thinking_budget_tokens":  {"[-1]", "use reasoning_effort or max_tokens"},

	// vLLM's
	"guided_json":                {askedEvenIfEmpty, useSchema},
	"guided_regex":               {"[]", useSchema},
	"guided_choice":              {"[]", useSchema},
	"guided_grammar":             {"[]", useSchema},
	"structural_tag":             {"[]", useSchema},
	"structured_outputs":         {"[]", useSchema},
	"use_beam_search":            {"[false]", leaveOut},
	"length_penalty":             {"[1]", leaveOut},
	"min_tokens":                 {"[0]", leaveOut},
	"stop_token_ids":             {"[]", "spell the tokens in stop"},
	"include_stop_str_in_output": {"[false]", leaveOut},
	"skip_special_tokens":        {"[true]", leaveOut},
	"allowed_token_ids":          {"[]", "use logit_bias"},
	"bad_words":                  {"[]", "use logit_bias"},
	"logits_processors":          {"[]", leaveOut},
	"logprob_token_ids":          {"[]", leaveOut},
	"prompt_logprobs":            {"[]", "the prompt's tokens are not scored"},
	"prompt_embeds":              {"[]", "give text or token ids"},
	"truncate_prompt_tokens":     {"[]", shortenIt},
	"repetition_detection":       {"[]", leaveOut},
	"return_tokens_as_token_ids": {"[false]", leaveOut},
	"chat_template":              {"[]", "start the server with ‹chat-template›"},
	"documents":                  {"[]", "give them in chat_template_kwargs"},
	"include_reasoning":          {"[true]", leaveOut},
	"thinking_token_budget":      {"[-1]", "use reasoning_effort or max_tokens"},

	// Other servers' names for what this one has
	"max_new_tokens":    {"[]", "use max_tokens"},
	"max_output_tokens": {"[]", "use max_tokens"},
	"num_predict":       {"[-1]", "use max_tokens"},
	"stop_sequences":    {"[]", "use stop"},
	"options":           {"[]", "give each setting as a field of the request"},
	"format":            {"[]", useSchema},
	"regex":             {"[]", useSchema},
	"ebnf":              {"[]", useSchema},
	"system":            {"[]", "give it as a message"},
	"enable_thinking":   {"[]", "use reasoning_effort or chat_template_kwargs"},
	"think":             {"[]", "use reasoning_effort or chat_template_kwargs"},
	"thinking":          {"[]", "use reasoning_effort or chat_template_kwargs"},
	"reasoning":         {"[]", "use reasoning_effort or chat_template_kwargs"},
}

// askedEvenIfEmpty is the harmless values of a field for which only null is harmless.
const askedEvenIfEmpty = ""

var notForChat = notForAnswers.and(unsupported{
	"prompt":             {"[]", "give messages, or use /v1/completions"},
	"echo":               {"[false]", leaveOut},
	"best_of":            {"[1]", "ask for n choices with logprobs, and pick one"},
	"add_special_tokens": {"[false]", leaveOut},
})

var notForCompletions = notForAnswers.and(unsupported{
	"messages":           {"[]", useChat},
	"tools":              {"[]", useChat},
	"tool_choice":        {`["none", "auto"]`, useChat},
	"reasoning_effort":   {"[]", useChat},
	"top_logprobs":       {"[0]", "give the number in logprobs"},
	"add_special_tokens": {"[true]", "give the prompt as token ids"},
})

const (
	useChat     = "use /v1/chat/completions"
	sendHistory = "this server stores nothing, so send the whole conversation"
)

var notForOneAnswer = notForChat.and(unsupported{
	"n":                      {"[1]", useChat},
	"logprobs":               {"[false]", useChat},
	"top_logprobs":           {"[0]", useChat},
	"continue_final_message": {"[false]", useChat},
	"add_generation_prompt":  {"[true]", useChat},
})

var notForResponses = notForOneAnswer.without("max_output_tokens", "reasoning", "prompt").and(unsupported{
	"previous_response_id": {"[]", sendHistory},
	"conversation":         {"[]", sendHistory},
	"prompt":               {"[]", "this server stores no prompts, so give instructions and input"},
	"background":           {"[false]", "use stream"},
	"truncation":           {`["disabled"]`, shortenIt},
	"context_management":   {"[]", shortenIt},
	"messages":             {"[]", "give them as input"},
	"reasoning_effort":     {"[]", "use reasoning.effort"},
})

var notForAnthropic = notForOneAnswer.without("system", "thinking", "stop_sequences").and(unsupported{
	"container":          {"[]", "run tools in the client"},
	"mcp_servers":        {"[]", "run tools in the client"},
	"context_management": {`[{"edits": []}, {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}]`, shortenIt},
	"reasoning_effort":   {"[]", "use thinking"},
})

var notForTokenize = unsupported{"chat_template": notForAnswers["chat_template"], "documents": notForAnswers["documents"]}

var notForEmbeddings = unsupported{
	"lora":                   {"[]", "embeddings take no adapter"},
	"messages":               {"[]", "give the text in input"},
	"embd_normalize":         {"[2]", "vectors have length 1"},
	"normalize":              {"[true]", "vectors have length 1"},
	"use_activation":         {"[true]", "vectors have length 1"},
	"embed_dtype":            {`["float32"]`, leaveOut},
	"endianness":             {`["native", "little"]`, leaveOut},
	"add_special_tokens":     {"[true]", "give the input as token ids"},
	"truncate_prompt_tokens": {"[-1]", "-1 cuts an input to what the model holds"},
}

var notForReranking = unsupported{
	"truncate_prompt_tokens": notForEmbeddings["truncate_prompt_tokens"],
	"max_tokens_per_doc":     {"[]", "set truncate to cut a document to what the model holds"},
	"max_chunks_per_doc":     {"[1]", "split long documents before sending them"},
	"rank_fields":            {`[["text"]]`, "only a document's text is ranked"},
}

func (u unsupported) and(more unsupported) unsupported {
	maps.Copy(more, u)
	return more
}

func (u unsupported) without(names ...string) unsupported {
	rest := maps.Clone(u)
	maps.DeleteFunc(rest, func(name string, _ refusal) bool { return slices.Contains(names, name) })
	return rest
}

// refuse reports a field of the request that asks for something unsupported.
func refuse(param, remedy string) error {
	e := failure(http.StatusBadRequest, "unsupported_parameter", "%s: is not supported here; %s", param, remedy)
	e.Param = nullable(param)
	return e
}

// check refuses the first field of a JSON object that asks for something unsupported.
func (u unsupported) check(body []byte) error {
	var all map[string]shortValue
	if err := json.Unmarshal(body, &all); err != nil {
		return explain(err)
	}
	for _, name := range slices.Sorted(maps.Keys(u)) {
		if value, given := all[name]; given && !u[name].allows(value) {
			return refuse(name, u[name].remedy)
		}
	}
	return nil
}

// A shortValue is a field's JSON, or nothing if that is too long to be a harmless value.
type shortValue []byte

func (v *shortValue) UnmarshalJSON(data []byte) error {
	const longest = 256
	if *v = nil; len(data) <= longest {
		*v = slices.Clone(data)
	}
	return nil
}

func (r refusal) allows(written shortValue) bool {
	var value any
	if json.Unmarshal(written, &value) != nil {
		return false
	}
	var harmless []any
	if json.Unmarshal([]byte(r.harmless), &harmless) == nil {
		harmless = append(harmless, "", []any{}, map[string]any{})
	}
	return value == nil || slices.ContainsFunc(harmless, func(other any) bool { return reflect.DeepEqual(value, other) })
}
