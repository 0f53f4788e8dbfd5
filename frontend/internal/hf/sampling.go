package hf

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/seam/seam/ir/model"
)

const generationFile = "generation_config.json"

// generation holds the settings of transformers' generate that Seam applies.
type generation struct {
	Samples           *bool     `json:"do_sample"`
	Temperature       *float64  `json:"temperature"`
	TopK              *float64  `json:"top_k"`
	TopP              *float64  `json:"top_p"`
	MinP              *float64  `json:"min_p"`
	RepetitionPenalty *float64  `json:"repetition_penalty"`
	MaxTokens         int       `json:"max_new_tokens"`
	Stop              nameList  `json:"stop_strings"`
	Suppressed        []int32   `json:"suppress_tokens"`
	BadWords          [][]int32 `json:"bad_words_ids"`
}

// idleGeneration has generate's other settings that would change an answer, each with the value
// at which it does nothing. Null and an empty list always do nothing.
var idleGeneration = map[string]any{
	"num_beams": 1.0, "num_beam_groups": 1.0, "penalty_alpha": 0.0, "dola_layers": nil, "guidance_scale": 1.0,
	"typical_p": 1.0, "top_h": nil, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0,
	"min_length": 0.0, "min_new_tokens": 0.0, "exponential_decay_length_penalty": nil,
	"no_repeat_ngram_size": 0.0, "encoder_no_repeat_ngram_size": 0.0, "encoder_repetition_penalty": 1.0,
	"begin_suppress_tokens": nil, "sequence_bias": nil, "forced_bos_token_id": nil, "forced_eos_token_id": nil,
	"force_words_ids": nil, "constraints": nil, "token_healing": false, "watermarking_config": nil,
}

// nameList is written as one string, or as a list.
type nameList []string

func (l *nameList) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(l))
}

// readSampling reads generation_config.json or, as transformers does without one, config.json.
func (f folder) readSampling() (model.Sampling, error) {
	name := generationFile
	if !f.has(name) {
		name = configFile
	}
	var g generation
	var all map[string]any
	if err := f.reread(name, &g, &all); err != nil {
		return model.Sampling{}, err
	}
	s := model.Sampling{
		Temperature: g.Temperature, TopP: g.TopP, MinP: g.MinP, RepetitionPenalty: g.RepetitionPenalty,
		MaxTokens: max(g.MaxTokens, 0), Stop: g.Stop, Suppressed: g.Suppressed,
	}
	if g.TopK != nil {
		s.TopK = new(int(min(max(*g.TopK, 0), 1<<30)))
	}
	if !or(g.Samples, true) {
		s.Temperature = new(0.0)
	}
	unsupported := activeKeys(all, idleGeneration)
	for _, word := range g.BadWords {
		if len(word) == 1 {
			s.Suppressed = append(s.Suppressed, word[0])
		} else {
			unsupported = append(unsupported, "bad_words_ids of several tokens")
		}
	}
	for _, key := range slices.Compact(unsupported) {
		s.Unsupported = append(s.Unsupported, fmt.Sprintf("%s in %s", key, name))
	}
	return s, nil
}

// activeKeys lists the keys of idle that settings gives another value.
func activeKeys(settings, idle map[string]any) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(idle)) {
		if value := settings[key]; !isEmpty(value) && !reflect.DeepEqual(value, idle[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// isEmpty reports whether decoded JSON is null, [] or {}.
func isEmpty(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}
