package cut

import "slices"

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

// group cuts labelled nodes into the fewest HTP regions that can run one after
// another, then splits those that exceed the cap.
func (p *Problem) group(onHTP []bool) []Region {
	adj := p.adjacency()
	regions := p.alternate(adj, onHTP, false)
	if other := p.alternate(adj, onHTP, true); len(other) < len(regions) && countHTP(other) <= countHTP(regions) {
		regions = other
	}
	var fitted []Region
	for _, r := range regions {
		if r.HTP && p.Cap > 0 {
			fitted = append(fitted, p.split(adj, r.Nodes)...)
		} else {
			fitted = append(fitted, r)
		}
	}
	return fitted
}

func countHTP(regions []Region) (n int) {
	for _, r := range regions {
		if r.HTP {
			n++
		}
	}
	return n
}

// alternate lets the devices take turns, and gives each node the earliest turn
// of its device that follows its producers. No edge leads to an earlier turn,
// so the regions form no cycle.
func (p *Problem) alternate(adj adjacency, onHTP []bool, htpFirst bool) []Region {
	turn := make([]int, len(p.Nodes))
	turns := 0
	for i := range p.Nodes {
		for _, k := range adj.reads[i] {
			if from := p.Tensors[k].Producer; from != Host {
				turn[i] = max(turn[i], turn[from])
			}
		}
		if (turn[i]%2 == 0) != (onHTP[i] == htpFirst) {
			turn[i]++
		}
		turns = max(turns, turn[i]+1)
	}
	p.delay(adj, turn)
	regions := make([]Region, turns)
	for i, t := range turn {
		regions[t].HTP = onHTP[i]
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
		needed, gain := len(p.Nodes)+1, 0.0
		for _, k := range adj.writes[i] {
			for _, c := range p.Tensors[k].Consumers {
				needed = min(needed, turn[c])
			}
			if !p.Tensors[k].Output {
				gain += p.Tensors[k].Cross
			}
		}
		for _, k := range adj.reads[i] {
			gain -= p.Tensors[k].Cross
		}
		if needed <= len(p.Nodes) && (needed-turn[i])%2 == 0 && gain >= 0 {
			turn[i] = needed
		}
	}
}

// split divides a run of HTP nodes into pieces that fit the cap, at the
// places where calls and live tensors cost least.
func (p *Problem) split(adj adjacency, nodes []int) []Region {
	earliest := p.earliestStarts(nodes)
	if earliest[len(nodes)-1] == 0 {
		return []Region{{HTP: true, Nodes: nodes}}
	}
	live := p.liveCosts(adj, nodes)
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
		cost[last+1] = cost[starts[0]] + p.Call + 2*live[last+1]
	}
	var pieces []Region
	for end := len(nodes); end > 0; end = start[end] {
		pieces = append(pieces, Region{HTP: true, Nodes: nodes[start[end]:end:end]})
	}
	slices.Reverse(pieces)
	return pieces
}

// earliestStarts gives, for each position, the first position from which the
// nodes up to it fit the cap. A shared weight counts once.
func (p *Problem) earliestStarts(nodes []int) []int {
	earliest := make([]int, len(nodes))
	users := map[int]int{}
	var bytes int64
	first := 0
	for last, i := range nodes {
		for _, w := range p.Nodes[i].Weights {
			if users[w]++; users[w] == 1 {
				bytes += p.Weights[w]
			}
		}
		for ; bytes > p.Cap && first < last; first++ {
			for _, w := range p.Nodes[nodes[first]].Weights {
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
func (p *Problem) liveCosts(adj adjacency, nodes []int) []float64 {
	live := make([]float64, len(nodes)+1)
	for at, i := range nodes {
		for _, k := range adj.writes[i] {
			last := at
			for _, c := range p.Tensors[k].Consumers {
				if pos, ok := slices.BinarySearch(nodes, c); ok {
					last = max(last, pos)
				}
			}
			live[at+1] += p.Tensors[k].Cross
			live[last+1] -= p.Tensors[k].Cross
		}
	}
	for at := range nodes {
		live[at+1] += live[at]
	}
	return live
}
