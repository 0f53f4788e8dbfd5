package cut

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// drawProblem uses whole times, so that sums compare exactly.
func drawProblem(t *rapid.T, maxNodes, maxDevices int) *Problem {
	time := func(limit int) float64 { return float64(rapid.IntRange(0, limit).Draw(t, "time")) }
	p := &Problem{Devices: []Device{{}}, Weights: []int64{1, 2, 3, 4, 4}}
	for range rapid.IntRange(1, maxDevices-1).Draw(t, "devices") {
		p.Devices = append(p.Devices, Device{time(30), rapid.SampledFrom([]int64{0, 4, 7}).Draw(t, "cap")})
	}
	tensor := func(producer int, output bool) {
		cross := []float64{0}
		for range p.Devices[1:] {
			cross = append(cross, time(15))
		}
		p.Tensors = append(p.Tensors, Tensor{Producer: producer, Cross: cross, Output: output})
	}
	tensor(Host, false)
	for i := range rapid.IntRange(1, maxNodes).Draw(t, "nodes") {
		p.Nodes = append(p.Nodes, Node{{Eligible: true, Time: time(60)}})
		for range p.Devices[1:] {
			weights := rapid.SliceOfN(rapid.IntRange(0, 4), 0, 1).Draw(t, "weights")
			p.Nodes[i] = append(p.Nodes[i], Choice{rapid.IntRange(0, 4).Draw(t, "eligible") < 4, time(20), weights})
		}
		for _, k := range rapid.SliceOfN(rapid.IntRange(0, len(p.Tensors)-1), 0, 3).Draw(t, "inputs") {
			back := &p.Tensors[len(p.Tensors)-1-k]
			back.Consumers = append(back.Consumers, i)
		}
		for range rapid.IntRange(1, 2).Draw(t, "outputs") {
			tensor(i, rapid.IntRange(0, 5).Draw(t, "output") == 5)
		}
	}
	return p
}

// labelCost is the objective of the minimum cut, written out plainly.
func labelCost(p *Problem, labels []int) (total float64) {
	for i, n := range p.Nodes {
		if total += n[labels[i]].Time; !n[labels[i]].Eligible {
			return math.Inf(1)
		}
	}
	for _, t := range p.Tensors {
		touched := make([]bool, len(p.Devices))
		touched[CPU] = t.Output || t.Producer == Host
		for _, node := range append([]int{t.Producer}, t.Consumers...) {
			if node != Host {
				touched[labels[node]] = true
			}
		}
		for d := range touched {
			if touched[d] && (slices.Contains(touched[:d], true) || slices.Contains(touched[d+1:], true)) {
				total += t.Cross[d]
			}
		}
	}
	return total
}

// With two devices every labelling is one move from all on the CPU, so the result is the best of all.
func TestNoMoveImprovesTheLabels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 10, 4)
		labels := p.label(0)
		cost, from := labelCost(p, labels), labels
		if len(p.Devices) == 2 {
			from = make([]int, len(labels))
		}
		least := math.Inf(1)
		for to := range p.Devices {
			for mask := range 1 << len(labels) {
				moved := slices.Clone(from)
				for i := range moved {
					if mask>>i&1 == 1 {
						moved[i] = to
					}
				}
				least = min(least, labelCost(p, moved))
			}
		}
		require.Equal(t, least, cost)
	})
}

func requireValid(t require.TestingT, p *Problem, regions []Region) {
	position := map[int]int{}
	for r, region := range regions {
		require.NotEmpty(t, region.Nodes)
		require.False(t, r > 0 && region.Device == CPU && regions[r-1].Device == CPU, "two CPU regions in a row")
		held, bytes := map[int]bool{}, int64(0)
		for _, i := range region.Nodes {
			require.NotContains(t, position, i)
			position[i] = len(position)
			require.True(t, p.Nodes[i][region.Device].Eligible)
			for _, w := range p.Nodes[i][region.Device].Weights {
				if !held[w] {
					held[w], bytes = true, bytes+p.Weights[w]
				}
			}
		}
		limit := p.Devices[region.Device].Cap
		require.True(t, limit == 0 || bytes <= limit, "region %d holds %d bytes", r, bytes)
	}
	require.Len(t, position, len(p.Nodes))
	for _, tensor := range p.Tensors {
		for _, c := range tensor.Consumers {
			require.True(t, tensor.Producer == Host || position[tensor.Producer] < position[c])
		}
	}
}

func TestBestIsValidAndNoDearerThanMaxOrTheCPU(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 40, 4)
		best, all := p.Best(), p.Max()
		requireValid(t, p, best)
		requireValid(t, p, all)
		require.LessOrEqual(t, p.Cost(best), p.Cost(all))
		require.LessOrEqual(t, p.Cost(best), labelCost(p, make([]int, len(p.Nodes))))
	})
}

