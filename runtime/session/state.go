package session

import (
	"sync"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// fedBack is the model.State of the tensors that functions feed back.
type fedBack struct {
	mutex     *sync.Mutex
	sequences map[int]*history
}

// A history is one sequence's state. Each tensor has a spare to be written to, since a result
// may lie in the one that the run read.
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

func (h *history) write(name string, result *ir.Tensor) {
	h.tensors[name], h.spares[name] = model.Fill(h.spares[name], result), h.tensors[name]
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
		fork.write(name, t)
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
