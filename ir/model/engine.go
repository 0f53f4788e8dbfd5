package model

import (
	"context"
	"errors"

	"github.com/seam/seam/ir"
)

// ErrEngineClosed is the error of a load or a run after the engine's Close.
var ErrEngineClosed = errors.New("the engine has been closed: close it only after its last run")

// ErrDeclined is the error of loading a rung that would cost more than it saves. A longer context serves instead.
var ErrDeclined = errors.New("the engine does without this shorter context")

// Engine executes entries.
type Engine interface {
	// Name is what output calls the engine: "native", "reference", "sim" or "qnn".
	Name() string
	// Load makes an entry ready to run. An entry without a plan runs on the CPU.
	Load(e *Entry) (Runner, error)
	// Close waits for the runs under way, and frees the engine's workers. Later runs fail.
	Close() error
}

// Runner is a loaded entry. It is safe for concurrent use.
type Runner interface {
	// Run computes the entry's outputs, which belong to the caller. state is for the ops that keep
	// one, and otherwise nil. A Call can fill the caller's buffers instead.
	Run(ctx context.Context, inputs []*ir.Tensor, state State) ([]*ir.Tensor, error)
}

// Pipeline is a Runner that can work on several chunks of a prompt at once, one on each device.
type Pipeline interface {
	Runner
	// RunChunks has the effect of a Run on each of chunks, in order. The state must have
	// room for all of them. each gets the chunks' outputs in order, valid until it returns.
	RunChunks(ctx context.Context, chunks [][]*ir.Tensor, state State, each func(chunk int, outputs []*ir.Tensor)) error
}
