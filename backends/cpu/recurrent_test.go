package cpu

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

// rowsOf lists positions and sequences: for each triple, a sequence's rows from one position up to another.
func rowsOf(spans ...[3]int32) (positions, sequences []int32) {
	for _, span := range spans {
		for p := span[1]; p < span[2]; p++ {
			positions, sequences = append(positions, max(p, -1)), append(sequences, span[0])
		}
	}
	return positions, sequences
}

// recurrentOperands returns the shapes of the floats that an op takes.
func recurrentOperands(o ir.Op, rows int) [][]int {
	switch o := o.(type) {
	case op.ShortConv:
		return [][]int{{rows, o.Width}, {o.Taps, o.Width}, {o.Width}}
	case op.ConvWrite:
		return [][]int{{rows, o.Width}}
	case op.ScanWrite:
		return [][]int{{rows, o.KeyHeads * o.KeyDim}, {rows, o.Heads * o.ValueDim}, {rows, o.Heads}}
	case op.Scan:
		keys, gates := []int{rows, o.KeyHeads * o.KeyDim}, []int{o.Heads}
		if o.Delta {
			gates = []int{rows, o.Heads}
		}
		return [][]int{keys, keys, {rows, o.Heads * o.ValueDim}, {rows, o.Heads}, {o.Heads}, {o.Heads}, gates}
	}
	return nil
}

func TestRecurrentKernels(t *testing.T) {
	steps := [][][3]int32{
		{{0, 0, 37}, {1, 0, 3}, {0, -2, 0}},
		{{1, 3, 4}, {0, 37, 48}},
		{{0, 40, 41}, {1, 4, 25}}, // the first takes guesses back
		{{0, 41, 42}, {0, -1, 0}},
		{{1, 0, 2}},
	}
	for _, level := range isa.Available() {
		for _, ops := range [][]ir.Op{
			{op.ShortConv{Taps: 4, Width: 341}},
			{op.ShortConv{Taps: 1, Width: 3}},
			{op.Scan{Heads: 4, KeyHeads: 2, KeyDim: 7, ValueDim: 85, Delta: true, Tiled: true}},
			{op.Scan{Heads: 4, KeyHeads: 2, KeyDim: 16, ValueDim: 16, MinStep: 0.4, MaxStep: 0.5}},
			{op.ConvRead{Taps: 20, Width: 260}, op.ConvWrite{Taps: 20, Width: 260}},
			{op.ScanRead{Heads: 2, KeyDim: 5, ValueDim: 19}, op.ScanWrite{Heads: 2, KeyHeads: 1, KeyDim: 5, ValueDim: 19}},
		} {
			b, rng := newBackend(level, 3), rand.New(rand.NewPCG(1, 2))
			spec := kv.Spec{States: []int{ops[0].(op.Recurrent).Recurrence().Data}}
			var caches [2]*kv.Cache
			for i := range caches {
				caches[i] = &kv.Cache{Tables: make([][]*kv.Page, 2)}
				caches[i].State(0).Marks = []*kv.Checkpoint{spec.NewCheckpoint(), spec.NewCheckpoint()}
				caches[i].State(0).Marks[0].Position, caches[i].State(0).Marks[1].Position = 32, 38
			}
			b.Cache = caches[1]
			for _, spans := range steps {
				for _, o := range ops {
					if op.Has(o, op.StepInput) {
						requireRecurrent(t, b, caches[0], o, rng, spans[:1])
					} else {
						requireRecurrent(t, b, caches[0], o, rng, spans)
					}
				}
			}
			for i, mark := range caches[0].State(0).Marks {
				requireAgreement(t, ir.FromSlice(mark.Layers[0]), ir.FromSlice(b.Cache.State(0).Marks[i].Layers[0]), "a checkpoint")
			}
			b.Close()
		}
	}
}

func requireRecurrent(t *testing.T, b *Backend, plain *kv.Cache, o ir.Op, rng *rand.Rand, spans [][3]int32) {
	positions, sequences := rowsOf(spans...)
	g, what := &graphMaker{t: t}, fmt.Sprintf("%v %+v at %v", b.level, o, spans)
	var in []*ir.Tensor
	for _, shape := range recurrentOperands(o, len(positions)) {
		x := make([]float32, ir.Count(shape))
		for i := range x {
			x[i] = 0.1 - rng.Float32() // mostly negative, as rates are
		}
		in = append(in, ir.FromSlice(x, shape...))
	}
	in = append(in, ir.FromSlice(positions), ir.FromSlice(sequences))
	for _, x := range in {
		g.input(x.DType, x.Shape...)
	}
	n := g.node(o, g.Inputs...)
	want, err := ir.Evaluate(t.Context(), n, in, plain)
	require.NoError(t, err, what)
	kernel, err := b.Kernel(n)
	require.NoError(t, err)
	var got []*ir.Tensor
	for _, x := range want {
		got = append(got, &ir.Tensor{DType: x.DType, Shape: x.Shape, Data: bytes.Repeat([]byte{0xfb}, len(x.Data))})
	}
	require.NoError(t, kernel(got, in), what)
	for i := range want {
		requireAgreement(t, want[i], got[i], what)
	}
}
