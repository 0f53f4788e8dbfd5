package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/sentence"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// TokenizeForEmbedding returns the ids that Embed would feed to the model: after the default
// prompt of a sentence-transformers model, and cut to its max_seq_length. A text of more tokens
// than the compiled model holds is refused, not cut.
func (m *Model) TokenizeForEmbedding(text string) ([]int32, error) {
	recipe, err := m.recipe()
	if err != nil {
		return nil, err
	}
	if recipe != nil {
		text = recipe.Prompt + text
	}
	capacity := cmp.Or(m.Context(), m.encoderTokens)
	tokens, err := m.encode(text, tokenizer.Options{AddSpecial: true, Limit: max(m.countedTokens(), capacity)})
	if far, over := errors.AsType[farTooLong](err); over && m.stepper == nil {
		err = fmt.Errorf("the text has over %d tokens but the encoder takes %d; shorten it", far.counted.Tokens, capacity)
	}
	if err != nil {
		return nil, &RequestError{err}
	}
	if recipe != nil && len(tokens) <= capacity {
		tokens = cutToLength(tokens, m.vocabulary.Data())
	}
	return tokens, nil
}

// cutToLength keeps the markers around a text.
func cutToLength(tokens []int32, t *model.Tokenizer) []int32 {
	if len(tokens) <= t.MaxLength || t.MaxLength <= len(t.Prefix)+len(t.Suffix) {
		return tokens
	}
	start := t.MaxLength - len(t.Suffix)
	if t.CutsLeft {
		start = len(t.Prefix)
	}
	return slices.Delete(tokens, start, start+len(tokens)-t.MaxLength)
}

// readRecipe returns nil for a model whose files say nothing of embedding.
func (m *Model) readRecipe() (*sentence.Recipe, error) {
	recipe, err := sentence.Of(m.source)
	if recipe != nil && recipe.Refusal != "" {
		return nil, &RequestError{errors.New("the model cannot embed as its files ask: " + recipe.Refusal)}
	}
	return recipe, err
}

// applyHead makes a text's vector of its states[1, tokens, width], or of one[1, width] that the
// graph has pooled.
func applyHead(ctx context.Context, head sentence.Head, states *ir.Tensor) ([]float32, error) {
	var b ir.Builder
	var mask *ir.Value
	if len(states.Shape) == 3 {
		mask = ir.Const(ir.FromSlice(slices.Repeat([]float32{1}, states.Shape[1]), states.Shape[:2]...))
	} else {
		head.Poolings = nil
	}
	b.Output(sentence.Output, head.Emit(&b, b.Input("states", states.Type()), mask))
	g, err := b.Graph()
	if err != nil {
		return nil, err
	}
	out, err := ir.Interpreter{}.Run(ctx, g, []*ir.Tensor{states})
	if err != nil {
		return nil, err
	}
	return slices.Clone(ir.View[float32](out[0])), nil
}
