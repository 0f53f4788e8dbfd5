package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
)

const (
	// unboundedRows is the size of a call to an entry that states no bound.
	unboundedRows = 256
	maxRows       = 1 << 20
	padding       = -1
)

// entry holds the input tensors that every call of a runner reuses.
type entry struct {
	runner                                  model.Runner
	rows, wanted, width                     int
	fixedRows, fixedWanted                  bool
	inputs                                  []*ir.Tensor
	tokens, positions, sequences, logitRows vector
}

// vector is an input whose length changes between calls.
type vector struct {
	tensor *ir.Tensor
	values []int32
}

func (v vector) resize(n int) { v.tensor.Shape[0], v.tensor.Data = n, v.tensor.Data[:4*n] }

func newEntry(described *model.Entry, engine model.Engine) (*entry, error) {
	g := described.Graph
	if !isStep(g) {
		return nil, fmt.Errorf("entry %q does not take rows of tokens and give logits", described.Name)
	}
	runner, err := engine.Load(described)
	if err != nil {
		return nil, err
	}
	rows, wanted := g.Inputs[0].Dim(0), g.Inputs[3].Dim(0)
	e := &entry{
		runner: runner, width: g.Outputs[0].Value.Dim(1).Size,
		rows: capacity(rows), fixedRows: rows.Known(),
		wanted: capacity(wanted), fixedWanted: wanted.Known(),
	}
	e.tokens, e.positions, e.sequences = e.addInput(e.rows), e.addInput(e.rows), e.addInput(e.rows)
	e.logitRows = e.addInput(e.wanted)
	return e, nil
}

func isStep(g *ir.Graph) bool {
	names := []string{model.InputTokens, model.InputPositions, model.InputSequences, model.InputLogitRows}
	matches := func(v *ir.Value, name string) bool {
		return v.Name == name && v.DType == ir.I32 && v.Rank() == 1 && capacity(v.Dim(0)) >= 1 && capacity(v.Dim(0)) <= maxRows
	}
	return slices.EqualFunc(g.Inputs, names, matches) && len(g.Outputs) > 0 &&
		g.Outputs[0].Value.Rank() == 2 && g.Outputs[0].Value.Dim(1).Size > 0
}

func (e *entry) addInput(size int) vector {
	t := ir.NewTensor(ir.I32, size)
	e.inputs = append(e.inputs, t)
	return vector{t, ir.View[int32](t)}
}

func capacity(d ir.Dim) int {
	switch {
	case d.Known():
		return d.Size
	case d.Max > 0:
		return d.Max
	default:
		return unboundedRows
	}
}

// run returns the logits of the wanted rows, one after another.
func (e *entry) run(ctx context.Context, rows []Row, cache *kv.Cache) ([]float32, error) {
	e.setRows(rows)
	wanted := e.setWanted(rows)
	outputs, err := e.runner.Run(ctx, e.inputs, cache)
	if err != nil {
		return nil, err
	}
	logits, err := outputs[0].Plain()
	if err != nil {
		return nil, err
	}
	if logits.DType != ir.F32 || logits.Len() != wanted*e.width {
		return nil, fmt.Errorf("the model gave logits of type %v, not float32 [%d,%d]", logits.Type(), wanted, e.width)
	}
	return ir.View[float32](logits), nil
}

func (e *entry) setRows(rows []Row) {
	n := len(rows)
	if e.fixedRows {
		n = e.rows
	}
	for i := range n {
		row := Row{Token: rows[0].Token, Position: padding, Sequence: rows[0].Sequence}
		if i < len(rows) {
			row = rows[i]
		}
		e.tokens.values[i], e.positions.values[i], e.sequences.values[i] = row.Token, row.Position, row.Sequence
	}
	e.tokens.resize(n)
	e.positions.resize(n)
	e.sequences.resize(n)
}

// setWanted asks for at least one row, so that no engine meets an empty tensor.
func (e *entry) setWanted(rows []Row) int {
	indices := e.logitRows.values[:0]
	for i, row := range rows {
		if row.Wanted {
			indices = append(indices, int32(i))
		}
	}
	for len(indices) == 0 || (e.fixedWanted && len(indices) < e.wanted) {
		indices = append(indices, 0)
	}
	e.logitRows.resize(len(indices))
	return len(indices)
}
