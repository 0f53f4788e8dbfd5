package tile

import (
	"fmt"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Group is the nodes from Start up to End, run tile by tile so that what they
// pass to one another stays in the VTCM.
type Group struct {
	Start int `json:"start"`
	End   int `json:"end"`
	// Tile is the shape of a tile of the last node's first result.
	Tile []int `json:"tile,omitempty"`
	Mode Mode  `json:"mode"`
}

// Mode says how a group uses the VTCM.
type Mode string

// The modes.
const (
	// Held keeps weights on chip like any other input, and has two buffers for
	// each input and output that changes from tile to tile.
	Held Mode = "held"
	// Streamed passes weights in slabs through a ring in the remaining space.
	Streamed Mode = "streamed"
	// Tight is Streamed with single buffers, for tiles that leave no room for two.
	Tight Mode = "tight"
	// Direct computes one node in DRAM, since no tile of it fits.
	Direct Mode = "direct"
)

// Unit is a part of the HTP that runs its own steps in order.
type Unit uint8

// The units, and their number.
const (
	DMA Unit = iota
	HMX
	HVX
	Units
)

func (u Unit) String() string { return [...]string{"DMA", "HMX", "HVX"}[u] }

// Clock holds a number of steps for each unit.
type Clock [Units]int32

// Reached reports whether c is at or past other on every unit.
func (c *Clock) Reached(other Clock) bool {
	return c[DMA] >= other[DMA] && c[HMX] >= other[HMX] && c[HVX] >= other[HVX]
}

func (c *Clock) advance(to Clock) {
	for u := range c {
		c[u] = max(c[u], to[u])
	}
}

// InDRAM is the Offset of a part that is not in the VTCM.
const InDRAM = -1

// Part is a box of a tensor, and where it lies.
type Part struct {
	Value *ir.Value // nil for an absent operand
	Box   Box
	// Offset is where the buffer begins in the VTCM, or InDRAM. The buffer has
	// the elements of Held, which contains Box, in row-major order.
	Offset int
	Held   Box
	// Wide says that the buffer has F32 elements at their full width. Floats
	// that a Convert touches are not cut to fp16 on their way in or out.
	Wide bool
}

// Step is one instruction of a tile program. A DMA step has either one Out,
// which it loads, or one In, which it stores.
type Step struct {
	Unit    Unit
	Node    *ir.Node // that the step computes, or moves data for
	In, Out []Part
	// After is how many steps of each unit must have ended before this begins.
	After Clock
	// Bytes is the step's DRAM traffic.
	Bytes int
}

// Tiler measures and expands the groups of one graph.
type Tiler struct {
	graph    *ir.Graph
	vtcm     int
	lastUse  map[*ir.Value]int // len(graph.Nodes) for an output of the graph
	wide     map[*ir.Value]bool
	accesses []*access
}

// NewTiler returns the tiler of a graph, for a VTCM of the given size.
func NewTiler(g *ir.Graph, vtcmBytes int64) *Tiler {
	t := &Tiler{graph: g, vtcm: int(vtcmBytes), lastUse: map[*ir.Value]int{}, wide: map[*ir.Value]bool{}, accesses: make([]*access, len(g.Nodes))}
	for i, n := range g.Nodes {
		for _, v := range n.In {
			t.lastUse[v] = i
		}
		if _, converts := n.Op.(op.Convert); converts {
			t.wide[n.In[0]], t.wide[n.Out[0]] = n.In[0].DType == ir.F32 && n.In[0].Layout == "", n.Out[0].DType == ir.F32
		}
	}
	for _, o := range g.Outputs {
		t.lastUse[o.Value] = len(g.Nodes)
	}
	return t
}

func (t *Tiler) access(i int) (*access, error) {
	if t.accesses[i] == nil {
		n := t.graph.Nodes[i]
		for _, values := range [][]*ir.Value{n.In, n.Out} {
			for _, v := range values {
				if v != nil && (!v.Static() || v.Elements() == 0 && !v.IsConst()) {
					return nil, n.Blame(fmt.Errorf("cannot tile %s, of type %v", v.Label(), v.Type))
				}
			}
		}
		t.accesses[i] = accessOf(n)
	}
	return t.accesses[i], nil
}
