// Package cut divides a directed acyclic graph between the CPU and the HTP.
// It knows nothing of ops: a node is a pair of times, and a tensor is the time
// that it takes to hand over.
package cut

// Host is the producer of a tensor that the caller of the graph supplies.
const Host = -1

// Problem is a graph to divide. Times may be in any one unit.
type Problem struct {
	// Nodes are in topological order.
	Nodes   []Node
	Tensors []Tensor
	// Weights holds the size in bytes of each constant.
	Weights []int64
	// Call is the time that it takes to start an HTP region and wait for it.
	Call float64
	// Cap limits the bytes of distinct weights in one HTP region; 0 is no
	// limit. A node that exceeds it alone must not be Eligible.
	Cap int64
}

// Node is a unit of work.
type Node struct {
	CPU, HTP float64
	// Eligible says that the node may run on the HTP.
	Eligible bool
	// Weights indexes Problem.Weights.
	Weights []int
}

// Tensor ties a producer to its consumers. One that costs nothing is a plain
// ordering constraint.
type Tensor struct {
	// Producer is a node, or Host.
	Producer  int
	Consumers []int
	// Output says that the host reads the tensor at the end.
	Output bool
	// Cross is paid by each HTP region that the tensor enters or leaves.
	Cross float64
}

// Region is a run of nodes on one device, in a valid order.
type Region struct {
	HTP   bool
	Nodes []int
}

// Max offloads every eligible node. Regions come in the order of execution.
func (p *Problem) Max() []Region {
	onHTP := make([]bool, len(p.Nodes))
	for i, n := range p.Nodes {
		onHTP[i] = n.Eligible
	}
	return p.group(onHTP)
}

// leastGain is the share of the time that a cut must save to be preferred to
// offloading more: no estimate is good enough to justify a seam for less.
const leastGain = 0.01

// Best seeks the regions of least Cost. The result never costs more than Max
// or than running everything on the CPU.
//
// A minimum cut is exact for compute and hand-offs, but it cannot count
// regions. So there are two cuts: one that ignores calls, and one that charges
// half a call for each crossing, which is exact on a chain.
func (p *Problem) Best() []Region {
	best := p.prune(p.Max())
	least := p.Cost(best)
	for _, surcharge := range []float64{0, p.Call / 2} {
		regions := p.prune(p.group(p.minCut(surcharge)))
		if cost := p.Cost(regions); cost < least*(1-leastGain) {
			best, least = regions, cost
		}
	}
	return best
}

// Cost is the time of running the regions one after another.
func (p *Problem) Cost(regions []Region) float64 {
	total := 0.0
	for _, n := range p.Nodes {
		total += n.CPU
	}
	for _, saved := range p.savings(regions) {
		total -= saved
	}
	return total
}

// savings gives the time that each region saves over the CPU, after its call
// and hand-offs. No region's saving depends on another's device.
func (p *Problem) savings(regions []Region) []float64 {
	saved := make([]float64, len(regions))
	home := make([]int, len(p.Nodes))
	for r, region := range regions {
		for _, i := range region.Nodes {
			home[i] = r
			if region.HTP {
				saved[r] += p.Nodes[i].CPU - p.Nodes[i].HTP
			}
		}
		if region.HTP {
			saved[r] -= p.Call
		}
	}
	lastPaid := make([]int, len(regions))
	for k, t := range p.Tensors {
		pay := func(r int) {
			if r != Host && regions[r].HTP && lastPaid[r] != k+1 {
				lastPaid[r] = k + 1
				saved[r] -= t.Cross
			}
		}
		from := Host
		if t.Producer != Host {
			from = home[t.Producer]
		}
		if t.Output {
			pay(from)
		}
		for _, c := range t.Consumers {
			if home[c] != from {
				pay(from)
				pay(home[c])
			}
		}
	}
	return saved
}

// prune returns to the CPU each region that does not repay its hand-off.
func (p *Problem) prune(regions []Region) []Region {
	var kept []Region
	onHTP := make([]bool, len(p.Nodes))
	changed := false
	for r, saved := range p.savings(regions) {
		region := regions[r]
		if region.HTP && saved <= 0 {
			region.HTP, changed = false, true
		}
		for _, i := range region.Nodes {
			onHTP[i] = region.HTP
		}
		if last := len(kept) - 1; last >= 0 && !region.HTP && !kept[last].HTP {
			kept[last].Nodes = append(kept[last].Nodes, region.Nodes...)
			continue
		}
		kept = append(kept, region)
	}
	if changed {
		// A region that left may have been all that kept two others apart.
		if again := p.group(onHTP); p.Cost(again) <= p.Cost(kept) {
			return again
		}
	}
	return kept
}
