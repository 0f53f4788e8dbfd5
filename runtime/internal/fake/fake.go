// Package fake is a language model for tests of paging and scheduling. Its logits are any function
// of a sequence's tokens, which it reads back from the KV cache, so a wrong page changes them.
package fake

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
)

// Engine runs the entries that Entry makes, and refuses inputs that break their contract.
type Engine struct {
	// Logits fills a zeroed row for the tokens so far.
	Logits func(entry string, tokens []int32, logits []float32)
	// Overlaps makes the runners model.Pipelines, and Overlapped counts their calls as such.
	Overlaps   bool
	Overlapped atomic.Int64
}

// Model returns a language model with those entries and no tokenizer.
func Model(context int, entries ...*model.Entry) *model.Model {
	language := &model.Language{Cache: kv.Spec{Layers: []kv.Geometry{{Heads: 1, Dim: 2}}}, Context: context, Chunk: 1}
	return &model.Model{Name: "fake", Entries: entries, Language: language}
}

// Entry returns a step's signature, without nodes, in the role for which the compiler has that name.
func Entry(name string, rows, wanted ir.Dim, width int) *model.Entry {
	input := func(name string, d ir.Dim) *ir.Value {
		return &ir.Value{Name: name, Type: ir.Type{DType: ir.I32, Shape: ir.Shape{d}}}
	}
	logits := &ir.Value{Type: ir.Type{DType: ir.F32, Shape: ir.Shape{wanted, ir.Fixed(width)}}}
	roles := map[string]model.Role{"decode": {Decode: true}, "verify": {Decode: true}, "first": {Positions: model.FirstPositions}, "short": {Positions: 64}}
	return &model.Entry{Name: name, Role: roles[name], Graph: &ir.Graph{
		Inputs: []*ir.Value{
			input(model.InputTokens, rows), input(model.InputPositions, rows),
			input(model.InputSequences, rows), input(model.InputLogitRows, wanted),
		},
		Outputs: []ir.Output{{Name: "logits", Value: logits}},
	}}
}

// Name implements model.Engine.
func (*Engine) Name() string { return "fake" }

// Close implements model.Engine.
func (*Engine) Close() error { return nil }

// Load implements model.Engine.
func (e *Engine) Load(entry *model.Entry) (model.Runner, error) {
	if e.Overlaps {
		return pipeline{runner{e, entry}}, nil
	}
	return runner{e, entry}, nil
}

type runner struct {
	engine *Engine
	entry  *model.Entry
}

func (r runner) Run(_ context.Context, inputs []*ir.Tensor, state model.State) ([]*ir.Tensor, error) {
	g, cache := r.entry.Graph, state.(*kv.Cache)
	if err := g.CheckInputs(inputs); err != nil {
		return nil, err
	}
	positions, sequences := ir.View[int32](inputs[1]), ir.View[int32](inputs[2])
	if g.Inputs[0].Dim(0).Known() && slices.Min(sequences) != slices.Max(sequences) {
		return nil, errors.New("a fixed entry got rows of two sequences")
	}
	slot := func(row int, position int32) []byte {
		return cache.Tables[sequences[row]][position/kv.PageSize].Data[position%kv.PageSize*4:]
	}
	for row, token := range ir.View[int32](inputs[0]) {
		if positions[row] >= 0 {
			binary.LittleEndian.PutUint32(slot(row, positions[row]), uint32(token))
		}
	}
	width := g.Outputs[0].Value.Dim(1).Size
	logits := ir.NewTensor(ir.F32, inputs[3].Len(), width)
	for i, row := range ir.View[int32](inputs[3]) {
		if positions[row] < 0 {
			return nil, fmt.Errorf("the logits of row %d, which is padding, were asked for", row)
		}
		tokens := make([]int32, positions[row]+1)
		for position := range tokens {
			tokens[position] = int32(binary.LittleEndian.Uint32(slot(int(row), int32(position))))
		}
		r.engine.Logits(r.entry.Name, tokens, ir.View[float32](logits)[i*width:][:width])
	}
	return []*ir.Tensor{logits}, nil
}

type pipeline struct{ runner }

func (p pipeline) RunChunks(ctx context.Context, chunks [][]*ir.Tensor, state model.State, each func(int, []*ir.Tensor)) error {
	p.engine.Overlapped.Add(1)
	for i, inputs := range chunks {
		outputs, err := p.Run(ctx, inputs, state)
		if err != nil {
			return err
		}
		each(i, outputs)
	}
	return nil
}

// Hash mixes all of tokens into a number.
func Hash(tokens []int32) (hash uint32) {
	for _, token := range tokens {
		hash = (hash ^ hash>>15 + uint32(token) + 1) * 2654435761
	}
	return hash >> 8 // exact as a float32
}
