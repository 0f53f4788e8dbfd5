// Package tiling chooses which nodes of an HTP region to fuse, and the tiles in
// which they run, so that little passes through DRAM. It may change in any release.
package tiling

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

const (
	// longestLoop and longestGroup limit the nodes of a group of several tiles,
	// and of one.
	longestLoop  = 24
	longestGroup = 4096
	// patience is how far a group looks past a node that does not improve it.
	patience = 6
)

// Model returns the programs of a placed model: those attached to it, or else
// new ones. An entry without HTP regions has none.
func Model(m *model.Model) (tile.Programs, error) {
	programs, err := tile.ProgramsOf(m)
	if programs != nil || err != nil {
		return programs, err
	}
	programs = tile.Programs{}
	for _, e := range m.Entries {
		groups, err := run(e.Graph, e.Plan, m.Target.VTCMBytes)
		if err != nil {
			return nil, err
		}
		if groups != nil {
			programs[e.Name] = groups
		}
	}
	return programs, nil
}

// run returns the groups of every HTP region of a placed graph, in order.
func run(g *ir.Graph, p *plan.Plan, vtcmBytes int64) ([]tile.Group, error) {
	s := &search{
		Tiler: tile.NewTiler(g, vtcmBytes), vtcm: int(vtcmBytes),
		alone: make([]choice, len(g.Nodes)), kinds: kindsOf(g), known: map[string]choice{},
	}
	var groups []tile.Group
	for _, r := range slices.Backward(p.Regions) {
		if r.Device != plan.HTP {
			continue
		}
		for i := r.Start; i < r.End; i++ {
			chain, err := s.Chain(i, i+1)
			if err != nil {
				return nil, err
			}
			s.alone[i] = s.single(chain, i)
		}
		later := s.grow(r.End, r.Start)
		for later.Start > r.Start {
			earlier := s.grow(later.Start, r.Start)
			earlier, later = s.shift(earlier, later)
			groups, later = append(groups, later.Group), earlier
		}
		groups = append(groups, later.Group)
	}
	slices.Reverse(groups)
	return groups, nil
}

type search struct {
	*tile.Tiler
	vtcm  int
	alone []choice // by node, its best group of one
	// known holds the best choice for each run of kinds, since layers repeat.
	kinds []rune
	known map[string]choice
}

// kindsOf numbers the nodes so that those with one op and the same types are alike.
func kindsOf(g *ir.Graph) []rune {
	kinds, numbers := make([]rune, len(g.Nodes)), map[string]rune{}
	var key []byte
	for i, n := range g.Nodes {
		key = append(key[:0], n.Op.Name()...)
		for _, v := range slices.Concat(n.In, n.Out) {
			if key = append(key, ' '); v != nil {
				key = append(key, byte(v.DType))
				for _, d := range v.Shape {
					key = binary.AppendVarint(key, int64(d.Size))
				}
			}
		}
		if _, ok := numbers[string(key)]; !ok {
			numbers[string(key)] = rune(len(numbers))
		}
		kinds[i] = numbers[string(key)]
	}
	return kinds
}

type choice struct {
	tile.Group
	cost float64 // infinite if nothing fits
}

// cost weighs a group in bytes of traffic. The weights are round figures for any
// recent SoC, so that a program does not change when rates are fitted anew.
func cost(u tile.Usage, mode tile.Mode) float64 {
	total := float64(u.DRAMBytes) + u.MACs/200 + u.Elements/2 + float64(u.Steps)*8192
	if mode == tile.Tight {
		return 1.5 * total // transfers and computing take turns
	}
	return total
}

func (s *search) single(chain *tile.Chain, i int) choice {
	best := s.recall(chain, i, i+1)
	if math.IsInf(best.cost, 1) {
		u, _ := chain.Usage(nil, tile.Direct)
		return choice{tile.Group{Start: i, End: i + 1, Mode: tile.Direct}, cost(u, tile.Direct)}
	}
	return best
}

// grow takes nodes into the group that ends at end, backwards, for as long as
// that is cheaper than running them alone. A large tensor is thus met from the
// side of its consumer, which shows how it can be cut. Strides lengthen with
// success.
func (s *search) grow(end, limit int) choice {
	current := s.alone[end-1]
	try := func(start int) bool {
		if start < max(limit, end-longestGroup) {
			return false
		}
		apart := current.cost
		for _, c := range s.alone[start:current.Start] {
			apart += c.cost
		}
		chain, err := s.Chain(start, end)
		if err != nil {
			return false
		}
		fused := s.recall(chain, start, end)
		if fused.cost <= apart {
			current = fused
		}
		return fused.cost <= apart
	}
	for stride, ahead := 1, 1; ahead <= patience && current.Mode != tile.Direct; {
		switch {
		case try(current.Start - max(stride, ahead)):
			if ahead = 1; end-current.Start > longestLoop {
				stride *= 2
			}
		case stride > 1:
			stride /= 2
		default:
			ahead++
		}
	}
	return current
}

