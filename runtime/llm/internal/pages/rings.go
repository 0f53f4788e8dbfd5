package pages

import (
	"container/list"

	"github.com/seam/seam/ir/kv"
)

// A sequence needs the rings of its latest pages only, and a prefix can be reused only where the
// window before its end is still there. So a bounded number of rings outlive their use: the latest to
// have been passed, and those at places from which a later prompt is likely to go on. These are the end
// of a prompt, the end of an answer, and the place where a prompt left a known one.

// passedPages is how many passed rings stay with their pages.
const passedPages = 1024 / kv.PageSize

// rings are those that no table holds.
type rings struct {
	passed, kept         list.List // of blocks, least recently used first
	mostPassed, mostKept int
	spare                kv.SpareRings
}

// ringUse is the bookkeeping of one block's ring.
type ringUse struct {
	holders int
	kept    bool
	list    *list.List // and the place in it, while it has a ring and no holder
	place   *list.Element
}

func (u *ringUse) unlist() {
	if u.list != nil {
		u.list.Remove(u.place)
		u.list, u.place = nil, nil
	}
}

// forget takes a block's ring away.
func (r *rings) forget(b *block) {
	b.ring.unlist()
	b.ring.kept = false
	r.spare.Take(b.page)
}

// retire lists a shared block whose ring has no holder.
func (r *rings) retire(b *block) {
	if b.ring.list = &r.passed; b.ring.kept {
		b.ring.list = &r.kept
	}
	b.ring.place = b.ring.list.PushBack(b)
	if r.kept.Len() > r.mostKept {
		oldest := r.kept.Front().Value.(*block)
		oldest.ring.unlist()
		oldest.ring.kept = false
		r.retire(oldest)
	}
	if r.passed.Len() > r.mostPassed {
		r.forget(r.passed.Front().Value.(*block))
	}
}

// Slide gives the table the rings for computing the positions from start to just short of end, which
// it must have reserved, and lets go of those that lie before the window. It also asks for checkpoints.
func (t *Table) Slide(start, end int) {
	t.mark(end)
	t.slideRings(start, end)
}

func (t *Table) slideRings(start, end int) {
	if t.pool.spec.Windowed == nil {
		return
	}
	for i := range t.windowOf(start / kv.PageSize) {
		t.letGo(i)
	}
	for i := start / kv.PageSize; i < kv.Pages(end); i++ {
		t.pool.rings.spare.Give(t.Pages[i], t.pool.spec)
		t.hold(i)
	}
}

// windowOf returns the first page whose ring it takes to go on after that many pages, or after one fewer.
func (t *Table) windowOf(pages int) int { return t.pool.spec.FirstRing((pages - 1) * kv.PageSize) }

func (t *Table) hold(i int) {
	if use := &t.blocks[i].ring; !t.holds[i] {
		use.unlist()
		t.holds[i], use.holders = true, use.holders+1
	}
}

func (t *Table) letGo(i int) {
	if !t.holds[i] {
		return
	}
	b, before := t.blocks[i], func(pages int) bool { return i >= t.windowOf(pages) && i < pages }
	t.holds[i], b.ring.kept = false, b.ring.kept || t.keepAll || before(t.prompt) || before(t.fork)
	if b.ring.holders--; b.ring.holders == 0 && b.shared {
		t.pool.rings.retire(b)
	} else if b.ring.holders == 0 {
		t.pool.rings.forget(b)
	}
}

func (t *Table) letGoOfAll() {
	for i, b := range t.blocks {
		b.ring.kept = b.ring.kept || t.holds[i] && i >= t.windowOf(t.sealed)
		t.letGo(i)
	}
}
