package llm

import (
	"context"
	"errors"
	"math"

	"github.com/seam/seam/ir"
)

// An embedder returns a vector, not yet normalized, for a text. Calls take turns.
type embedder interface {
	// embed takes the mean of the tokens' states.
	embed(ctx context.Context, tokens []int32) ([]float32, error)
	// states returns them as [1, tokens, width], or as [1, width] if the graph pools them.
	states(ctx context.Context, tokens []int32) (*ir.Tensor, error)
}

// Embed returns a vector of length 1 for a text, pooled as the model's files say. If they do not,
// it is the mean of the last hidden states of its tokens. Markers in the text stay text.
func (m *Model) Embed(ctx context.Context, text string) ([]float32, error) {
	tokens, err := m.TokenizeForEmbedding(Input{Text: text})
	if err != nil {
		return nil, err
	}
	return m.EmbedTokens(ctx, tokens)
}

// EmbedTokens is Embed for a text that is already tokenized.
func (m *Model) EmbedTokens(ctx context.Context, tokens []int32) (vector []float32, err error) {
	if err := checkTokens(tokens, len(m.vocabulary.pieces)); err != nil {
		return nil, &RequestError{err}
	}
	err = m.inTurn(ctx, func() (err error) {
		vector, err = m.vectorOf(ctx, tokens)
		return err
	})
	if err != nil {
		return nil, err
	}
	return vector, normalize(vector)
}

// inTurn runs the model on one text, outside the scheduler, once no other such run is under way.
func (m *Model) inTurn(ctx context.Context, run func() error) (err error) {
	select {
	case m.embedding <- struct{}{}:
		defer func() { <-m.embedding }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := m.enter(); err != nil {
		return err
	}
	defer m.leave()
	defer m.watch(&err)()
	return run()
}

func (m *Model) vectorOf(ctx context.Context, tokens []int32) ([]float32, error) {
	recipe, err := m.recipe()
	if err != nil {
		return nil, err
	}
	e, err := m.embedder()
	if err != nil {
		return nil, err
	}
	if recipe == nil {
		return e.embed(ctx, tokens)
	}
	states, err := e.states(ctx, tokens)
	if err != nil {
		return nil, err
	}
	return applyHead(ctx, recipe.Head, states)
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
