package cpu

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

// hostSteps runs the host's part of steps on the kernels and on the ops' plain evaluation, each with a
// cache of its own.
type hostSteps struct {
	*testing.T
	backend      *Backend
	plain, tuned kv.Cache
	rng          *rand.Rand
	blocks       *ledger
}

const pastHeads, pastDim, pastRows = 2, 8, 3

func newHostSteps(t *testing.T, format kv.Format, sequences int) *hostSteps {
	b, err := New(2)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	h := &hostSteps{T: t, backend: b, rng: rand.New(rand.NewPCG(1, 2)), blocks: &ledger{}}
	for _, cache := range []*kv.Cache{&h.plain, &h.tuned} {
		cache.Spec.Layers = slices.Repeat([]kv.Geometry{{Heads: pastHeads, Dim: pastDim}}, 2)
		for sequence := range sequences {
			cache.Reserve(sequence, 128, func(int) kv.Format { return format })
		}
	}
	b.Cache = &h.tuned
	b.Share(h.blocks)
	return h
}

// A ledger is an allocator that counts its blocks.
type ledger struct{ atomic.Int64 }

func (l *ledger) Allocate(size int) []byte {
	l.Add(1)
	return ir.AlignedBytes(size)
}

func (l *ledger) Free([]byte) { l.Add(-1) }

// graph reads two layers, the second through a window, makes their masks, and writes them.
func (h *hostSteps) graph(slots int, stored ir.Type) *ir.Graph {
	g := &graphMaker{t: h.T}
	positions, sequences, fresh := g.input(ir.I32, pastRows), g.input(ir.I32, pastRows), g.input(ir.F32, pastRows, pastHeads*pastDim)
	store := func(values ...*ir.Value) {
		for _, v := range values {
			if stored.Quant != nil && v.DType == ir.F32 {
				v.DType, v.Quant = stored.DType, stored.Quant
			}
		}
	}
	for layer, ring := range []op.CacheMask{{Slots: slots, Truths: stored.DType == ir.U8}, {Slots: 21, Window: 19}} {
		read := op.CacheRead{Layer: layer, Heads: pastHeads, Dim: pastDim, Slots: ring.Slots, Window: ring.Window, Half: stored.DType == ir.F16}
		store(slices.Concat(g.node(read, positions, sequences).Out, g.node(ring, positions).Out)...)
	}
	for layer := range 2 {
		g.node(op.CacheWrite{Layer: layer, Heads: pastHeads, Dim: pastDim}, fresh, fresh, positions, sequences)
	}
	store(fresh)
	return &g.Graph
}

// step computes some rows of a sequence, and returns the keys that the first layer read.
func (h *hostSteps) step(g *ir.Graph, sequence, start, rows int, compare bool) (keys []byte) {
	positions, numbers := []int32{-1, -1, -1}, make([]float32, pastRows*pastHeads*pastDim)
	for row := range rows {
		positions[row] = int32(start + row)
	}
	for i := range numbers {
		numbers[i] = float32(h.rng.NormFloat64())
	}
	fresh, err := ir.FromSlice(numbers, pastRows, pastHeads*pastDim), error(nil)
	if stored := g.Inputs[2]; stored.Quant != nil {
		fresh, err = ir.Quantize(fresh, stored.DType, stored.Quant)
		require.NoError(h, err)
	}
	inputs := []*ir.Tensor{ir.FromSlice(positions), ir.FromSlice(slices.Repeat([]int32{int32(sequence)}, pastRows)), fresh}
	lenders := h.backend.PastKernels(g)
	for i, n := range g.Nodes {
		var in, got []*ir.Tensor
		for _, v := range n.In {
			in = append(in, inputs[slices.Index(g.Inputs, v)])
		}
		want, err := ir.Evaluate(h.Context(), n, in, &h.plain)
		require.NoError(h, err)
		for _, t := range want {
			got = append(got, &ir.Tensor{DType: t.DType, Shape: t.Shape, Data: bytes.Repeat([]byte{7}, len(t.Data))})
		}
		kernel := lenders[n]
		if kernel == nil {
			kernel, err = h.backend.Kernel(n)
			require.NoError(h, err)
		}
		require.NoError(h, kernel(got, in))
		for j := 0; compare && j < len(want); j++ {
			require.Equal(h, want[j].Data, got[j].Data, "result %d of node %d at %d of sequence %d", j, i, start, sequence)
		}
		if i == 0 {
			keys = got[0].Data
		}
	}
	return keys
}

var codes8 = ir.Type{DType: ir.U8, Quant: ir.PerTensor(0.03, 120)}

func TestTheResidentPastIsWhatThePlainOpsGive(t *testing.T) {
	for _, stored := range []ir.Type{codes8, {DType: ir.U16, Quant: ir.PerTensor(1e-4, 30000)}, {DType: ir.F16}, {DType: ir.F32}} {
		for _, format := range []kv.Format{kv.F16, kv.I8, kv.I4, kv.Codes} {
			h, lengths := newHostSteps(t, format, 3), make([]int, 3)
			h.tuned.ResidentRoom = 200
			short, long := h.graph(40, stored), h.graph(100, stored)
			for range 150 {
				sequence, rows, g := h.rng.IntN(3), 1+h.rng.IntN(pastRows), short
				switch h.rng.IntN(20) {
				case 0:
					lengths[sequence] = max(lengths[sequence]-5, 0)
				case 1:
					h.plain.Fork(0, sequence)
					h.tuned.Fork(0, sequence)
					lengths[sequence] = lengths[0]
				}
				if lengths[sequence] %= 101; lengths[sequence] > 40 {
					g = long
				}
				h.step(g, sequence, lengths[sequence], rows, true)
				lengths[sequence] += rows
				require.LessOrEqual(t, h.blocks.Load(), int64(4))
			}
		}
	}
}

func TestAStepWritesOnlyTheNewRowsOfItsOwnSequence(t *testing.T) {
	const mark = 1
	h := newHostSteps(t, kv.F16, 2)
	g := h.graph(64, codes8)
	for start := range 40 {
		for sequence := range 2 {
			keys := h.step(g, sequence, start, 1, false)
			if start > 1 { // by now each has a block
				assert.LessOrEqual(t, len(keys)-bytes.Count(keys, []byte{mark}), pastHeads*pastDim, "at %d", start)
			}
			copy(keys, bytes.Repeat([]byte{mark}, len(keys)))
		}
	}
	assert.EqualValues(t, 2, h.blocks.Load())
}

func TestSequencesBeyondTheRoomShareOneBlock(t *testing.T) {
	h := newHostSteps(t, kv.F16, 6)
	h.tuned.ResidentRoom = 3 * 64
	g := h.graph(64, codes8)
	for start := range 4 {
		for sequence := range 6 {
			h.step(g, sequence, start, 1, true)
		}
	}
	assert.EqualValues(t, 3, h.blocks.Load())
}
