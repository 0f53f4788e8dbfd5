package power

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/session"
)

// Preloaded is a model with an engine on which its entries are ready. Use it as that engine: Load
// hands over a prepared entry at once, and Close closes the model too.
type Preloaded struct {
	model.Engine
	Model *model.Model
	ready sync.Map // *model.Entry to its model.Runner, until that is taken
}

// Preload maps the artifact at path, prepares its entries on e, and runs them once, so that the
// first real run meets no cold page and allocates no arena. It takes over e unless it fails.
func Preload(ctx context.Context, path string, e model.Engine) (*Preloaded, error) {
	m, err := artifacts.Open(path)
	if err != nil {
		return nil, err
	}
	p := &Preloaded{Engine: e, Model: m}
	if err := p.warm(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return p, nil
}

// keeper is the engine as the warm-up sees it: what it loads is kept.
type keeper struct{ *Preloaded }

func (k keeper) Load(entry *model.Entry) (model.Runner, error) {
	runner, err := k.Engine.Load(entry)
	if err == nil {
		k.ready.Store(entry, runner)
	}
	return runner, err
}

func (p *Preloaded) warm(ctx context.Context) (err error) {
	s := session.New(p.Model, keeper{p})
	for _, f := range p.Model.Functions() {
		switch f.Task {
		case model.Tensors:
			err = warmTensors(ctx, s, f.Name)
		case model.Logits:
			err = warmSteps(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func warmTensors(ctx context.Context, s *session.Session, function string) error {
	signatures, err := s.Signatures(function)
	for _, signature := range signatures {
		// A model may refuse zeros; it is loaded all the same.
		if inputs := zeros(signature.Inputs); inputs != nil {
			_ = s.Call(ctx, function, &model.Call{Inputs: inputs, NoRecompute: true})
		}
	}
	return cmp.Or(err, s.Load(function))
}

func warmSteps(ctx context.Context, s *session.Session) error {
	stepper, err := s.Stepper(model.Logits)
	if err != nil {
		return err
	}
	const prefill, decode = 4, 1
	q := stepper.NewSequence()
	for _, n := range []int{prefill, decode} {
		if err == nil && len(q.Tokens())+n <= stepper.Language().Context {
			_, err = q.Feed(ctx, make([]int32, n))
		}
	}
	return err
}

// zeros returns a tensor for each input, or nil if the size of one is open.
func zeros(inputs []*ir.Value) (tensors []*ir.Tensor) {
	for _, v := range inputs {
		sizes, static := v.Sizes()
		if !static {
			return nil
		}
		tensors = append(tensors, ir.NewTensor(v.DType, sizes...))
	}
	return tensors
}

// Load implements model.Engine.
func (p *Preloaded) Load(entry *model.Entry) (model.Runner, error) {
	if runner, ok := p.ready.LoadAndDelete(entry); ok {
		return runner.(model.Runner), nil
	}
	return p.Engine.Load(entry)
}

// Close implements model.Engine.
func (p *Preloaded) Close() error { return errors.Join(p.Engine.Close(), p.Model.Close()) }
