// Package reference is the yardstick for the other engines: it runs each op's plain
// evaluation, one node after another, and ignores placement.
package reference

import (
	"context"
	"sync"

	"github.com/seam/seam/internal/memory"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
)

// Engine is the reference interpreter. Its zero value is ready, and safe for concurrent use.
type Engine struct {
	weights sync.Map // *ir.Constant to *ir.Tensor
}

// Name implements model.Engine.
func (*Engine) Name() string { return "reference" }

// Load implements model.Engine.
func (e *Engine) Load(entry *model.Entry) (model.Runner, error) {
	return runner{e, entry.Graph}, memory.Need("the model", entry.WeightBytes())
}

// Close implements model.Engine.
func (e *Engine) Close() error {
	e.weights.Clear()
	return nil
}

func (e *Engine) weight(c *ir.Constant) (*ir.Tensor, error) {
	if t, ok := e.weights.Load(c); ok {
		return t.(*ir.Tensor), nil
	}
	t, err := c.Load()
	if err == nil {
		e.weights.Store(c, t)
	}
	return t, err
}

type runner struct {
	engine *Engine
	graph  *ir.Graph
}

func (r runner) Run(ctx context.Context, inputs []*ir.Tensor, cache *kv.Cache) ([]*ir.Tensor, error) {
	if err := r.graph.CheckInputs(inputs); err != nil {
		return nil, err
	}
	return ir.Interpreter{Cache: cache, Load: r.engine.weight, Admit: memory.NeedToEvaluate}.Run(ctx, r.graph, inputs)
}
