package llm

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/runtime/llm/step"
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
func (m *Model) EmbedTokens(ctx context.Context, tokens []int32) ([]float32, error) {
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

// headless embeds with a language model, whose entries it cuts off before the vocabulary's layer.
type headless struct {
	stepper *step.Stepper
	session *step.Session
}

func newHeadless(source *model.Model, e model.Engine) (embedder, error) {
	cut := model.Model{Language: source.Language}
	for _, entry := range source.Entries {
		g := entry.Graph
		head := lastLinear(g.Outputs[0].Value)
		if head == nil || head.In[0].Rank() != 2 {
			return nil, &RequestError{errors.New("this build of the model does not expose its hidden states; compile it for --target cpu")}
		}
		cut.Entries = append(cut.Entries, &model.Entry{Name: entry.Name, Graph: &ir.Graph{
			Inputs:  g.Inputs,
			Nodes:   g.Nodes[:slices.Index(g.Nodes, head)],
			Outputs: []ir.Output{{Name: "hidden", Value: head.In[0]}},
		}})
	}
	stepper, err := step.New(&cut, e)
	if err != nil {
		return nil, err
	}
	return &headless{stepper, stepper.NewSession()}, nil
}

// lastLinear walks back from the logits, through any scaling or capping, to the layer that makes them.
func lastLinear(v *ir.Value) *ir.Node {
	for v.Def != nil {
		if _, ok := v.Def.Op.(op.Linear); ok {
			return v.Def
		}
		at := slices.IndexFunc(v.Def.In, func(in *ir.Value) bool { return in != nil && in.Def != nil })
		if at < 0 {
			break
		}
		v = v.Def.In[at]
	}
	return nil
}

func (h *headless) embed(ctx context.Context, tokens []int32) ([]float32, error) {
	if context := h.stepper.Cache().Context; len(tokens) > context {
		return nil, &RequestError{&ContextError{len(tokens), context}}
	}
	sum := make([]float32, h.stepper.Width())
	h.session.Truncate(0)
	return sum, h.session.Score(ctx, tokens, func(_ int, hidden []float32) { accumulate(sum, hidden) })
}
