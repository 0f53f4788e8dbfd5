package paged

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/pool"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

func randomFloats(rng *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}

// filledCache has two layers, and sequences of the given lengths with room for 100 positions more.
// Pages take the formats in turn, and start out as NaNs.
func filledCache(o op.CachedAttention, formats []kv.Format, lengths ...int) *kv.Cache {
	rng := rand.New(rand.NewPCG(1, 2))
	c := &kv.Cache{Spec: kv.Spec{Layers: []kv.Geometry{{Heads: 1, Dim: 4}, {Heads: o.KVHeads, Dim: o.HeadDim}}}}
	for seq, length := range lengths {
		c.Tables = append(c.Tables, nil)
		for i := range arith.CeilDiv(length+100, kv.PageSize) {
			f := formats[i%len(formats)]
			c.Tables[seq] = append(c.Tables[seq], &kv.Page{Format: f, Data: bytes.Repeat([]byte{0xff}, c.Spec.PageBytes(f))})
		}
		for pos := range length {
			c.Store(1, seq, pos, randomFloats(rng, o.KVHeads*o.HeadDim), randomFloats(rng, o.KVHeads*o.HeadDim))
		}
	}
	return c
}

type run struct{ sequence, first, count int }

func stepOf(o op.CachedAttention, c *kv.Cache, runs ...run) Step {
	rng, s := rand.New(rand.NewPCG(3, 4)), Step{CachedAttention: o, Cache: c}
	for _, r := range runs {
		for i := range r.count {
			s.Positions, s.Sequences = append(s.Positions, int32(r.first+i)), append(s.Sequences, int32(r.sequence))
		}
	}
	rows := len(s.Positions)
	s.Q, s.Out = randomFloats(rng, rows*o.Heads*o.HeadDim), randomFloats(rng, rows*o.Heads*o.HeadDim)
	s.K, s.V = randomFloats(rng, rows*o.KVHeads*o.HeadDim), randomFloats(rng, rows*o.KVHeads*o.HeadDim)
	return s
}

func (s Step) rows(from, to int) Step {
	q, k := s.Heads*s.HeadDim, s.KVHeads*s.HeadDim
	s.Out, s.Q, s.K, s.V = s.Out[from*q:to*q], s.Q[from*q:to*q], s.K[from*k:to*k], s.V[from*k:to*k]
	s.Positions, s.Sequences = s.Positions[from:to], s.Sequences[from:to]
	return s
}

var (
	geometries = []op.CachedAttention{
		{Layer: 1, Heads: 3, KVHeads: 1, HeadDim: 64, Scale: 0.3},
		{Layer: 1, Heads: 2, KVHeads: 2, HeadDim: 2, Scale: 1, Window: 3},
		{Layer: 1, Heads: 14, KVHeads: 2, HeadDim: 22, Scale: 0.5, Softcap: 2, Window: 45},
		{Layer: 1, Heads: 5, KVHeads: 1, HeadDim: 80, Scale: 0.1, Window: 20},
		{Layer: 1, Heads: 4, KVHeads: 1, HeadDim: 256, Scale: 0.1, Window: 34},
	}
	mixtures = [][]kv.Format{{kv.F16}, {kv.I8}, {kv.I4}, {kv.F32}, {kv.Codes}, {kv.I8, kv.I4, kv.I4, kv.F16, kv.F32}}
)

func TestStepsMatchThePlainEvaluationInAnyBatch(t *testing.T) {
	workers := pool.New(2)
	defer workers.Close()
	for _, o := range geometries {
		for _, formats := range mixtures {
			t.Run(fmt.Sprint(o.HeadDim, string(formats)), func(t *testing.T) {
				// One run crosses a block, one starts a sequence, one is padding, one is a decode step.
				lengths, runs := []int{blockPositions - 5, 0, 40}, []run{{0, blockPositions - 5, 12}, {1, 0, 35}, {0, -1, 1}, {2, 40, 1}}
				plain := stepOf(o, filledCache(o, formats, lengths...), runs...)
				operands := []*ir.Tensor{
					ir.FromSlice(plain.Q), ir.FromSlice(plain.K), ir.FromSlice(plain.V), ir.FromSlice(plain.Positions), ir.FromSlice(plain.Sequences),
				}
				require.NoError(t, o.EvalWithCache(plain.Cache, []*ir.Tensor{ir.FromSlice(plain.Out)}, operands))
				for _, level := range isa.Available() {
					a, s := New(level, workers), stepOf(o, filledCache(o, formats, lengths...), runs...)
					require.NoError(t, a.Run(s))
					require.InDeltaSlice(t, plain.Out, s.Out, 2e-5, level)
					require.True(t, slices.EqualFunc(slices.Concat(plain.Cache.Tables...), slices.Concat(s.Cache.Tables...),
						func(a, b *kv.Page) bool { return bytes.Equal(a.Data, b.Data) }), "the pages differ at %v", level)

					together := slices.Clone(s.Out)
					for _, size := range []int{1, 2} {
						clear(s.Out)
						for row := 0; row < len(s.Positions); row += size {
							require.NoError(t, a.Run(s.rows(row, min(row+size, len(s.Positions)))))
						}
						require.Equal(t, together, s.Out, "%d rows at a time at %v", size, level)
					}
				}
			})
		}
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	o, levels := geometries[0], isa.Available()
	a, s := New(levels[len(levels)-1], pool.New(1)), stepOf(o, filledCache(o, mixtures[4], 30), run{0, 30, 90})
	require.Zero(t, testing.AllocsPerRun(1, func() {
		_, _ = a.Run(s), a.Run(s.rows(2, 3))
	}))
}

func BenchmarkAttention(b *testing.B) {
	workers := pool.New(0)
	defer workers.Close()
	o := op.CachedAttention{Layer: 1, Heads: 9, KVHeads: 3, HeadDim: 64, Scale: 0.125}
	for _, level := range isa.Available() {
		for _, formats := range mixtures[:3] {
			for _, r := range []run{{0, 0, 512}, {0, 4096, 64}, {0, 64, 1}, {0, 4096, 1}} {
				b.Run(fmt.Sprintf("%v/%v/%d+%d", level, formats[0], r.first, r.count), func(b *testing.B) {
					a, s := New(level, workers), stepOf(o, filledCache(o, formats, r.first+r.count), r)
					for b.Loop() {
						_ = a.Run(s)
					}
					flops := 4 * o.Heads * o.HeadDim * r.count * (r.first + r.count/2)
					b.ReportMetric(float64(b.N*flops)/b.Elapsed().Seconds()/1e9, "GFLOPS")
				})
			}
		}
	}
}
