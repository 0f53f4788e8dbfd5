package llm

import (
	"slices"

	"github.com/seam/seam/ir/option"
)

// Recommended returns r with the settings that the model's own files recommend in place of its
// own: those of generation_config.json, or of a GGUF file. It fails if Seam cannot apply them all.
func (m *Model) Recommended(r Request) (Request, error) {
	s, err := m.recommended, m.recommendedErr
	if err == nil {
		err = s.Check()
	}
	if err != nil {
		return r, err
	}
	replace(&r.Sampling.Temperature, s.Temperature)
	replace(&r.Sampling.TopK, s.TopK)
	replace(&r.Sampling.TopP, s.TopP)
	replace(&r.Sampling.MinP, s.MinP)
	replace(&r.Sampling.RepetitionPenalty, s.RepetitionPenalty)
	if s.MaxTokens > 0 {
		r.MaxTokens = s.MaxTokens
	}
	if len(s.Stop) > 0 && !r.fixed() { // a JSON value has its own end
		r.Stop = slices.Clone(s.Stop)
	}
	if len(s.Suppressed) > 0 {
		// A family's files may list tokens that this model lacks.
		r.Suppress = slices.DeleteFunc(slices.Clone(s.Suppressed), func(id int32) bool { return id < 0 || int(id) >= len(m.vocabulary.pieces) })
	}
	if err := r.validate(len(m.vocabulary.pieces)); err != nil {
		return r, option.Errorf("the sampling settings in the model's files: %w; ‹no-sampling-defaults› generates without them", err)
	}
	return r, nil
}

func replace[T any](setting, with *T) {
	if with != nil {
		*setting = *with
	}
}
