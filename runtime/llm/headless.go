package llm

import (
	"context"
	"errors"
	"slices"

	"github.com/seam/seam/internal/hidden"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/runtime/llm/step"
)

// headless embeds with a language model, whose entries it cuts off before the vocabulary's layer.
type headless struct {
	stepper *step.Stepper
	session *step.Session
	basis   hidden.Basis
}

func newHeadless(source *model.Model, e model.Engine) (embedder, error) {
	cut := model.Model{Language: source.Language}
	for _, entry := range source.Entries {
		g := entry.Graph
		head := lastLinear(g.Outputs[0].Value)
		if head == nil || head.In[0].Rank() != 2 {
			return nil, &RequestError{errors.New("this build of the model does not expose its hidden states; compile it for --target cpu")}
		}
		cut.Entries = append(cut.Entries, &model.Entry{Name: entry.Name, Lifetime: entry.Lifetime, Graph: &ir.Graph{
			Inputs:  g.Inputs,
			Nodes:   g.Nodes[:slices.Index(g.Nodes, head)],
			Outputs: []ir.Output{{Name: "hidden", Value: head.In[0]}},
		}})
	}
	stepper, err := step.New(&cut, e)
	if err != nil {
		return nil, err
	}
	basis, err := hidden.Of(source, stepper.Width())
	if err != nil {
		return nil, &RequestError{err}
	}
	return &headless{stepper, stepper.NewSession(), basis}, nil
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
	err := h.session.Score(ctx, tokens, func(_ int, state []float32) { accumulate(sum, state) })
	h.basis.ToSource(sum)
	return sum, err
}

func (h *headless) states(ctx context.Context, tokens []int32) (*ir.Tensor, error) {
	if context := h.stepper.Cache().Context; len(tokens) > context {
		return nil, &RequestError{&ContextError{len(tokens), context}}
	}
	all := make([]float32, 0, len(tokens)*h.stepper.Width())
	h.session.Truncate(0)
	err := h.session.Score(ctx, tokens, func(_ int, state []float32) {
		all = append(all, state...)
		h.basis.ToSource(all[len(all)-len(state):])
	})
	return ir.FromSlice(all[:cap(all)], 1, len(tokens), h.stepper.Width()), err
}
