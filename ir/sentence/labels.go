package sentence

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
)

// Labels says how to read a classifier's Logits.
type Labels struct {
	Names   []string `json:"names,omitempty"`
	Scoring Scoring  `json:"scoring,omitempty"`
	// Blank is set for a model that spells a text, frame by frame (CTC). It is the index of the label
	// that spells nothing, and Names has what each of the others spells.
	Blank *int `json:"blank,omitempty"`
}

// A Label is one finding of a classifier.
type Label struct {
	Name  string  `json:"label"`
	Score float64 `json:"score"`
	// Text is what the label applies to, as the tokenizer decodes it. It is empty for the whole input.
	Text string `json:"text,omitempty"`
}

// Rank scores one row of logits, best first.
func (l Labels) Rank(logits []float64) []Label {
	labels := make([]Label, len(logits))
	for i, score := range l.Scoring.Of(logits) {
		labels[i] = Label{Name: l.Name(i, len(logits)), Score: score}
	}
	sort.SliceStable(labels, func(i, j int) bool { return cmp.Less(labels[j].Score, labels[i].Score) })
	return labels
}

// Name returns the name of one of so many classes, or its number as transformers writes it.
func (l Labels) Name(class, classes int) string {
	if len(l.Names) == classes {
		return l.Names[class]
	}
	return fmt.Sprintf("LABEL_%d", class)
}

// Scoring turns logits into scores. The empty one is Sigmoid for a single label, and else Softmax.
type Scoring string

// The scorings, named as PyTorch's classes are.
const (
	Identity Scoring = "Identity"
	Sigmoid  Scoring = "Sigmoid"
	Softmax  Scoring = "Softmax"
)

// Of returns the scores of a row of logits, which is not empty.
func (s Scoring) Of(logits []float64) []float64 {
	scores, largest, sum := make([]float64, len(logits)), slices.Max(logits), 0.0
	for _, x := range logits {
		sum += math.Exp(x - largest)
	}
	for i, x := range logits {
		switch scores[i] = x; {
		case s == Sigmoid || s == "" && len(logits) == 1:
			scores[i] = 1 / (1 + math.Exp(-scores[i]))
		case s != Identity:
			scores[i] = math.Exp(scores[i]-largest) / sum
		}
	}
	return scores
}
