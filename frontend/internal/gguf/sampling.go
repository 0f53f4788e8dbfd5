package gguf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/ir/model"
)

// readSampling reads the settings that the file recommends for generating text.
func readSampling(m *metadata, t *model.Tokenizer) model.Sampling {
	s := Settings{m, "general.sampling."}
	sampling := model.Sampling{
		Temperature: s.decimal("temp"), TopP: s.decimal("top_p"), MinP: s.decimal("min_p"), RepetitionPenalty: s.decimal("penalty_repeat"),
	}
	if key := s.key("top_k"); s.has(key) {
		sampling.TopK = new(max(s.integer(key, 0), 0))
	}
	if sampling.Temperature != nil { // a negative one is greedy too
		sampling.Temperature = new(max(*sampling.Temperature, 0))
	}
	for _, id := range m.numbers("tokenizer.ggml.suppress_tokens") {
		if t != nil && id >= 0 && id < float64(t.Vocabulary.Len()) {
			sampling.Suppressed = append(sampling.Suppressed, int32(id))
		}
	}
	// Seam's penalty looks at the whole sequence, which is what -1 says.
	window, penalty := s.integer(s.key("penalty_last_n"), -1), sampling.RepetitionPenalty
	if window == 0 {
		sampling.RepetitionPenalty = nil
	}
	for name, differs := range map[string]bool{
		"penalty_last_n":  window > 0 && penalty != nil && *penalty != 1,
		"mirostat":        s.Optional("mirostat") != 0,
		"xtc_probability": s.Optional("xtc_probability") > 0,
		"sequence":        !isUsualOrder(s.text(s.key("sequence"), "")),
	} {
		if differs {
			sampling.Unsupported = append(sampling.Unsupported, fmt.Sprintf("%s in the GGUF file", s.key(name)))
		}
	}
	slices.Sort(sampling.Unsupported)
	return sampling
}

// decimal returns the number that was written before it was rounded to float32, or nil.
func (s Settings) decimal(name string) *float64 {
	if !s.has(s.key(name)) {
		return nil
	}
	x, _ := strconv.ParseFloat(strconv.FormatFloat(s.Optional(name), 'g', -1, 32), 64)
	return &x
}

// isUsualOrder reports whether a list of samplers is llama.cpp's default, as far as it concerns
// those that a file can set.
func isUsualOrder(sequence string) bool {
	usual := []string{"penalties", "top_k", "top_p", "min_p", "temperature"}
	listed := slices.DeleteFunc(strings.Split(sequence, ";"), func(name string) bool { return !slices.Contains(usual, name) })
	return sequence == "" || slices.Equal(listed, usual)
}
