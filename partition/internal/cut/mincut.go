package cut

import "math"

// minCut labels nodes so as to minimize compute plus one crossing, raised by
// surcharge, for each tensor that both devices touch. Ties go to the CPU.
func (p *Problem) minCut(surcharge float64) (onHTP []bool) {
	unit := p.resolution(surcharge)
	ticks := func(t float64) int64 { return int64(math.Round(t / unit)) }

	// The source is the CPU and the sink is the HTP. Vertex i is node i.
	net := &network{vertices: make([]vertex, 0, len(p.Nodes)+2*len(p.Tensors))}
	for _, n := range p.Nodes {
		if n.Eligible {
			net.addVertex(waiting, ticks(n.HTP-n.CPU))
		} else {
			net.addVertex(sourceSide, 0)
		}
	}
	var pins []int32
	for _, t := range p.Tensors {
		if t.Cross > 0 {
			var hosted bool
			pins, hosted = p.pins(t, pins[:0])
			net.addTensor(pins, hosted, ticks(t.Cross+surcharge))
		}
	}
	// The vertices of hosted tensors go first, then the nodes in their order.
	for i := range net.vertices {
		if v := (i + len(p.Nodes)) % len(net.vertices); net.vertices[v].state == waiting {
			net.settle(int32(v))
		}
	}
	onHTP = make([]bool, len(p.Nodes))
	for i := range onHTP {
		onHTP[i] = net.vertices[i].state == sinkSide
	}
	return onHTP
}

// resolution is the time of one unit of flow: as fine as can be while the sum
// of all capacities stays far below unbounded.
func (p *Problem) resolution(surcharge float64) float64 {
	total := 0.0
	for _, n := range p.Nodes {
		if n.Eligible {
			total += math.Abs(n.CPU - n.HTP)
		}
	}
	for _, t := range p.Tensors {
		total += t.Cross + surcharge
	}
	_, exponent := math.Frexp(total)
	return math.Ldexp(1, exponent-52)
}

// pins appends the eligible nodes that touch t, and says
// whether the CPU touches it too.
func (p *Problem) pins(t Tensor, pins []int32) (_ []int32, hosted bool) {
	hosted = t.Output
	add := func(node int) {
		if node == Host || !p.Nodes[node].Eligible {
			hosted = true
		} else {
			pins = append(pins, int32(node))
		}
	}
	add(t.Producer)
	for _, c := range t.Consumers {
		add(c)
	}
	return pins, hosted
}

// addTensor makes any cut that separates the pins pay cost exactly once. With
// several consumers that takes auxiliary vertices: all flow between the pins
// passes through one edge.
func (net *network) addTensor(pins []int32, hosted bool, cost int64) {
	switch {
	case len(pins) == 0 || len(pins) == 1 && !hosted:
	case len(pins) == 1:
		net.vertices[pins[0]].excess += cost
	case hosted:
		out := net.addVertex(waiting, cost)
		for _, pin := range pins {
			net.addEdge(out, pin, unbounded, 0)
		}
	case len(pins) == 2:
		net.addEdge(pins[0], pins[1], cost, cost)
	default:
		in, out := net.addVertex(balanced, 0), net.addVertex(balanced, 0)
		for _, pin := range pins {
			net.addEdge(pin, in, unbounded, 0)
			net.addEdge(out, pin, unbounded, 0)
		}
		net.addEdge(in, out, cost, 0)
	}
}
