package sample

import (
	"fmt"
	"maps"
	"slices"
)

// Validate names the first option that is out of range for a model with that many tokens.
func (o *Options) Validate(vocabulary int) error {
	for _, limit := range []struct {
		name             string
		value, low, high float64
	}{
		{"temperature", o.Temperature, 0, 100},
		{"top-p", o.TopP, 0, 1},
		{"min-p", o.MinP, 0, 1},
		{"the repetition penalty", o.RepetitionPenalty, 0, 100},
		{"the presence penalty", o.PresencePenalty, -100, 100},
		{"the frequency penalty", o.FrequencyPenalty, -100, 100},
	} {
		if !(limit.value >= limit.low && limit.value <= limit.high) {
			return fmt.Errorf("%s is %g; it must be from %g to %g", limit.name, limit.value, limit.low, limit.high)
		}
	}
	if o.RepetitionPenalty > 0 && o.RepetitionPenalty < 0.01 {
		return fmt.Errorf("the repetition penalty is %g; use at least 0.01, or 1 for none", o.RepetitionPenalty)
	}
	if o.TopK < 0 {
		return fmt.Errorf("top-k is %d; it must be positive, or 0 for no limit", o.TopK)
	}
	for _, id := range slices.Sorted(maps.Keys(o.Bias)) {
		if id < 0 || int(id) >= vocabulary {
			return fmt.Errorf("the logit bias names token %d; this model's ids are 0 to %d", id, vocabulary-1)
		}
		if bias := o.Bias[id]; !(bias >= -100 && bias <= 100) {
			return fmt.Errorf("the logit bias of token %d is %g; it must be from -100 to 100", id, bias)
		}
	}
	return nil
}
