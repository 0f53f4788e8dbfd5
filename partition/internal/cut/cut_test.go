package cut

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// drawProblem uses whole times, so that sums compare exactly.
func drawProblem(t *rapid.T, maxNodes int) *Problem {
	time := func(limit int) float64 { return float64(rapid.IntRange(0, limit).Draw(t, "time")) }
	p := &Problem{Call: time(30), Weights: []int64{1, 2, 3, 4, 4}}
	p.Cap = rapid.SampledFrom([]int64{0, 4, 7}).Draw(t, "cap")
	p.Tensors = []Tensor{{Producer: Host, Cross: time(10)}}
	for i := range rapid.IntRange(1, maxNodes).Draw(t, "nodes") {
		p.Nodes = append(p.Nodes, Node{
			CPU: time(60), HTP: time(20),
			Eligible: rapid.IntRange(0, 4).Draw(t, "eligible") < 4,
			Weights:  rapid.SliceOfN(rapid.IntRange(0, 4), 0, 1).Draw(t, "weights"),
		})
		for _, k := range rapid.SliceOfN(rapid.IntRange(0, len(p.Tensors)-1), 0, 3).Draw(t, "inputs") {
			back := &p.Tensors[len(p.Tensors)-1-k]
			back.Consumers = append(back.Consumers, i)
		}
		for range rapid.IntRange(1, 2).Draw(t, "outputs") {
			p.Tensors = append(p.Tensors, Tensor{Producer: i, Cross: time(15), Output: rapid.IntRange(0, 5).Draw(t, "output") == 5})
		}
	}
	return p
}

// labelCost is the objective of the minimum cut, written out plainly.
func labelCost(p *Problem, onHTP []bool) (total float64) {
	for i, n := range p.Nodes {
		switch {
		case !onHTP[i]:
			total += n.CPU
		case n.Eligible:
			total += n.HTP
		default:
			return math.Inf(1)
		}
	}
	for _, t := range p.Tensors {
		from := t.Producer != Host && onHTP[t.Producer]
		crosses := from && t.Output
		for _, c := range t.Consumers {
			crosses = crosses || onHTP[c] != from
		}
		if crosses {
			total += t.Cross
		}
	}
	return total
}

func TestMinimumCutEqualsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 11)
		least := math.Inf(1)
		onHTP := make([]bool, len(p.Nodes))
		for mask := range 1 << len(p.Nodes) {
			for i := range onHTP {
				onHTP[i] = mask>>i&1 == 1
			}
			least = min(least, labelCost(p, onHTP))
		}
		require.Equal(t, least, labelCost(p, p.minCut(0)))
	})
}

func requireValid(t require.TestingT, p *Problem, regions []Region) {
	position := map[int]int{}
	for r, region := range regions {
		require.NotEmpty(t, region.Nodes)
		require.False(t, r > 0 && !region.HTP && !regions[r-1].HTP, "two CPU regions in a row")
		held, bytes := map[int]bool{}, int64(0)
		for _, i := range region.Nodes {
			require.NotContains(t, position, i)
			position[i] = len(position)
			require.True(t, p.Nodes[i].Eligible || !region.HTP)
			for _, w := range p.Nodes[i].Weights {
				if !held[w] {
					held[w], bytes = true, bytes+p.Weights[w]
				}
			}
		}
		require.True(t, !region.HTP || p.Cap == 0 || bytes <= p.Cap, "region %d holds %d bytes", r, bytes)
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
		p := drawProblem(t, 40)
		best, all := p.Best(), p.Max()
		requireValid(t, p, best)
		requireValid(t, p, all)
		require.LessOrEqual(t, p.Cost(best), p.Cost(all))
		require.LessOrEqual(t, p.Cost(best), labelCost(p, make([]bool, len(p.Nodes))))
	})
}

// A path that enters the HTP k times needs k regions, so the most entries on
// any path is a lower bound.
func TestMaxHasTheFewestRegions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 30)
		p.Cap = 0
		entries, most := make([]int, len(p.Nodes)), 0
		for i, n := range p.Nodes {
			if n.Eligible {
				entries[i] = 1
			}
		}
		for _, tensor := range p.Tensors[1:] {
			most = max(most, entries[tensor.Producer])
			for _, c := range tensor.Consumers {
				count := entries[tensor.Producer]
				if p.Nodes[c].Eligible && !p.Nodes[tensor.Producer].Eligible {
					count++
				}
				entries[c] = max(entries[c], count)
			}
		}
		require.Equal(t, most, countHTP(p.Max()))
	})
}

// chain joins the nodes in a row, by tensors that each cost cross.
func chain(call, cross float64, nodes ...Node) *Problem {
	p := &Problem{Nodes: nodes, Call: call}
	for i := range nodes {
		p.Tensors = append(p.Tensors, Tensor{Producer: i - 1, Consumers: []int{i}, Cross: cross})
	}
	p.Tensors = append(p.Tensors, Tensor{Producer: len(nodes) - 1, Output: true, Cross: cross})
	return p
}

func TestCallsDecideSmallIslandsAndGaps(t *testing.T) {
	heavy, light, slower := Node{CPU: 1000, HTP: 10, Eligible: true}, Node{CPU: 20, HTP: 1, Eligible: true}, Node{CPU: 1, HTP: 30, Eligible: true}
	p := chain(100, 2, heavy, slower, heavy, Node{CPU: 5}, light)
	best := p.Best()
	assert.Equal(t, []Region{{true, []int{0, 1, 2}}, {false, []int{3, 4}}}, best)
	assert.Equal(t, 100+2+10+30+10+2+5+20.0, p.Cost(best))
}

func TestSplitCutsAtTheNarrowestTensor(t *testing.T) {
	var nodes []Node
	for w := range 4 {
		nodes = append(nodes, Node{CPU: 1000, Eligible: true, Weights: []int{w}})
	}
	p := chain(10, 50, nodes...)
	p.Weights, p.Cap = []int64{1, 1, 1, 1}, 3
	p.Tensors[1].Cross = 1
	assert.Equal(t, []Region{{true, []int{0}}, {true, []int{1, 2, 3}}}, p.Max())

	for i := range p.Nodes {
		p.Nodes[i].Weights = []int{0}
	}
	assert.Len(t, p.Max(), 1, "a shared weight counts once")
}

func TestWorkOnInputsWaitsForItsConsumer(t *testing.T) {
	htp := Node{Eligible: true}
	p := &Problem{Nodes: []Node{htp, htp, {}, htp}, Tensors: []Tensor{
		{Producer: Host, Consumers: []int{0}, Cross: 1},
		{Producer: 0, Consumers: []int{3}, Cross: 8},
		{Producer: 1, Consumers: []int{2}, Cross: 8},
		{Producer: 2, Consumers: []int{3}, Cross: 8},
	}}
	assert.Equal(t, []Region{{true, []int{1}}, {false, []int{2}}, {true, []int{0, 3}}}, p.Max())
}

// BenchmarkBest divides residual chains with one mask that every block reads.
// The gain of a node is tiny beside a crossing, the hard case for the flow.
func BenchmarkBest(b *testing.B) {
	for _, blockedEvery := range []int{50, 5000} {
		for _, size := range []int{10_000, 100_000} {
			rng := rand.New(rand.NewPCG(1, 2))
			nodes := make([]Node, size)
			for i := range nodes {
				nodes[i] = Node{CPU: rng.Float64(), HTP: rng.Float64() * 0.98, Eligible: rng.IntN(blockedEvery) > 0}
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
