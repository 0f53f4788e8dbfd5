package tiling

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/plan"
)

// traffic tiles a graph as one region, and adds up the bytes of its steps. It
// also holds each group's Usage to them.
func traffic(t *testing.T, g *ir.Graph, vtcm int64) (bytes int64) {
	groups, err := run(g, &plan.Plan{Regions: []plan.Region{{Device: plan.HTP, End: len(g.Nodes)}}}, vtcm)
	require.NoError(t, err)
	tiler := tile.NewTiler(g, vtcm)
	require.NoError(t, tiler.Expand(groups, func(s tile.Step) { bytes += int64(s.Bytes) }))
	var measured int64
	for _, group := range groups {
		chain, err := tiler.Chain(group.Start, group.End)
		require.NoError(t, err)
		u, err := chain.Usage(group.Tile, group.Mode)
		require.NoError(t, err)
		measured += u.DRAMBytes
	}
	require.Equal(t, bytes, measured)
	return bytes
}

const bottleneck = `
%x = input f32[1,64,56,56]
%w1 = const f32[16,64,1,1]
%w2 = const f32[16,16,3,3]
%w3 = const f32[64,16,1,1]
%a = conv %x, %w1
%b = conv %a, %w2 {pads=[1,1,1,1]}
%c = conv %b, %w3
%s = add %c, %x
%y = relu %s
output %y`

func TestAChainMovesLittleMoreThanItsEndsAndWeights(t *testing.T) {
	const least = 2 * (2*64*56*56 + 2*16*64 + 16*16*9)
	g := irtest.Parse(t, bottleneck)
	assert.EqualValues(t, least, traffic(t, g, 8<<20))
	assert.Less(t, traffic(t, g, 512<<10), int64(least*3/2), "only the halos are read again")
}

func TestScoresThatDoNotFitStayOnChip(t *testing.T) {
	g := irtest.Parse(t, `
		%q = input f32[1,2,512,64]
		%k = input f32[1,2,64,2048]
		%v = input f32[1,2,2048,64]
		%s = matmul %q, %k
		%h = reshape %s, i64[4](1,8,128,2048)
		%p = softmax %h {axis=-1}
		%r = reshape %p, i64[4](1,2,512,2048)
		%y = matmul %r, %v
		output %y`)
	assert.EqualValues(t, 2*2*(2*512*64+2*2048*64), traffic(t, g, 3<<20), "the scores take 4 MiB")
}

// Groups come from an artifact, so any numbers must give steps or an error.
func FuzzGroups(f *testing.F) {
	f.Add(0, 5, 1, 64, 8, 56, "streamed")
	f.Add(1, 2, 1, 1<<40, 0, -1, "held")
	f.Add(-1, 9, 1, 1, 1, 1, "direct")
	f.Add(2, 5, 1, 7, 5, 9, "tight")
	g := irtest.Parse(f, bottleneck)
	f.Fuzz(func(t *testing.T, start, end, n, c, h, w int, mode string) {
		const vtcm = 512 << 10
		group := tile.Group{Start: start, End: end, Tile: []int{n, c, h, w}, Mode: tile.Mode(mode)}
		steps := 0
		err := tile.NewTiler(g, vtcm).Expand([]tile.Group{group}, func(s tile.Step) {
			steps++
			for _, part := range s.Out {
				require.Less(t, part.Offset, vtcm)
			}
		})
		assert.Equal(t, err == nil, steps > 0)
	})
}
