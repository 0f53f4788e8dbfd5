package model

import (
	"encoding/json"
	"fmt"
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
}

// SetSampling records s in the model, and so in its artifact.
func (m *Model) SetSampling(s Sampling) error {
	if s == (Sampling{}) {
		return nil
	}
	data, err := json.Marshal(s)
	if err != nil {
		return fmt.Errorf("the model's sampling settings: %w", err)
	}
	m.Attach(samplingName, samplingVersion, data)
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
