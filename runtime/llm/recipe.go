package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/sentence"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// An Input is a text to embed or to classify.
type Input struct {
	Text string
	// Pair is the second text for a classifier that compares two, such as the passage for a question.
	Pair string
	// Task names the prompt that an embedding model wants before such a text, such as "query" or "document".
	Task string
	// Truncate shortens an input that the compiled model cannot hold, which is otherwise refused.
	Truncate bool
}

// TokenizeForEmbedding returns the ids for EmbedTokens: after the prompt of the task, or the default one
// of a sentence-transformers model, and cut to its max_seq_length.
func (m *Model) TokenizeForEmbedding(in Input) ([]int32, error) {
	recipe, err := m.recipe()
	if err != nil {
		return nil, err
	}
	prompt, err := promptFor(recipe, in.Task)
	if err != nil {
		return nil, &RequestError{err}
	}
	if in.Pair != "" {
		return nil, &RequestError{errors.New("a pair of texts can be classified, but not embedded")}
	}
	layout, err := m.layOut(in.Truncate, prompt+in.Text)
	if err != nil {
		return nil, err
	}
	length := layout.Len()
	if in.Truncate || recipe != nil && length <= m.capacity() {
		length = m.usualLength()
	}
	var tokens []int32
	for _, slot := range layout.Cut(length) {
		tokens = append(tokens, slot.Token)
	}
	return tokens, nil
}

func promptFor(recipe *sentence.Recipe, task string) (string, error) {
	recipe = cmp.Or(recipe, &sentence.Recipe{})
	prompt, found := recipe.Prompts[task]
	switch {
	case task == "":
		return recipe.Prompt, nil
	case found:
		return prompt, nil
	case len(recipe.Prompts) == 0:
		return "", fmt.Errorf("the model has no prompt for any task: leave out %q, and put a prefix in the text if the model wants one", task)
	}
	return "", fmt.Errorf("the model has no prompt for the task %q; it has %q", task, slices.Sorted(maps.Keys(recipe.Prompts)))
}

// capacity is the most tokens that the compiled model holds.
func (m *Model) capacity() int {
	if m.encoder != nil {
		return m.encoder.capacity()
	}
	return m.Context()
}

// usualLength is the capacity, or less if the model's files cut texts sooner.
func (m *Model) usualLength() int {
	if t := m.vocabulary.Data(); t.MaxLength > len(t.Prefix)+len(t.Suffix) {
		return min(t.MaxLength, m.capacity())
	}
	return m.capacity()
}

// layOut tokenizes one text or two. Unless they are to be cut, it gives up early on one that is far too long.
func (m *Model) layOut(toBeCut bool, texts ...string) (layout tokenizer.Layout, _ error) {
	var o tokenizer.Options
	if !toBeCut {
		o.Limit = max(m.countedTokens(), m.capacity())
	}
	encoded := make([][]int32, len(texts))
	for i, text := range texts {
		var err error
		encoded[i], err = m.encode(text, o)
		if far, over := errors.AsType[farTooLong](err); over && m.encoder != nil {
			err = fmt.Errorf("the text has over %d tokens but the encoder takes %d; shorten it", far.counted.Tokens, m.capacity())
		}
		if err != nil {
			return layout, &RequestError{err}
		}
	}
	layout, joined := tokenizer.LayOut(m.vocabulary.Data(), encoded...)
	if !joined {
		return layout, &RequestError{errors.New("the model's tokenizer does not say how to join two texts: compile it from a folder with its tokenizer.json")}
	}
	return layout, nil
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