// shift hands the first nodes of the later group to the earlier, if that is
// cheaper: the later one grew first, and took all that it could.
func (s *search) shift(earlier, later choice) (choice, choice) {
	start, end, first := earlier.Start, later.End, later.Start
	for at := first + 1; at < min(end, first+2*patience) && at-start <= longestLoop; at++ {
		a, errA := s.Chain(start, at)
		b, errB := s.Chain(at, end)
		if errA != nil || errB != nil {
			break
		}
		if before := s.recall(a, start, at); before.cost < earlier.cost+later.cost {
			if after := s.recall(b, at, end); before.cost+after.cost < earlier.cost+later.cost {
				earlier, later = before, after
			}
		}
	}
	return earlier, later
}

// recall is best, but first tries what was best for like nodes.
func (s *search) recall(chain *tile.Chain, start, end int) choice {
	key := string(s.kinds[start:end])
	if like, ok := s.known[key]; ok {
		if math.IsInf(like.cost, 1) {
			return like
		}
		if u, err := chain.Usage(like.Tile, like.Mode); err == nil {
			return choice{tile.Group{Start: start, End: end, Tile: like.Tile, Mode: like.Mode}, cost(u, like.Mode)}
		}
	}
	s.known[key] = s.best(chain, start, end)
	return s.known[key]
}

// best finds the cheapest way to run a chain. If it fits whole, nothing is
// cheaper unless the weights are left too little room.
func (s *search) best(chain *tile.Chain, start, end int) choice {
	best := choice{cost: math.Inf(1)}
	consider := func(shape []int, mode tile.Mode) (fits bool) {
		u, err := chain.Usage(shape, mode)
		if c := cost(u, mode); err == nil && c < best.cost {
			best = choice{tile.Group{Start: start, End: end, Tile: slices.Clone(shape), Mode: mode}, c}
		}
		return err == nil
	}
	if consider(chain.Shape(), tile.Streamed) || end-start > longestLoop {
		return best
	}
	for _, mode := range []tile.Mode{tile.Streamed, tile.Held} {
		for axis, length := range chain.Shape() {
			if length > 1 {
				s.shrink(chain, chain.Shape(), mode, []int{axis}, consider)
			}
		}
	}
	all := allAxes(len(chain.Shape()))
	s.shrink(chain, chain.Shape(), tile.Streamed, all, consider)
	if end-start == 1 && math.IsInf(best.cost, 1) {
		s.shrink(chain, chain.Shape(), tile.Tight, all, consider)
	}
	// Weights pass once for each run of tiles, so a tile that is longer on the axis
	// that was cut, and shorter on the others, may move less.
	for axis, length := range slices.Clone(best.Tile) {
		if whole := chain.Shape(); length < whole[axis] && best.Mode == tile.Streamed {
			whole[axis] = min(2*length, whole[axis])
			s.shrink(chain, whole, tile.Streamed, slices.Delete(slices.Clone(all), axis, axis+1), consider)
		}
	}
	return best
}

func allAxes(rank int) []int {
	axes := make([]int, rank)
	for axis := range axes {
		axes[axis] = axis
	}
	return axes
}

// shrink halves a tile, each time on the axis that frees the most memory, until
// it fits or halving stops helping.
func (s *search) shrink(chain *tile.Chain, shape []int, mode tile.Mode, axes []int, consider func([]int, tile.Mode) bool) {
	// The first cut may need more memory than none, since it doubles buffers.
	for needs := math.MaxInt; ; {
		var smaller []int
		least := needs - needs/64
		for _, axis := range axes {
			if shape[axis] == 1 {
				continue
			}
			halved := slices.Clone(shape)
			halved[axis] = tile.Halve(shape[axis])
			if n := chain.Needs(halved, mode); n < least {
				smaller, least = halved, n
			}
		}
		if smaller == nil {
			if mode == tile.Tight {
				consider(shape, mode)
			}
			return
		}
		if shape, needs = smaller, least; needs <= s.vtcm && consider(shape, mode) {
			return
		}
	}
}
