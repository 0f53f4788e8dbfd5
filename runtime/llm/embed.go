package llm

import (
	"context"
	"errors"
	"math"

	"github.com/seam/seam/runtime/llm/tokenizer"
)

// An embedder returns a vector, not yet normalized, for a text. Calls take turns.
type embedder interface {
	embed(ctx context.Context, tokens []int32) ([]float32, error)
}

// Embed returns a vector of length 1 for a text: the mean of the last hidden states of its tokens,
// or an encoder's own sentence embedding if it has one. Markers in the text stay text.
func (m *Model) Embed(ctx context.Context, text string) ([]float32, error) {
	tokens, err := m.vocabulary.Encode(text, tokenizer.Options{AddSpecial: true})
	if err != nil {
		return nil, &RequestError{err}
	}
	return m.EmbedTokens(ctx, tokens)
}

// EmbedTokens is Embed for a text that is already tokenized.
func (m *Model) EmbedTokens(ctx context.Context, tokens []int32) (_ []float32, err error) {
	if err := checkTokens(tokens, len(m.vocabulary.pieces)); err != nil {
		return nil, &RequestError{err}
	}
	select {
	case m.embedding <- struct{}{}:
		defer func() { <-m.embedding }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.leave()
	defer m.watch(&err)()
	e, err := m.embedder()
	if err != nil {
		return nil, err
	}
	vector, err := e.embed(ctx, tokens)
	if err != nil {
		return nil, err
	}
	return vector, normalize(vector)
}

func normalize(vector []float32) error {
	squares := 0.0
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	if math.IsNaN(squares) || math.IsInf(squares, 0) {
		return errors.New("the model's hidden states are NaN or infinite; `seam verify` names the layer that overflows")
	}
	scale := 1 / max(math.Sqrt(squares), 1e-12)
	for i, x := range vector {
		vector[i] = float32(float64(x) * scale)
	}
	return nil
}

func accumulate(sum, row []float32) {
	for i, x := range row {
		sum[i] += x
	}
}
