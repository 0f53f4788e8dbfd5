package session

import (
	"context"
	"sync"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// fedBack is the model.State of the tensors that functions feed back.
type fedBack struct {
	mutex     *sync.Mutex
	sequences map[int]*history
}

// A history is one sequence's state. Each tensor has a spare to be written to, while a
// run reads it.
type history struct {
	runs            int
	tensors, spares map[string]*ir.Tensor
}

func newHistory() *history {
	return &history{tensors: map[string]*ir.Tensor{}, spares: map[string]*ir.Tensor{}}
}

func (h *history) read(name string, t ir.Type) *ir.Tensor {
	if h.tensors[name] == nil {
		sizes, _ := t.Sizes()
		h.tensors[name] = ir.NewTensor(t.DType, sizes...)
	}
	return h.tensors[name]
}

// advance runs a variant on the caller's inputs and a sequence's state.
func (v *variant) advance(ctx context.Context, c *model.Call, h *history) error {
	inner, given, buffers := &v.call, c.Inputs, c.Buffers()
	if c.Borrow {
		buffers = v.lent
	}
	inner.Inputs, inner.Outputs, inner.NoRecompute = inner.Inputs[:0], inner.Outputs[:0], c.NoRecompute
	defer func() { clear(inner.Inputs); clear(inner.Outputs); clear(v.results) }()
	for i, state := range v.reads {
		if state != nil {
			inner.Inputs = append(inner.Inputs, h.read(state.Name, v.Entry.Graph.Inputs[i].Type))
		} else {
			inner.Inputs, given = append(inner.Inputs, given[0]), given[1:]
		}
	}
	for _, state := range v.writes {
		var buffer *ir.Tensor
		if state != nil {
			buffer = h.spares[state.Name]
		} else if len(buffers) > 0 {
			buffer, buffers = buffers[0], buffers[1:]
		}
		inner.Outputs = append(inner.Outputs, buffer)
	}
	err := inner.Do(ctx, v.runner)
	if c.Breach = inner.Breach; err != nil {
		return err
	}
	h.runs, v.results = h.runs+1, v.results[:0]
	for i, state := range v.writes {
		if state != nil {
			h.tensors[state.Name], h.spares[state.Name] = inner.Outputs[i], h.tensors[state.Name]
		} else {
			v.results = append(v.results, inner.Outputs[i])
		}
	}
	if c.Borrow {
		v.lent = append(v.lent[:0], v.results...)
		c.Deliver(v.lent)
	} else {
		c.Deliver(v.results)
	}
	return nil
}

func (s fedBack) of(sequence int) *history {
	if s.sequences[sequence] == nil {
		s.sequences[sequence] = newHistory()
	}
	return s.sequences[sequence]
}

func (s fedBack) Fork(from, to int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	source, fork := s.of(from), newHistory()
	for name, t := range source.tensors {
		fork.tensors[name] = t.Clone()
	}
	s.sequences[to], fork.runs = fork, source.runs
}

// Rewind can only return to the start. Fork makes a checkpoint elsewhere.
func (s fedBack) Rewind(sequence, runs int) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if runs == 0 {
		delete(s.sequences, sequence)
	}
	return s.of(sequence).runs == runs
}

func (s fedBack) Drop(sequence int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.sequences, sequence)
}
