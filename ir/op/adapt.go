package op

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/lora"
)

func init() {
	register(WorkArithmetic, 0, Adapt{})
	register(WorkMove, StepInput, AdapterRead{})
}

// Adapt (y, x, sequences) adds to each row of y[rows, N] what the adapter of its sequence, if it has one, makes
// of that row of x[rows, K] at a site. The adapters are part of the state: see kv.Cache.
type Adapt struct{ Site int }

// AdapterRead (sequences) gives the adapter of the first row's sequence as tensors, for a device that needs fixed
// shapes. For each site in order it gives F16 matrices [Cols, Ranks] and [Ranks, Rows], whose product is the
// transpose of what the adapter adds to the weight. What the adapter leaves of them holds zeros.
type AdapterRead struct{ Rows, Cols, Ranks []int }

// Name implements ir.Op.
func (Adapt) Name() string { return "adapt" }

// Name implements ir.Op.
func (AdapterRead) Name() string { return "adapter_read" }

// Infer implements ir.Op.
func (o Adapt) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 3, 3); err != nil {
		return nil, err
	}
	rows := in[2].Dim(0)
	return one(in[0].Type), errors.Join(rowLists(in[2]), cacheSizes(o.Site), sameDType(&ir.Value{Type: ir.TypeOf(ir.F32)}, in[0], in[1]),
		hasShape("the layer's result", in[0], rows, ir.Unknown), hasShape("its operand", in[1], rows, ir.Unknown))
}

// Infer implements ir.Op.
func (o AdapterRead) Infer(in []*ir.Value) (types []ir.Type, _ error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	if len(o.Rows) != len(o.Ranks) || len(o.Cols) != len(o.Ranks) {
		return nil, errors.New("the lists of sizes differ in length")
	}
	for site, rank := range o.Ranks {
		types = append(types, ir.TypeOf(ir.F16, o.Cols[site], rank), ir.TypeOf(ir.F16, rank, o.Rows[site]))
	}
	return types, errors.Join(rowLists(in[0]), cmp.Or(cacheSizes(o.Rows...), cacheSizes(o.Cols...), cacheSizes(o.Ranks...)))
}

// Eval implements ir.Op.
func (Adapt) Eval(_, _ []*ir.Tensor) error { return ir.ErrNoCache }

// Eval implements ir.Op.
func (AdapterRead) Eval(_, _ []*ir.Tensor) error { return ir.ErrNoCache }

// EvalWithCache implements ir.Stateful.
func (o Adapt) EvalWithCache(cache *kv.Cache, out, in []*ir.Tensor) error {
	y, x, width, depth := in[0].Floats(), in[1].Floats(), in[0].Shape[1], in[1].Shape[1]
	for row, sequence := range ir.View[int32](in[2]) {
		u, err := cache.Adapter(int(sequence)).At(o.Site, width, depth)
		if err != nil {
			return err
		} else if u == nil {
			continue
		}
		reduced, weights := make([]float64, u.Rank), make([]float32, max(depth, u.Rank))
		for k := range reduced {
			layout.UnpackRow(lora.Layout, u.Down, u.Rank, depth, k, weights)
			reduced[k] = dot(weights[:depth], x[row*depth:])
		}
		for _, b := range u.Blocks {
			for i := range b.Rows {
				layout.UnpackRow(lora.Layout, b.Up, b.Rows, b.Rank, i, weights)
				y[row*width+b.Row+i] += dot(weights[:b.Rank], reduced[b.First:])
			}
		}
	}
	out[0].SetFloats(y)
	return nil
}

// Adapter returns the adapter that the rows share, or nil.
func (AdapterRead) Adapter(cache *kv.Cache, sequences []int32) (first *lora.Adapter, _ error) {
	for row, sequence := range sequences {
		if a := cache.Adapter(int(sequence)); row == 0 {
			first = a
		} else if a != first {
			return nil, errors.New("an entry compiled for the HTP takes the rows of one adapter at a time")
		}
	}
	return first, nil
}

// Fill writes an adapter into results that hold zeros.
func (o AdapterRead) Fill(out []*ir.Tensor, a *lora.Adapter) error {
	for site, room := range o.Ranks {
		switch u, err := a.At(site, o.Rows[site], o.Cols[site]); {
		case err != nil:
			return err
		case u != nil && u.Rank > room:
			return fmt.Errorf("the adapter has rank %d at site %d, which has room for %d: load it for this model", u.Rank, site, room)
		case u != nil:
			u.Spread(out[2*site].Data, out[2*site+1].Data, room)
		}
	}
	return nil
}

// EvalWithCache implements ir.Stateful.
func (o AdapterRead) EvalWithCache(cache *kv.Cache, out, in []*ir.Tensor) error {
	a, err := o.Adapter(cache, ir.View[int32](in[0]))
	return cmp.Or(err, o.Fill(out, a))
}
