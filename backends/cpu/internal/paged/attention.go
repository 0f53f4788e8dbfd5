package paged

import (
	"math"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/pool"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

// Step is the operands and the result of an op.CachedAttention whose CheckCache has passed.
type Step struct {
	op.CachedAttention
	Cache                *kv.Cache
	Out, Q, K, V         []float32
	Biases               []float32 // the table, if any
	Positions, Sequences []int32
	Last                 []int32 // the last position that each row sees; nil means its own
	Stored               bool    // the cache has K and V already
}

// Attention holds the scratch memory of steps, which it runs one at a time. Once it has seen the
// largest, it allocates nothing.
type Attention struct {
	*kernels
	vec               *vec.Kernels
	pool              *pool.Pool
	storeFn, attendFn func(worker, task int)
	workers           []*scratch

	// The step in hand.
	Step
	group     int // query heads for each key head
	fields    [formats]kv.Fields
	layerAt   [formats]int
	inRing    bool
	tiles     []tile
	tasks     []task
	softmax   []softmax // of each row's each head, so far
	storeLate bool
	split     bool
	partials  []float32 // with split: [task][tileQueries][HeadDim]
	shares    []softmax // with split: [task][tileQueries]
}

// tile is queries of one sequence that share a key head: query i is head i%group of row i/group,
// counted within the key head's group.
type tile struct {
	first, count int
	sequence     int
	from, to     int // the positions that any of them sees
}

// task is a run of tiles of one sequence on a run of blocks.
type task struct {
	head               int
	firstTile, endTile int
	block, endBlock    int
}

// softmax is the greatest of some scores, and the sum of their exponentials less it.
type softmax struct{ peak, total float32 }

// New returns an Attention that runs on p.
func New(level isa.Level, p *pool.Pool) *Attention {
	a := &Attention{kernels: kernelsFor(level), vec: vec.For(level), pool: p}
	a.storeFn, a.attendFn = a.store, a.attend
	for range p.Threads() {
		a.workers = append(a.workers, newScratch())
	}
	return a
}

// Run stores the step's keys and values, and computes its result. Only a page on flash can make it fail.
func (a *Attention) Run(s Step) error {
	defer func() { a.Step = Step{} }()
	a.begin(s)
	a.planTiles()
	if pager := s.Cache.Pager; pager != nil && pager.Streams() && !a.inRing {
		return a.runStreamed(pager)
	}
	a.planTasks()
	// With one row and one tile, the only task that reads a head's new slot can write it first.
	if a.storeLate = len(s.Positions) == 1 && len(a.tiles) == 1 && !s.Stored; !a.storeLate && !s.Stored {
		a.pool.Run(s.KVHeads, a.storeFn)
	}
	a.pool.Run(len(a.tasks), a.attendFn)
	if a.split {
		a.mergeTasks()
	}
	return nil
}

// Store only stores the step's keys and values.
func (a *Attention) Store(s Step) {
	a.begin(s)
	if len(s.Positions) >= kv.PageSize {
		a.pool.Run(s.KVHeads, a.storeFn)
	} else { // too little to wake the workers for
		a.storeHeads(a.workers[0], 0, s.KVHeads)
	}
	a.Step = Step{}
}

func (a *Attention) begin(s Step) {
	if s.Last == nil {
		s.Last = s.Positions
	}
	a.Step, a.group, a.inRing, a.storeLate = s, s.Heads/s.KVHeads, s.Cache.Spec.InRing(s.Layer), false
	for f := range kv.Format(formats) {
		a.fields[f], a.layerAt[f] = f.Fields(s.HeadDim), s.Cache.Spec.LayerAt(f, s.Layer)
	}
	for row, position := range s.Positions {
		if position >= 0 && !s.Stored {
			s.Cache.Touch(int(s.Sequences[row]), int(position))
		}
	}
}

// head returns a key head's part of a page.
func (a *Attention) head(page *kv.Page, head int) []byte {
	size, part := a.fields[page.Format].End, page.Part(a.inRing)
	if len(part) == 0 {
		return page.Keeper.Layer(a.Layer)[head*size:][:size]
	}
	return part[a.layerAt[page.Format]+head*size:][:size]
}

// planTiles cuts each run of consecutive positions into tiles, and zeroes the rows of padding.
func (a *Attention) planTiles() {
	a.tiles = a.tiles[:0]
	width := a.Heads * a.HeadDim
	for row := 0; row < len(a.Positions); {
		end := row + 1
		if a.Positions[row] < 0 {
			clear(a.Out[row*width:][:width])
			row = end
			continue
		}
		for end < len(a.Positions) && a.Sequences[end] == a.Sequences[row] && (a.Positions[end] == a.Positions[end-1]+1 || a.Stored && a.Positions[end] == a.Positions[end-1]) {
			end++
		}
		for first := row * a.group; first < end*a.group; {
			left := end*a.group - first
			count := arith.CeilDiv(left, arith.CeilDiv(left, a.tileSize()))
			from, to := a.FirstVisible(int(a.Positions[first/a.group])), int(a.Last[(first+count-1)/a.group])+1
			a.tiles = append(a.tiles, tile{first, count, int(a.Sequences[row]), from, to})
			first += count
		}
		row = end
	}
	a.softmax = slices.Grow(a.softmax[:0], len(a.Positions)*a.Heads)[:len(a.Positions)*a.Heads]
}

// tileSize is the most queries in a tile. A lone row of a short text has a task for each key head, so where that would
// leave most workers idle, several of them read the same keys.
func (a *Attention) tileSize() int {
	if len(a.Positions) > 1 {
		return tileQueries
	}
	blocks := int(a.Last[0])/blockPositions - a.FirstVisible(int(a.Positions[0]))/blockPositions + 1
	return min(arith.CeilDiv(a.group, max(len(a.workers)/(a.KVHeads*blocks), 1)), tileQueries)
}

const (
	tasksPerWorker = 8
	// taskTiles is how many tiles reuse a block of keys and values while it is in cache.
	taskTiles = 16
)

func (a *Attention) planTasks() {
	a.tasks = a.tasks[:0]
	perTask := min(len(a.tiles)*a.KVHeads/(tasksPerWorker*len(a.workers)), taskTiles)
	a.split = perTask == 0
	for head := range a.KVHeads {
		// Later rows have more to attend to, so they go first.
		for end := len(a.tiles); end > 0; {
			first, last := end-1, a.tiles[end-1]
			for first > 0 && end-first < perTask && a.tiles[first-1].sequence == last.sequence &&
				a.tiles[first-1].to <= a.tiles[first].to {
				first--
			}
			t := task{head, first, end, a.tiles[first].from / blockPositions, arith.CeilDiv(last.to, blockPositions)}
			for ; a.split && t.block+1 < t.endBlock; t.block++ {
				a.tasks = append(a.tasks, task{head, first, end, t.block, t.block + 1})
			}
			a.tasks, end = append(a.tasks, t), first
		}
	}
	if a.split {
		vec.Scratch(&a.partials, len(a.tasks)*tileQueries*a.HeadDim)
		a.shares = slices.Grow(a.shares[:0], len(a.tasks)*tileQueries)[:len(a.tasks)*tileQueries]
	}
}

func (a *Attention) attend(worker, index int) {
	s, work := a.workers[worker], a.tasks[index]
	if a.storeLate && work.endBlock*blockPositions >= a.tiles[0].to {
		a.store(worker, work.head)
	}
	for block := work.block; block < work.endBlock; block++ {
		for _, t := range a.tiles[work.firstTile:work.endTile] {
			if !a.attendBlock(s, t, work.head, block) {
				continue
			}
			for q := range t.count {
				if sums := row(s.sums, q)[:a.HeadDim]; a.split {
					a.shares[index*tileQueries+q] = s.softmax[q]
					copy(a.partials[(index*tileQueries+q)*a.HeadDim:], sums)
				} else {
					a.merge(t.first+q, work.head, block, s.softmax[q], sums)
				}
			}
		}
	}
}

func (a *Attention) mergeTasks() {
	for index, work := range a.tasks {
		t := a.tiles[work.firstTile]
		for q := range t.count {
			at := index*tileQueries + q
			a.merge(t.first+q, work.head, work.block, a.shares[at], a.partials[at*a.HeadDim:][:a.HeadDim])
		}
	}
}

// locate returns a query's index among all heads of all rows, and the positions that it sees.
func (a *Attention) locate(query, head int) (index, from, to int) {
	row := query / a.group
	return row*a.Heads + head*a.group + query - row*a.group, a.FirstVisible(int(a.Positions[row])), int(a.Last[row]) + 1
}

// merge adds a block's weighted values to a query's result, which it finishes at the last block.
func (a *Attention) merge(query, head, block int, part softmax, sums []float32) {
	index, from, to := a.locate(query, head)
	first, last := from/blockPositions, (to-1)/blockPositions
	out, all := a.Out[index*a.HeadDim:][:a.HeadDim], &a.softmax[index]
	switch {
	case block < first || block > last:
		return
	case block == first:
		*all = part
	default:
		lesser, lesserSums := &part, sums
		if part.peak > all.peak {
			lesser, lesserSums = all, out
		}
		peak := max(part.peak, all.peak)
		factor := float32(math.Exp(float64(lesser.peak - peak)))
		lesser.total *= factor
		a.vec.Scale(lesserSums, lesserSums, factor)
		a.vec.Combine(vec.Add, sums, sums, out)
		*all = softmax{peak, all.total + part.total}
	}
	if block == last {
		a.vec.Scale(out, sums, 1/all.total)
	} else {
		copy(out, sums)
	}
}
