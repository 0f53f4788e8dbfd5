package tile

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
)

// absent is the operand number of one that is missing or read in place.
const absent = -1

// Chain is a run of nodes, analysed for fusing.
type Chain struct {
	vtcm       int
	start, end int
	stages     []stage
	tensors    []tensor
	// last is the result that a tile is a part of.
	last *ir.Value
}

// stage is a node with its values numbered.
type stage struct {
	*access
	in, out []int
	// slabAxis is the axis of the result along which its weights can be cut, or absent.
	slabAxis int
}

type tensor struct {
	*ir.Value
	first, last int  // the stages that touch it
	input       bool // it comes from DRAM
	output      bool // it goes to DRAM
	wide        bool
	// follows gives, for an output, the axis that is cut along with each of the
	// chain's last result, or absent.
	follows []int
}

// Chain analyses the nodes from start up to end.
func (t *Tiler) Chain(start, end int) (*Chain, error) {
	if start < 0 || end <= start || end > len(t.graph.Nodes) {
		return nil, fmt.Errorf("a tile group has nodes %d to %d, of %d", start, end, len(t.graph.Nodes))
	}
	c := &Chain{vtcm: t.vtcm, start: start, end: end, last: t.graph.Nodes[end-1].Out[0]}
	numbers := make(map[*ir.Value]int, 2*(end-start))
	touch := func(v *ir.Value, input bool) int {
		k, ok := numbers[v]
		if !ok {
			k, numbers[v] = len(c.tensors), len(c.tensors)
			c.tensors = append(c.tensors, tensor{Value: v, first: len(c.stages), input: input, wide: t.wide[v]})
			if !input && t.lastUse[v] >= end {
				c.tensors[k].output, c.tensors[k].follows = true, matchAxes(c.last.Shape, v.Shape)
			}
		}
		c.tensors[k].last = len(c.stages)
		return k
	}
	for i := start; i < end; i++ {
		a, err := t.access(i)
		if err != nil {
			return nil, err
		}
		s := stage{access: a, in: slices.Repeat([]int{absent}, len(a.node.In)), slabAxis: a.slabAxis()}
		for j, v := range a.node.In {
			if !a.inPlace[j] {
				s.in[j] = touch(v, true)
			}
		}
		for _, v := range a.node.Out {
			s.out = append(s.out, touch(v, false))
		}
		c.stages = append(c.stages, s)
	}
	return c, nil
}

// matchAxes guesses which axis of to corresponds to each of from. A wrong guess
// costs repeated work, never a wrong result.
func matchAxes(from, to ir.Shape) []int {
	match := slices.Repeat([]int{absent}, len(from))
	claim := func(fits func(a, b int) bool) {
		for a := range from {
			for b := range to {
				if match[a] == absent && from[a].Size > 1 && fits(a, b) && !slices.Contains(match, b) {
					match[a] = b
				}
			}
		}
	}
	claim(func(a, b int) bool { return a == b && from[a] == to[b] })
	claim(func(a, b int) bool { return from[a] == to[b] })
	claim(func(a, b int) bool { return a == b && len(from) == len(to) })
	return match
}

// slabAxis finds the axis of the result that the largest weight runs along.
func (a *access) slabAxis() int {
	axis, largest := absent, 0
	for i, v := range a.node.In {
		if a.inPlace[i] || !v.IsConst() || v.Elements() <= largest {
			continue
		}
		for j, l := range a.links[i] {
			if l.per > 0 && a.grain[l.axis] > 0 && v.Shape[j].Size > 1 {
				axis, largest = l.axis, v.Elements()
				break
			}
		}
	}
	return axis
}

// Shape is that of the result which the chain's tiles are parts of.
func (c *Chain) Shape() []int { return Whole(c.last).Shape() }

// mostTiles limits the tiles of one group.
const mostTiles = 1 << 16

// countTiles also checks the shape of a tile, which may come from a file.
func (c *Chain) countTiles(tile []int) (int, error) {
	if len(tile) != c.last.Rank() || slices.ContainsFunc(tile, func(n int) bool { return n < 1 || n > ir.MaxTensorBytes>>4 }) {
		return 0, fmt.Errorf("tile %v does not suit a result of shape %v", tile, c.last.Shape)
	}
	counts := c.Shape()
	for axis := range counts {
		counts[axis] = arith.CeilDiv(counts[axis], tile[axis])
	}
	if ir.Count(counts) > mostTiles {
		return 0, errors.New("a group has too many tiles")
	}
	return ir.Count(counts), nil
}

// tiles yields the tiles in row-major order.
func (c *Chain) tiles(tile []int) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		shape, corner := c.Shape(), make([]int, len(tile))
		for {
			box := make(Box, len(tile))
			for axis, lo := range corner {
				box[axis] = Span{lo, min(lo+tile[axis], shape[axis])}
			}
			axis := len(tile) - 1
			for ; axis >= 0 && box[axis].Hi == shape[axis]; axis-- {
				corner[axis] = 0
			}
			if !yield(box) || axis < 0 {
				return
			}
			corner[axis] += tile[axis]
		}
	}
}

// demand is what one tile needs. A nil box means that it is not needed.
type demand struct {
	computed []Box // by stage, of its first result
	held     []Box // by tensor
	stored   []Box // by tensor
}

// demand works backwards from a tile to the parts that it is made from. Where
// windows overlap, neighbouring tiles each compute the overlap.
func (c *Chain) demand(tile Box) demand {
	boxes := make([]Box, len(c.stages)+2*len(c.tensors))
	d := demand{boxes[:len(c.stages)], boxes[len(c.stages):][:len(c.tensors)], boxes[len(c.stages)+len(c.tensors):]}
	for k := range c.tensors {
		if c.tensors[k].output {
			d.stored[k] = c.share(&c.tensors[k], tile)
			d.held[k] = slices.Clone(d.stored[k])
		}
	}
	for i, s := range slices.Backward(c.stages) {
		for _, k := range s.out {
			if d.held[k] != nil {
				d.computed[i] = d.computed[i].include(s.widen(d.held[k]))
			}
		}
		if d.computed[i] == nil {
			continue
		}
		for j, k := range s.out {
			d.held[k] = s.result(j, d.computed[i])
		}
		for j, k := range s.in {
			if k != absent {
				d.held[k] = d.held[k].include(s.operand(j, d.computed[i]))
			}
		}
	}
	return d
}

// share is the part of an output that a tile stores. The shares of all tiles
// cover it once.
func (c *Chain) share(t *tensor, tile Box) Box {
	box := Whole(t.Value)
	for axis, s := range tile {
		to := t.follows[axis]
		if to == absent {
			if s.Lo > 0 {
				return nil
			}
			continue
		}
		length, whole := box[to].Hi, c.last.Shape[axis].Size
		if box[to] = (Span{s.Lo * length / whole, s.Hi * length / whole}); box[to].Lo == box[to].Hi {
			return nil
		}
	}
	return box
}
