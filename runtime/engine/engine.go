// Package engine runs graphs on Seam's tuned kernels: weights are read in place,
// activations live in one planned arena, and workers persist.
//
// HTP regions are computed on the host in the HTP's number formats, unless an offloader
// takes them. That models the device's arithmetic, and is not bit-exact with silicon.
package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/internal/memory"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
)

// Options configure an engine. The zero value is the usual one.
type Options struct {
	// Threads is the number of workers; 0 means as many as the process may use.
	Threads int
	// Offloader, if set, runs the HTP regions. The engine closes it.
	Offloader model.Offloader
	// Observe, if set, sees each result of an entry's nodes, valid only during the call.
	// Nodes are then not fused any further at load.
	Observe func(*ir.Value, *ir.Tensor)
	// Profile, if set, is told how long each node took. The nodes are the engine's own, which
	// may be fused; an offloaded region is one node, whose op is a Region.
	Profile func(n *ir.Node, out, in []*ir.Tensor, took time.Duration)
}

// Engine is the native engine. Its runners may be used from several goroutines, and take turns.
type Engine struct {
	options Options
	mu      sync.Mutex
	backend *cpu.Backend
	htp     *Engine // stands for the HTP in pipelines; nil until one needs it
}

// New starts an engine.
func New(o Options) (*Engine, error) {
	backend, err := cpu.New(o.Threads)
	if err != nil {
		return nil, err
	}
	return &Engine{options: o, backend: backend}, nil
}

// Name implements model.Engine.
func (e *Engine) Name() string {
	if e.options.Offloader != nil {
		return e.options.Offloader.Name()
	}
	return "native"
}

// Kernels names the instruction set that the kernels use.
func (e *Engine) Kernels() string { return e.backend.Level() }

// Threads returns the number of workers.
func (e *Engine) Threads() int { return e.backend.Threads() }

// Load implements model.Engine. A prefill entry that alternates between the HTP and the CPU
// gives a model.Pipeline.
func (e *Engine) Load(entry *model.Entry) (_ model.Runner, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer recoverInto(&err)
	if err := memory.Need("the model", entry.WeightBytes()); err != nil {
		return nil, err
	}
	if stages := e.pipelineStages(entry); stages != nil {
		return e.loadPipeline(entry, stages)
	}
	g, origins, err := lowerRegions(entry, e.options.Offloader)
	if err != nil {
		return nil, err
	}
	p, err := e.compile(g)
	if err != nil {
		return nil, err
	}
	p.origins = origins
	return &runner{e, p}, nil
}

// Close implements model.Engine.
func (e *Engine) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.backend.Close()
	if e.htp != nil {
		e.htp.backend.Close()
	}
	if e.options.Offloader != nil {
		return e.options.Offloader.Close()
	}
	return nil
}

type runner struct {
	engine  *Engine
	program *program
}

func (r *runner) Run(ctx context.Context, inputs []*ir.Tensor, cache *kv.Cache) (_ []*ir.Tensor, err error) {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	defer recoverInto(&err)
	r.engine.backend.Cache = cache
	return r.program.run(ctx, inputs)
}

// recoverInto keeps a fault in a kernel from ending the program that embeds the engine.
func recoverInto(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("internal error in the native engine: %v; the reference engine may still run this model", fault)
	}
}
