package cut

import (
	"math"
	"slices"
)

// adjacency lists the tensors that each node reads and writes.
type adjacency struct{ reads, writes [][]int }

func (p *Problem) adjacency() adjacency {
	reads, writes := make([]int, len(p.Nodes)), make([]int, len(p.Nodes))
	for _, t := range p.Tensors {
		if t.Producer != Host {
			writes[t.Producer]++
		}
		for _, c := range t.Consumers {
			reads[c]++
		}
	}
	adj := adjacency{reads: emptyLists(reads), writes: emptyLists(writes)}
	for k, t := range p.Tensors {
		if t.Producer != Host {
			adj.writes[t.Producer] = append(adj.writes[t.Producer], k)
		}
		for _, c := range t.Consumers {
			adj.reads[c] = append(adj.reads[c], k)
		}
	}
	return adj
}

// emptyLists makes lists of the given capacities in one allocation.
func emptyLists(capacities []int) [][]int {
	total := 0
	for _, c := range capacities {
		total += c
	}
	lists, room := make([][]int, len(capacities)), make([]int, total)
	for i, c := range capacities {
		lists[i], room = room[:0:c], room[c:]
	}
	return lists
}

// group cuts labelled nodes into few regions that can run one after another, then splits those that
// exceed their device's cap. With two devices, no order offloads in fewer.
func (p *Problem) group(labels []int) (fitted []Region) {
	adj := p.adjacency()
	regions := p.alternate(adj, labels, CPU)
	for first := 1; first < len(p.Devices); first++ {
		if other := p.alternate(adj, labels, first); len(other) < len(regions) && countOffloaded(other) <= countOffloaded(regions) {
			regions = other
		}
	}
	for _, r := range regions {
		fitted = append(fitted, p.split(adj, r)...)
	}
	return fitted
}

func countOffloaded(regions []Region) (n int) {
	for _, r := range regions {
		if r.Device != CPU {
			n++
		}
	}
	return n
}

// alternate lets the devices take turns, and gives each node the earliest turn
// of its device that follows its producers. No edge leads to an earlier turn,
// so the regions form no cycle.
func (p *Problem) alternate(adj adjacency, labels []int, first int) []Region {
	turn := make([]int, len(p.Nodes))
	turns := 0
	for i := range p.Nodes {
		for _, k := range adj.reads[i] {
			if from := p.Tensors[k].Producer; from != Host {
				turn[i] = max(turn[i], turn[from])
			}
		}
		for (first+turn[i])%len(p.Devices) != labels[i] {
			turn[i]++
		}
		turns = max(turns, turn[i]+1)
	}
	p.delay(adj, turn)
	regions := make([]Region, turns)
	for i, t := range turn {
		regions[t].Device = labels[i]
		regions[t].Nodes = append(regions[t].Nodes, i)
	}
	return slices.DeleteFunc(regions, func(r Region) bool { return len(r.Nodes) == 0 })
}

// delay moves a node to the turn of its first consumer when its inputs are no
// dearer to carry there than its outputs. Without this, all that depends only
// on the graph's inputs, such as each layer's mask, would run in the first
// region and cross a seam.
func (p *Problem) delay(adj adjacency, turn []int) {
	for i := len(p.Nodes) - 1; i >= 0; i-- {
		needed, gain := math.MaxInt, 0.0
		for _, k := range adj.writes[i] {
			for _, c := range p.Tensors[k].Consumers {
				needed = min(needed, turn[c])
			}
			if !p.Tensors[k].Output {
				gain += slices.Max(p.Tensors[k].Cross)
			}
		}
		for _, k := range adj.reads[i] {
			gain -= slices.Max(p.Tensors[k].Cross)
		}
		if needed < math.MaxInt && (needed-turn[i])%len(p.Devices) == 0 && gain >= 0 {
			turn[i] = needed
		}
	}
}

// split divides a region into pieces that fit its device's cap, at the
// places where calls and live tensors cost least.
func (p *Problem) split(adj adjacency, r Region) []Region {
	nodes, earliest := r.Nodes, p.earliestStarts(r)
	if earliest[len(nodes)-1] == 0 {
		return []Region{r}
	}
	live := p.liveCosts(adj, r)
	// cost[e] is the least for nodes[:e], whose last piece begins at start[e].
	cost, start := make([]float64, len(nodes)+1), make([]int, len(nodes)+1)
	var starts []int // candidates, in rising order of position and of cost
	for last := range nodes {
		for len(starts) > 0 && cost[starts[len(starts)-1]] > cost[last] {
			starts = starts[:len(starts)-1]
		}
		starts = append(starts, last)
		for starts[0] < earliest[last] {
			starts = starts[1:]
		}
		start[last+1] = starts[0]
		cost[last+1] = cost[starts[0]] + p.Devices[r.Device].Call + 2*live[last+1]
	}
	var pieces []Region
	for end := len(nodes); end > 0; end = start[end] {
		pieces = append(pieces, Region{r.Device, nodes[start[end]:end:end]})
	}
	slices.Reverse(pieces)
	return pieces
}

// earliestStarts gives, for each position, the first position from which the
// nodes up to it fit the cap. A shared weight counts once.
func (p *Problem) earliestStarts(r Region) []int {
	nodes, limit := r.Nodes, p.Devices[r.Device].Cap
	earliest := make([]int, len(nodes))
	users := map[int]int{}
	var bytes int64
	first := 0
	for last, i := range nodes {
		for _, w := range p.Nodes[i][r.Device].Weights {
			if users[w]++; users[w] == 1 {
				bytes += p.Weights[w]
			}
		}
		for ; limit > 0 && bytes > limit && first < last; first++ {
			for _, w := range p.Nodes[nodes[first]][r.Device].Weights {
				if users[w]--; users[w] == 0 {
					bytes -= p.Weights[w]
				}
			}
		}
		earliest[last] = first
	}
	return earliest
}

// liveCosts gives, for each position, the Cross of the tensors that are made
// before it and read at or after it. The nodes are in rising order.
func (p *Problem) liveCosts(adj adjacency, r Region) []float64 {
	nodes, live := r.Nodes, make([]float64, len(r.Nodes)+1)
	for at, i := range nodes {
		for _, k := range adj.writes[i] {
			last := at
			for _, c := range p.Tensors[k].Consumers {
				if pos, ok := slices.BinarySearch(nodes, c); ok {
					last = max(last, pos)
				}
			}
			live[at+1] += p.Tensors[k].Cross[r.Device]
			live[last+1] -= p.Tensors[k].Cross[r.Device]
		}
	}
	for at := range nodes {
		live[at+1] += live[at]
	}
	return live
}
