package model

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/seam/seam/ir/option"
)

const (
	samplingName    = "sampling"
	samplingVersion = 1
)

// Sampling holds the sampling settings that a model's own files recommend. A nil field is one
// that they leave open. A model that asks for greedy decoding has a temperature of 0.
type Sampling struct {
	Temperature       *float64 `json:"temperature,omitempty"`
	TopK              *int     `json:"top_k,omitempty"`
	TopP              *float64 `json:"top_p,omitempty"`
	MinP              *float64 `json:"min_p,omitempty"`
	RepetitionPenalty *float64 `json:"repetition_penalty,omitempty"`

	MaxTokens  int      `json:"max_tokens,omitempty"` // of an answer; 0 for no limit
	Stop       []string `json:"stop,omitempty"`
	Suppressed []int32  `json:"suppressed,omitempty"` // tokens that are never chosen

	// Unsupported names, each with its file, the settings that would change an answer and that
	// Seam cannot apply.
	Unsupported []string `json:"unsupported,omitempty"`
}

// Check refuses settings that cannot all be applied. Whoever takes them as defaults calls it.
func (s Sampling) Check() error {
	if len(s.Unsupported) == 0 {
		return nil
	}
	return option.Errorf("the model's files ask for %s, which Seam cannot apply: ‹no-sampling-defaults› generates without their settings",
		strings.Join(s.Unsupported, " and "))
}

// SetSampling records s in the model, and so in its artifact, in place of what it had.
func (m *Model) SetSampling(s Sampling) error {
	data, err := json.Marshal(s)
	if err != nil {
		return fmt.Errorf("the model's sampling settings: %w", err)
	}
	if string(data) != "{}" || m.Attached(samplingName, samplingVersion) != nil {
		m.Attach(samplingName, samplingVersion, data)
	}
	return nil
}

// Sampling returns what SetSampling recorded.
func (m *Model) Sampling() (s Sampling, err error) {
	if data := m.Attached(samplingName, samplingVersion); data != nil {
		if err := json.Unmarshal(data, &s); err != nil {
			return s, fmt.Errorf("the model's sampling settings: %w", err)
		}
	}
	return s, nil
}
