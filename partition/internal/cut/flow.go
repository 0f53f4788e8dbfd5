package cut

const (
	none      int32 = -1
	unbounded int64 = 1 << 60
)

// network is a flow network without terminals: a vertex with positive excess
// is fed by the source, and one with negative excess drains to the sink.
//
// It is solved in one sweep. Each vertex in turn passes its excess along
// residual paths to vertices that are still waiting. If it cannot, all that it
// reaches is cut off for good and never searched again. Models are long and
// thin, so the paths are short and the sweep is near linear, where
// push-relabel and Dinic's method take quadratic time.
type network struct {
	vertices []vertex
	arcs     []arc // in pairs: a^1 is the reverse of a
	search   int32 // the number of the current search
	reached  []int32
	queue    []int32
}

type state uint8

const (
	waiting  state = iota // not yet swept
	balanced              // has no excess, and may carry flow
	sourceSide
	sinkSide
)

type vertex struct {
	excess int64
	first  int32 // its first arc
	via    int32 // the arc by which search number seen reached it
	seen   int32
	state  state
}

type arc struct {
	to, next int32
	residual int64
}

// addVertex adds a vertex that waits for its turn if it has an excess to pass
// on, or else one that only carries flow.
func (net *network) addVertex(s state, excess int64) int32 {
	net.vertices = append(net.vertices, vertex{excess: excess, first: none, state: s})
	return int32(len(net.vertices) - 1)
}

func (net *network) addEdge(from, to int32, forward, backward int64) {
	a := int32(len(net.arcs))
	net.arcs = append(net.arcs, arc{to, net.vertices[from].first, forward}, arc{from, net.vertices[to].first, backward})
	net.vertices[from].first, net.vertices[to].first = a, a+1
}

// settle sweeps v. Once every vertex is swept, those in state sinkSide are the
// smallest sink side of a minimum cut.
func (net *network) settle(v int32) {
	u := &net.vertices[v]
	u.state = balanced
	// A deficit travels against the arcs.
	against, sign, side := int32(0), int64(1), sourceSide
	if u.excess < 0 {
		against, sign, side = 1, -1, sinkSide
	}
	for u.excess != 0 {
		end := net.findWaiting(v, against)
		if end == none {
			for _, w := range net.reached {
				net.vertices[w].state = side
			}
			return
		}
		amount := sign * u.excess
		for w := end; w != v; w = net.arcs[net.vertices[w].via^1].to {
			amount = min(amount, net.arcs[net.vertices[w].via^against].residual)
		}
		for w := end; w != v; w = net.arcs[net.vertices[w].via^1].to {
			a := net.vertices[w].via ^ against
			net.arcs[a].residual -= amount
			net.arcs[a^1].residual += amount
		}
		u.excess -= sign * amount
		net.vertices[end].excess += sign * amount
	}
}

// findWaiting searches breadth first for a waiting vertex. The vertices
// reached take turns to try one arc each, so that a tensor with thousands of
// consumers does not slow every search that touches it.
func (net *network) findWaiting(from, against int32) int32 {
	net.search++
	net.vertices[from].seen = net.search
	net.reached = append(net.reached[:0], from)
	net.queue = append(net.queue[:0], net.vertices[from].first)
	for head := 0; head < len(net.queue); head++ {
		a := net.queue[head]
		if a == none {
			continue
		}
		to := net.arcs[a].to
		w := &net.vertices[to]
		if net.arcs[a^against].residual > 0 && w.seen != net.search && w.state <= balanced {
			w.seen, w.via = net.search, a
			if w.state == waiting {
				return to
			}
			net.reached = append(net.reached, to)
			net.queue = append(net.queue, w.first)
		}
		net.queue = append(net.queue, net.arcs[a].next)
	}
	return none
}