// A path that enters the device k times needs k regions, so the most entries on
// any path is a lower bound.
func TestMaxHasTheFewestRegions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 30, 2)
		p.Devices[1].Cap = 0
		entries, most := make([]int, len(p.Nodes)), 0
		for i, n := range p.Nodes {
			if n[1].Eligible {
				entries[i] = 1
			}
		}
		for _, tensor := range p.Tensors[1:] {
			most = max(most, entries[tensor.Producer])
			for _, c := range tensor.Consumers {
				count := entries[tensor.Producer]
				if p.Nodes[c][1].Eligible && !p.Nodes[tensor.Producer][1].Eligible {
					count++
				}
				entries[c] = max(entries[c], count)
			}
		}
		require.Equal(t, most, countOffloaded(p.Max()))
	})
}

// timed is a node of two devices, of which the second cannot run it if its time is negative.
func timed(cpu, other float64, weights ...int) Node {
	return Node{{Eligible: true, Time: cpu}, {other >= 0, other, weights}}
}

// chain joins the nodes in a row, by tensors that each cost cross.
func chain(call, cross float64, nodes ...Node) *Problem {
	p := &Problem{Nodes: nodes, Devices: []Device{{}, {Call: call}}}
	for i := range nodes {
		p.Tensors = append(p.Tensors, Tensor{Producer: i - 1, Consumers: []int{i}, Cross: []float64{0, cross}})
	}
	p.Tensors = append(p.Tensors, Tensor{Producer: len(nodes) - 1, Output: true, Cross: []float64{0, cross}})
	return p
}

func TestCallsDecideSmallIslandsAndGaps(t *testing.T) {
	heavy, light, slower := timed(1000, 10), timed(20, 1), timed(1, 30)
	p := chain(100, 2, heavy, slower, heavy, timed(5, -1), light)
	best := p.Best()
	assert.Equal(t, []Region{{1, []int{0, 1, 2}}, {CPU, []int{3, 4}}}, best)
	assert.Equal(t, 100+2+10+30+10+2+5+20.0, p.Cost(best))
}

func TestSplitCutsAtTheNarrowestTensor(t *testing.T) {
	var nodes []Node
	for w := range 4 {
		nodes = append(nodes, timed(1000, 0, w))
	}
	p := chain(10, 50, nodes...)
	p.Weights, p.Devices[1].Cap = []int64{1, 1, 1, 1}, 3
	p.Tensors[1].Cross[1] = 1
	assert.Equal(t, []Region{{1, []int{0}}, {1, []int{1, 2, 3}}}, p.Max())

	for i := range p.Nodes {
		p.Nodes[i][1].Weights = []int{0}
	}
	assert.Len(t, p.Max(), 1, "a shared weight counts once")
}

func TestWorkOnInputsWaitsForItsConsumer(t *testing.T) {
	anywhere := timed(0, 0)
	p := &Problem{Devices: make([]Device, 2), Nodes: []Node{anywhere, anywhere, timed(0, -1), anywhere}, Tensors: []Tensor{
		{Producer: Host, Consumers: []int{0}, Cross: []float64{0, 1}},
		{Producer: 0, Consumers: []int{3}, Cross: []float64{0, 8}},
		{Producer: 1, Consumers: []int{2}, Cross: []float64{0, 8}},
		{Producer: 2, Consumers: []int{3}, Cross: []float64{0, 8}},
	}}
	assert.Equal(t, []Region{{1, []int{1}}, {CPU, []int{2}}, {1, []int{0, 3}}}, p.Max())
}

// BenchmarkBest divides residual chains with one mask that every block reads.
// The gain of a node is tiny beside a crossing, the hard case for the flow.
func BenchmarkBest(b *testing.B) {
	for _, blockedEvery := range []int{50, 5000} {
		for _, size := range []int{10_000, 100_000} {
			rng := rand.New(rand.NewPCG(1, 2))
			nodes := make([]Node, size)
			for i := range nodes {
				nodes[i] = timed(rng.Float64(), rng.Float64()*0.98)
				nodes[i][1].Eligible = rng.IntN(blockedEvery) > 0
			}
			p := chain(100, 5, nodes...)
			for i := 0; i+4 < size; i += 4 {
				p.Tensors[i].Consumers = append(p.Tensors[i].Consumers, i+3)
				p.Tensors[2].Consumers = append(p.Tensors[2].Consumers, i+2)
			}
			b.Run(fmt.Sprintf("blocked=1in%d/nodes=%d", blockedEvery, size), func(b *testing.B) {
				for b.Loop() {
					p.Best()
				}
			})
		}
	}
}
