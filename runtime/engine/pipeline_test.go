package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

const (
	layers    = 3
	chunkRows = 8
)

// alternating is a decoder whose Linears are on the HTP, its sums on a third device, and all else on the CPU.
func alternating(t *testing.T) *model.Entry {
	source := "%h0 = input f32[8,32]\n%positions = input i32[8]\n%sequences = input i32[8]\n"
	for i := range layers {
		source += strings.NewReplacer("#", fmt.Sprint(i), "$", fmt.Sprint(i+1)).Replace(`
			%w# = const f32[96,32]
			%n# = rms_norm %h# {axis=-1 eps=1e-5}
			%qkv# = linear %n#, %w#
			%q#, %k#, %v# = split %qkv# {axis=-1 sizes=[32,32,32]}
			%a# = cached_attention %q#, %k#, %v#, %positions, %sequences {layer=# heads=1 kv_heads=1 head_dim=32 scale=0.05}
			%h$ = add %h#, %a#`)
	}
	g, p := irtest.Parse(t, fmt.Sprintf("%s\noutput %%h%d", source, layers)), &plan.Plan{}
	for i, n := range g.Nodes {
		device := plan.CPU
		switch n.Op {
		case op.Linear{}:
			device = plan.HTP
		case op.Add:
			device = "third"
		}
		if last := len(p.Regions) - 1; last >= 0 && p.Regions[last].Device == device {
			p.Regions[last].End++
		} else {
			p.Regions = append(p.Regions, plan.Region{Device: device, Start: i, End: i + 1})
		}
	}
	return &model.Entry{Graph: g, Plan: p}
}

func prompt(g *ir.Graph, count int) (chunks [][]*ir.Tensor, cache *kv.Cache) {
	cache = &kv.Cache{Spec: kv.Spec{Layers: []kv.Geometry{{Heads: 1, Dim: 32}, {Heads: 1, Dim: 32}, {Heads: 1, Dim: 32}}}, Tables: make([][]*kv.Page, 1)}
	for chunk := range count {
		positions := make([]int32, chunkRows)
		for row := range positions {
			positions[row] = int32(chunk*chunkRows + row)
		}
		chunks = append(chunks, []*ir.Tensor{irtest.Inputs(g, uint64(chunk))[0], ir.FromSlice(positions), ir.NewTensor(ir.I32, chunkRows)})
		cache.Tables[0] = append(cache.Tables[0], cache.Spec.NewPage(kv.F16))
	}
	return chunks, cache
}

func TestOverlappedChunksGiveThePlainOrdersResults(t *testing.T) {
	entry := alternating(t)
	plain := load(t, entry, Options{Profile: func(*ir.Node, []*ir.Tensor, []*ir.Tensor, time.Duration) {}})
	require.IsType(t, &runner{}, plain)
	overlapped := load(t, entry, Options{}).(model.Pipeline)
	for _, count := range []int{3, 1, 20} {
		var want, got []*ir.Tensor
		chunks, cache := prompt(entry.Graph, count)
		for _, inputs := range chunks {
			outputs, err := plain.Run(t.Context(), inputs, cache)
			require.NoError(t, err)
			want = append(want, outputs[0].Clone())
		}
		_, cache = prompt(entry.Graph, count)
		require.NoError(t, overlapped.RunChunks(t.Context(), chunks, cache, func(chunk int, outputs []*ir.Tensor) {
			assert.Len(t, got, chunk)
			got = append(got, outputs[0].Clone())
		}))
		irtest.RequireClose(t, want, got, 0)
	}
}

// waitingOffloader's first call ends only when the CPU has begun a later chunk, and then fails.
type waitingOffloader struct {
	plainOffloader
	begun <-chan struct{}
}

var errOverlapped = errors.New("both devices were at work")

func (o *waitingOffloader) Prepare(*model.Entry, int, *ir.Graph) (func(context.Context, []*ir.Tensor, []*ir.Tensor) error, error) {
	return func(context.Context, []*ir.Tensor, []*ir.Tensor) error {
		select {
		case <-o.begun:
			return errOverlapped
		case <-time.After(time.Minute):
			return errors.New("the CPU waited for the HTP")
		}
	}, nil
}

func TestTheCPUWorksWhileTheHTPDoes(t *testing.T) {
	entry, begun, calls := alternating(t), make(chan struct{}), 0
	p := load(t, entry, Options{Offloader: &waitingOffloader{begun: begun}}).(*pipeline)
	first := p.links[0].run
	p.links[0].run = func(ctx context.Context, out, in []*ir.Tensor) error {
		if calls++; calls == 3 {
			close(begun)
		}
		return first(ctx, out, in)
	}
	chunks, cache := prompt(entry.Graph, 4)
	assert.ErrorIs(t, p.RunChunks(t.Context(), chunks, cache, func(int, []*ir.Tensor) {}), errOverlapped)
}

func TestChunksFromAnOverflowOnAreRecomputed(t *testing.T) {
	entry := alternating(t)
	var breaches int
	overlapped := load(t, entry, Options{OnBreach: func(*envelope.Breach) { breaches++ }}).(model.Pipeline)
	exact := load(t, &model.Entry{Graph: entry.Graph}, Options{})
	chunks, cache := prompt(entry.Graph, 12)
	ir.View[float32](chunks[7][0])[5] = float32(math.NaN())
	var got []*ir.Tensor
	require.NoError(t, overlapped.RunChunks(t.Context(), chunks, cache, func(chunk int, outputs []*ir.Tensor) {
		assert.Len(t, got, chunk)
		got = append(got, outputs[0].Clone())
	}))
	assert.Equal(t, 1, breaches)
	require.Len(t, got, 12)
	_, cache = prompt(entry.Graph, 12)
	for i, inputs := range chunks[:7] {
		want, err := exact.Run(t.Context(), inputs, cache)
		require.NoError(t, err)
		irtest.RequireClose(t, want, got[i:i+1], 0.05)
	}
	assert.True(t, math.IsNaN(got[7].Floats()[0]), "the source's result")
}
