package sim

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/backends/htp/tiling"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/runtime/engine"
)

// offloaded makes g one HTP region, with its tile program.
func offloaded(t require.TestingT, g *ir.Graph, vtcmBytes int64) (*model.Model, []tile.Group) {
	p := plan.OnCPU(len(g.Nodes), "")
	p.Regions[0].Device = plan.HTP
	m := &model.Model{Entries: []*model.Entry{{Name: "main", Graph: g, Plan: p}}, Target: &target.Target{VTCMBytes: vtcmBytes}}
	programs, err := tiling.Model(m)
	require.NoError(t, err)
	require.NoError(t, programs.Attach(m))
	return m, programs["main"]
}

func runOn(offloader device.Executor, m *model.Model) ([]*ir.Tensor, error) {
	e, err := engine.New(engine.Options{Threads: 1, Offloader: offloader})
	if err != nil {
		return nil, err
	}
	defer func() { _ = e.Close() }()
	runner, err := e.Load(m.Entries[0])
	if err != nil {
		return nil, err
	}
	return runner.Run(context.Background(), irtest.Inputs(m.Entries[0].Graph, 1), nil)
}

func drawVTCM(t *rapid.T) int64 {
	return int64(math.Exp2(float64(rapid.IntRange(18, 34).Draw(t, "vtcm")) / 2))
}

// The two orders let the DMA run as early and as late as the program allows.
func TestTilesGiveTheNativeResultInAnyOrder(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m, _ := offloaded(rt, drawGraph(rt), drawVTCM(rt))
		want, err := runOn(nil, m)
		require.NoError(rt, err)
		for _, turns := range [][tile.Units]tile.Unit{{tile.DMA, tile.HVX, tile.HMX}, {tile.HMX, tile.HVX, tile.DMA}} {
			sim, err := New(m)
			require.NoError(rt, err)
			sim.turns = turns
			got, err := runOn(sim, m)
			require.NoError(rt, err)
			for i := range want {
				require.InDeltaSlice(rt, want[i].Floats(), got[i].Floats(), 0.004*peak(want[i]))
			}
		}
	})
}

func peak(t *ir.Tensor) (largest float64) {
	for _, x := range t.Floats() {
		largest = max(largest, math.Abs(x))
	}
	return max(largest, 0.05)
}

// touch is the last steps that wrote and read one byte.
type touch struct {
	written, read tile.Clock
	owner         *ir.Value
}

// TestNoProgramOverflowsOrRaces follows every byte of the VTCM, with vector
// clocks that know only the order of each unit and each step's After.
func TestNoProgramOverflowsOrRaces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, size := drawGraph(t), drawVTCM(t)
		_, groups := offloaded(t, g, size)
		bytes := make([]touch, size)
		history := [tile.Units][]tile.Clock{{{}}, {{}}, {{}}}
		require.NoError(t, tile.NewTiler(g, size).Expand(groups, func(s tile.Step) {
			now := history[s.Unit][len(history[s.Unit])-1]
			for unit, count := range s.After {
				for u, known := range history[unit][count] {
					now[u] = max(now[u], known)
				}
			}
			now[s.Unit]++
			history[s.Unit] = append(history[s.Unit], now)
			for i, p := range append(s.In[:len(s.In):len(s.In)], s.Out...) {
				if p.Value == nil || p.Offset == tile.InDRAM {
					continue
				}
				end := p.Offset + target.Bytes(&p.Value.Type, p.Held.Shape())
				require.LessOrEqual(t, end, len(bytes))
				for at := p.Offset; at < end; at++ {
					switch b, reads := &bytes[at], i < len(s.In); {
					case reads && (b.owner != p.Value || !now.Reached(b.written)):
						t.Fatalf("%s reads byte %d before it has arrived", s.Node.Label(), at)
					case reads:
						b.read[s.Unit] = now[s.Unit]
					case !now.Reached(b.read) || !now.Reached(b.written):
						t.Fatalf("%s overwrites byte %d while it is in use", s.Node.Label(), at)
					default:
						b.owner, b.written[s.Unit] = p.Value, now[s.Unit]
					}
				}
			}
		}))
	})
}

const twoConvolutions = `
%x = input f32[1,8,32,32]
%w = const f32[8,8,3,3]
%a = conv %x, %w
%y = conv %a, %w
output %y`

func TestAProgramThatDoesNotWaitGivesAWrongResult(t *testing.T) {
	m, groups := offloaded(t, irtest.Parse(t, twoConvolutions), 16<<10)
	g := m.Entries[0].Graph
	want, err := runOn(nil, m)
	require.NoError(t, err)
	errorWith := func(damage func(*tile.Step)) (float64, error) {
		var steps queues
		require.NoError(t, tile.NewTiler(g, 16<<10).Expand(groups, func(s tile.Step) {
			damage(&s)
			steps[s.Unit] = append(steps[s.Unit], s)
		}))
		sim, err := New(m)
		require.NoError(t, err)
		y := newTensor(g.Outputs[0].Value)
		err = sim.run(t.Context(), &steps, dram{g.Inputs[0]: irtest.Inputs(g, 1)[0], g.Outputs[0].Value: y})
		numbers := y.Floats()
		for i, x := range want[0].Floats() {
			numbers[i] -= x
		}
		return peak(ir.FromSlice(numbers)) / peak(want[0]), err
	}
	sound, err := errorWith(func(*tile.Step) {})
	require.NoError(t, err)
	hasty, err := errorWith(func(s *tile.Step) { s.After[tile.HMX] = 0 })
	assert.True(t, err != nil || hasty > 2*sound, "%v against %v", hasty, sound)
	_, err = errorWith(func(s *tile.Step) {
		if len(s.Out) > 0 {
			s.Out[0].Offset += 16 << 10
		}
	})
	require.ErrorContains(t, err, "of a VTCM of 16384")
}

func TestAProgramForALargerVTCMIsRefused(t *testing.T) {
	m, _ := offloaded(t, irtest.Parse(t, twoConvolutions), 1<<20)
	m.Target.VTCMBytes = 16 << 10
	sim, err := New(m)
	require.NoError(t, err)
	_, err = runOn(sim, m)
	require.ErrorContains(t, err, "bytes of VTCM, and there are 16384")
}

func TestHalvesRoundAsTheNativeEngineDoes(t *testing.T) {
	numbers := []float32{float32(math.Inf(1)), -3.4e38, 1e-10}
	for h := range uint16(largestHalf) {
		x, above := fromHalf(h), fromHalf(h+1)
		numbers = append(numbers, x, -(x+above)/2, x+(above-x)/4)
	}
	in := ir.FromSlice(numbers)
	want := ir.NewTensor(ir.F32, in.Len())
	require.NoError(t, cpu.RoundHalf{}.Eval([]*ir.Tensor{want}, []*ir.Tensor{in}))
	assert.Equal(t, want.Data, fromHalves(toHalves(in), ir.F32).Data)
}
