package session

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/schedule"
)

const (
	// unboundedRows is the size of a call to an entry that states no bound.
	unboundedRows = 256
	maxRows       = 1 << 20
	padding       = -1
)

// A step is a variant, with the input tensors that its calls reuse once it is loaded.
type step struct {
	variant                *variant
	decode                 bool
	limit                  int         // of the positions that it takes
	declined               atomic.Bool // by the engine
	runner                 model.Runner
	adapted                model.Runner // of the entry's Adapted graph, once that is needed
	call                   model.Call
	pipeline               model.Pipeline // the runner, if it can overlap calls
	rows, wanted, width    int
	fixedRows, fixedWanted bool
	inputs                 [][]*ir.Tensor // for each call that can be under way
	pending                [][]Row        // the rows of each call that has been set up
}

func newStep(v *variant) (*step, error) {
	g := v.Entry.Graph
	if !isStep(g) {
		return nil, fmt.Errorf("entry %q does not take rows of tokens and give logits", v.Entry.Name)
	}
	rows, wanted := g.Inputs[0].Dim(0), g.Inputs[3].Dim(0)
	return &step{
		variant: v, decode: v.Entry.Decode, limit: cmp.Or(v.Entry.Positions, math.MaxInt),
		width: g.Outputs[0].Value.Dim(1).Size,
		rows:  capacity(rows), fixedRows: rows.Known(),
		wanted: capacity(wanted), fixedWanted: wanted.Known(),
	}, nil
}

// isFirst reports whether e is the variant that the first positions need, in a prompt or not.
func (e *step) isFirst() bool { return e.limit == model.FirstPositions }

// load must be called in the session's turn.
func (e *step) load(engine model.Engine) error {
	if e.runner != nil {
		return nil
	}
	if err := e.variant.load(engine); err != nil {
		e.declined.Store(e.variant.declines(err))
		return err
	}
	e.runner = e.variant.runner
	calls := 1
	if e.pipeline, _ = e.runner.(model.Pipeline); e.pipeline != nil {
		calls = schedule.MaxInFlight
	}
	for range calls {
		e.inputs = append(e.inputs, []*ir.Tensor{
			ir.NewTensor(ir.I32, e.rows), ir.NewTensor(ir.I32, e.rows), ir.NewTensor(ir.I32, e.rows), ir.NewTensor(ir.I32, e.wanted),
		})
	}
	return nil
}

// loadAdapted must be called in the session's turn.
func (e *step) loadAdapted(engine model.Engine) (err error) {
	if own := e.variant.Entry; own.Adapted != nil && e.adapted == nil {
		if !isStep(own.Adapted) {
			return fmt.Errorf("entry %q is damaged; compile the model again", own.Name)
		}
		e.adapted, err = engine.Load(&model.Entry{Name: own.Name, Role: own.Role, Graph: own.Adapted, Lifetime: own.Lifetime})
	}
	return err
}

// runnerFor returns the runner for some rows. Those without an adapter pay nothing for the means to have one.
func (e *step) runnerFor(rows []Row, state model.State) model.Runner {
	cache, _ := state.(*kv.Cache)
	if e.adapted != nil && slices.ContainsFunc(rows, func(r Row) bool { return cache.Adapter(int(r.Sequence)) != nil }) {
		return e.adapted
	}
	return e.runner
}

func isStep(g *ir.Graph) bool {
	names := []string{model.InputTokens, model.InputPositions, model.InputSequences, model.InputLogitRows}
	matches := func(v *ir.Value, name string) bool {
		return v.Name == name && v.DType == ir.I32 && v.Rank() == 1 && capacity(v.Dim(0)) >= 1 && capacity(v.Dim(0)) <= maxRows
	}
	return slices.EqualFunc(g.Inputs, names, matches) && len(g.Outputs) > 0 &&
		g.Outputs[0].Value.Rank() == 2 && g.Outputs[0].Value.Dim(1).Size > 0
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

// resize gives a vector n elements, within the memory that it was made with.
func resize(t *ir.Tensor, n int) []int32 {
	t.Shape[0], t.Data = n, t.Data[:n*ir.I32.Size()]
	return ir.View[int32](t)
}

// add sets up one more call.
func (e *step) add(rows []Row) {
	inputs, n := e.inputs[len(e.pending)], len(rows)
	e.pending = append(e.pending, rows)
	if e.fixedRows {
		n = e.rows
	}
	tokens, positions, sequences := resize(inputs[0], n), resize(inputs[1], n), resize(inputs[2], n)
	wanted := resize(inputs[3], e.wanted)[:0]
	for i := range n {
		row := Row{Token: rows[0].Token, Position: padding, Sequence: rows[0].Sequence}
		if i < len(rows) {
			row = rows[i]
		}
		if tokens[i], positions[i], sequences[i] = row.Token, row.Position, row.Sequence; row.Wanted {
			wanted = append(wanted, int32(i))
		}
	}
	// Only the CPU's form of an entry is sure to take an empty tensor.
	for (e.fixedRows && len(wanted) == 0) || (e.fixedWanted && len(wanted) < e.wanted) {
		wanted = append(wanted, 0)
	}
	resize(inputs[3], len(wanted))
}

// run makes the pending calls, whose rows each numbers from first.
func (e *step) run(ctx context.Context, state model.State, first int, each func(row int, logits []float32)) error {
	defer func() { e.pending = e.pending[:0] }()
	if len(e.pending) > 1 {
		return e.runOverlapped(ctx, state, first, each)
	}
	e.call.Inputs, e.call.State, e.call.Borrow = e.inputs[0], state, true
	if err := e.call.Do(ctx, e.runnerFor(e.pending[0], state)); err != nil {
		return err
	}
	return e.deliver(0, e.call.Outputs[0], first, each)
}

func (e *step) runOverlapped(ctx context.Context, state model.State, first int, each func(row int, logits []float32)) error {
	var failed error
	err := e.pipeline.RunChunks(ctx, e.inputs[:len(e.pending)], state, func(call int, outputs []*ir.Tensor) {
		if failed == nil {
			failed = e.deliver(call, outputs[0], first, each)
		}
		first += len(e.pending[call])
	})
	return cmp.Or(err, failed)
}

func (e *step) deliver(call int, output *ir.Tensor, first int, each func(row int, logits []float32)) error {
	output, err := output.Plain()
	if err != nil {
		return err
	}
	if wanted := e.inputs[call][3].Len(); output.DType != ir.F32 || output.Len() != wanted*e.width {
		return fmt.Errorf("the model gave logits of type %v, not f32[%d,%d]", output.Type(), wanted, e.width)
	}
	logits := ir.View[float32](output)
	for i, row := range e.pending[call] {
		if row.Wanted {
			each(first+i, logits[:e.width])
			logits = logits[e.width:]
		}
	}
	return nil
}
