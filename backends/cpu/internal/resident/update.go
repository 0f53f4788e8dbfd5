package resident

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/pool"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

// A Keeper brings blocks up to date, one at a time. Once a block exists, that allocates nothing.
type Keeper struct {
	Allocator device.Allocator // nil for ordinary memory

	pool    *pool.Pool
	copiers []copier // for each worker
	forms   []*Form
	copyFn  func(worker, layer int)

	// The update in hand.
	block *Block
	spec  kv.Spec
	runs  [][]run // for each ring
}

// A run is neighbouring slots that are to get some of a page's positions or, without a page, zeros.
type run struct {
	slot, count int
	page        *kv.Page
	first       int // in the page
}

// New returns a Keeper that runs on p.
func New(level isa.Level, p *pool.Pool) *Keeper {
	k := &Keeper{pool: p, copiers: slices.Repeat([]copier{{vec: vec.For(level)}}, p.Threads())}
	k.copyFn = k.copyLayer
	return k
}

var blanks [kv.PageSize]uint64

// compare calls differs for each run of slots that does not hold what it should before start, with their stamps.
func (r ring) compare(held []uint64, table []*kv.Page, start int, differs func(run, []uint64)) {
	visible := op.CachedAttention{Window: r.window}.FirstVisible(start)
	for position := start - r.slots; position < start; {
		all := run{slot: (position + r.slots) % r.slots}
		all.count = min(r.slots-all.slot, kv.PageSize, visible-position)
		want := blanks[:]
		if position >= visible {
			all.page, all.first = table[position/kv.PageSize], position%kv.PageSize
			all.count = min(r.slots-all.slot, kv.PageSize-all.first, start-position)
			want = all.page.Stamps(all.first, all.first+all.count)
		}
		from, to, have := 0, all.count, held[all.slot:][:all.count]
		for from < to && have[from] == want[from] {
			from++
		}
		for from < to && have[to-1] == want[to-1] {
			to--
		}
		if position += all.count; from < to {
			differs(run{all.slot + from, to - from, all.page, all.first + from}, want[from:to])
		}
	}
}

// lacking counts the slots that an update would write.
func (b *Block) lacking(table []*kv.Page, start int) (slots int) {
	for i, r := range b.form.rings {
		r.compare(b.held[i], table, start, func(part run, _ []uint64) { slots += part.count })
	}
	return slots
}

func (k *Keeper) update(b *Block, spec kv.Spec, table []*kv.Page, start int) {
	slots := 0
	for len(k.runs) < len(b.form.rings) {
		k.runs = append(k.runs, nil)
	}
	for i, r := range b.form.rings {
		runs := k.runs[i][:0]
		r.compare(b.held[i], table, start, func(part run, stamps []uint64) {
			slots += copy(b.held[i][part.slot:], stamps)
			if last := len(runs) - 1; last >= 0 && part.page == nil && runs[last].page == nil && runs[last].slot+runs[last].count == part.slot {
				runs[last].count += part.count
			} else {
				runs = append(runs, part)
			}
		})
		k.runs[i] = runs
	}
	if b.newest, b.stamp = max(start-1, 0), blank; start > 0 && table[b.newest/kv.PageSize] != nil {
		b.stamp = table[b.newest/kv.PageSize].Stamps(b.newest%kv.PageSize, b.newest%kv.PageSize+1)[0]
	}
	k.block, k.spec = b, spec
	if slots >= kv.PageSize {
		k.pool.Run(len(b.form.layers), k.copyFn)
	} else { // too little to wake the workers for
		for i := range b.form.layers {
			k.copyLayer(0, i)
		}
	}
	for _, runs := range k.runs {
		clear(runs)
	}
	k.block = nil
}

func (k *Keeper) copyLayer(worker, index int) {
	l, c := &k.block.form.layers[index], &k.copiers[worker]
	keys, values := k.block.Tensors(index)
	for _, r := range k.runs[l.ring] {
		if r.page == nil {
			l.clear(keys, values, r)
		} else {
			c.copy(l, keys, values, k.spec.Layer(r.page, l.Layer), r)
		}
	}
}
