package app

import (
	"context"
	"fmt"
	"time"

	"github.com/seam/seam/runtime/llm"
)

// StopCancelled ends an Answer that was cancelled.
const StopCancelled llm.StopReason = "cancelled"

// NoToken is the Token of a chunk that holds none.
const NoToken = -1

// An Answer is Generate for a caller that cannot range over it, or must not block.
type Answer struct {
	ctx    context.Context
	cancel context.CancelFunc
	chunks chan answerStep
	last   answerStep
}

type answerStep struct {
	chunk llm.Chunk
	err   error
}

// Start begins an answer in the background. The caller reads it to its end, or cancels it.
func (m *Model) Start(r Request) *Answer {
	a := &Answer{chunks: make(chan answerStep)}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	go func() {
		defer func() {
			if fault := recover(); fault != nil {
				a.send(llm.Chunk{}, fmt.Errorf("internal error in Seam: %v; please report it", fault))
			}
		}()
		m.Generate(a.ctx, r)(a.send)
	}()
	return a
}

func (a *Answer) send(chunk llm.Chunk, err error) bool {
	select {
	case a.chunks <- answerStep{chunk, err}:
		return true
	case <-a.ctx.Done():
		return false
	}
}

// Next waits for the next chunk, for at most patience, or if that is negative for as long as it takes.
// If the time runs out, or the answer is already over, the chunk has NoToken, and else only the usage
// and the stop so far. It is for one goroutine at a time.
func (a *Answer) Next(patience time.Duration) (llm.Chunk, error) {
	if a.last.chunk.Stop == "" && a.last.err == nil {
		step, came := a.await(patience)
		if a.ctx.Err() != nil {
			a.last.chunk.Stop = StopCancelled
		} else if came {
			a.last = step
			return step.chunk, step.err
		}
	}
	return llm.Chunk{Token: NoToken, Stop: a.last.chunk.Stop, Usage: a.last.chunk.Usage}, a.last.err
}

func (a *Answer) await(patience time.Duration) (step answerStep, came bool) {
	select {
	case step = <-a.chunks: // a chunk that is ready wins over a time that is up
		return step, true
	default:
	}
	var up <-chan time.Time
	if patience >= 0 {
		up = time.After(patience)
	}
	select {
	case step = <-a.chunks:
		return step, true
	case <-up:
	case <-a.ctx.Done():
	}
	return step, false
}

// Cancel stops the answer, and frees what it holds. Any goroutine may call it.
func (a *Answer) Cancel() { a.cancel() }
