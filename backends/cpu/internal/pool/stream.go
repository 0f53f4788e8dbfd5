package pool

import "sync/atomic"

// share is the items that a worker has yet to start: the first in the low half, the end in the high.
type share struct {
	items atomic.Uint64
	_     cacheLine
}

func span(first, end uint64) uint64 { return first | end<<32 }

// Stream is Run for fewer than 2^32 items that lie in order in memory. Each worker walks a run of its
// own, which keeps the processor's prefetchers ahead of it, and then takes over half of another's rest.
func (p *Pool) Stream(items int, fn func(worker, item int)) {
	p.running.Lock()
	defer p.running.Unlock()
	for w := range p.shares {
		p.shares[w].items.Store(span(uint64(items*w/len(p.shares)), uint64(items*(w+1)/len(p.shares))))
	}
	p.streamed = fn
	p.run(min(items, len(p.shares)), p.walkFn)
	p.streamed = nil
}

func (p *Pool) walk(worker, _ int) {
	own := &p.shares[worker].items
	for {
		items := own.Load()
		if first := uint32(items); first == uint32(items>>32) {
			if !p.steal(worker) {
				return
			}
		} else if own.CompareAndSwap(items, items+1) {
			p.streamed(worker, int(first))
		}
	}
}

// steal moves the later half of some worker's items to the thief, and reports whether any were left.
func (p *Pool) steal(thief int) bool {
	for i := 1; i < len(p.shares); i++ {
		victim := &p.shares[(thief+i)%len(p.shares)].items
		for items := victim.Load(); uint32(items) != uint32(items>>32); items = victim.Load() {
			first, end := uint64(uint32(items)), items>>32
			if middle := (first + end) / 2; victim.CompareAndSwap(items, span(first, middle)) {
				p.shares[thief].items.Store(span(middle, end))
				return true
			}
		}
	}
	return false
}
