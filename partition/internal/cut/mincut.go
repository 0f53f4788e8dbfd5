package cut

import "math"

// mostSweeps bounds how often each device gets a move. Few problems need more than two.
const mostSweeps = 6

// label gives each node a device. It seeks the least sum of the nodes' times and, for each tensor that
// several devices touch, of each one's crossing and callShare of its call.
//
// From all on the CPU, the devices take turns at expansion moves (Boykov, Veksler and Zabih, 2001)
// until none gains. With two devices the first move is exact.
func (p *Problem) label(callShare float64) []int {
	labels, count := make([]int, len(p.Nodes)), len(p.Devices)
	if count == 2 {
		p.expand(labels, 1, callShare)
		return labels
	}
	for move, settled := 1, 1; settled < count && move <= mostSweeps*count; move++ {
		if settled++; p.expand(labels, move%count, callShare) {
			settled = 1
		}
	}
	return labels
}

// expand moves to one device the set of nodes that gains most by it, which a minimum cut finds, and
// reports whether there is one. On a tie a node stays.
func (p *Problem) expand(labels []int, to int, callShare float64) (moved bool) {
	unit := p.resolution(callShare)
	ticks := func(t float64) int64 { return int64(math.Round(t / unit)) }
	free := func(node int) bool { return node != Host && labels[node] != to && p.Nodes[node][to].Eligible }

	// The source's side stays, and the sink's moves. Vertex i is node i.
	net := &network{vertices: make([]vertex, 0, len(p.Nodes)+2*len(p.Tensors))}
	for i, n := range p.Nodes {
		if free(i) {
			net.addVertex(waiting, ticks(n[to].Time-n[labels[i]].Time))
		} else {
			net.addVertex(sourceSide, 0)
		}
	}
	var ends []int
	for _, t := range p.Tensors {
		if ends = append(append(ends[:0], t.Producer), t.Consumers...); t.Output {
			ends = append(ends, Host)
		}
		for d, cross := range t.Cross {
			if cross > 0 {
				net.addCrossing(crossingOf(ends, labels, d, to, free), ticks(cross+callShare*p.Devices[d].Call))
			}
		}
	}
	// The vertices of tensors go first, then the nodes in their order.
	for i := range net.vertices {
		if v := (i + len(p.Nodes)) % len(net.vertices); net.vertices[v].state == waiting {
			net.settle(int32(v))
		}
	}
	for i := range labels {
		if net.vertices[i].state == sinkSide {
			labels[i], moved = to, true
		}
	}
	return moved
}

// resolution is the time of one unit of flow: as fine as can be while the sum
// of all capacities stays far below unbounded.
func (p *Problem) resolution(callShare float64) float64 {
	total := 0.0
	for _, n := range p.Nodes {
		for _, c := range n {
			if c.Eligible {
				total += math.Abs(n[CPU].Time - c.Time)
			}
		}
	}
	for _, t := range p.Tensors {
		for d, cross := range t.Cross {
			total += cross + callShare*p.Devices[d].Call
		}
	}
	_, exponent := math.Frexp(total)
	return math.Ldexp(1, exponent-52)
}

// crossing is a cost that is paid unless its pins all fall on one side of the cut. If it is tied to a
// side, they must all fall on that one.
type crossing struct {
	pins             []int32
	toSource, toSink bool
}

// crossingOf says when device d pays for a tensor, in a move to the device to: whenever some of the
// tensor's ends are then on d, and some are not.
func crossingOf(ends, labels []int, d, to int, free func(node int) bool) (c crossing) {
	on, off := &c.toSource, &c.toSink
	if d == to {
		on, off = off, on
	}
	for _, node := range ends {
		switch there := node != Host && labels[node] == d; {
		case free(node) && (there || d == to):
			c.pins = append(c.pins, int32(node))
		case there:
			*on = true
		default:
			*off = true
		}
	}
	return c
}

// addCrossing makes any cut that parts the crossing pay cost exactly once. With several pins that
// takes auxiliary vertices: all flow between them passes through one edge.
func (net *network) addCrossing(c crossing, cost int64) {
	forward, backward := unbounded, int64(0)
	if c.toSink {
		forward, backward, cost = 0, unbounded, -cost
	}
	switch tied := c.toSource || c.toSink; {
	case len(c.pins) == 0 || len(c.pins) == 1 && !tied || c.toSource && c.toSink:
	case len(c.pins) == 1:
		net.vertices[c.pins[0]].excess += cost
	case tied:
		end := net.addVertex(waiting, cost)
		for _, pin := range c.pins {
			net.addEdge(end, pin, forward, backward)
		}
	case len(c.pins) == 2:
		net.addEdge(c.pins[0], c.pins[1], cost, cost)
	default:
		in, out := net.addVertex(balanced, 0), net.addVertex(balanced, 0)
		for _, pin := range c.pins {
			net.addEdge(pin, in, unbounded, 0)
			net.addEdge(out, pin, unbounded, 0)
		}
		net.addEdge(in, out, cost, 0)
	}
}
