package engine

import (
	"math/bits"
	"slices"
	"sort"
)

// span is the addresses from start to just short of end.
type span struct{ start, end int }

// spans are in order, and none touches another.
type spans []span

// after returns the index of the first span that ends above an address.
func (s spans) after(address int) int {
	return sort.Search(len(s), func(i int) bool { return s[i].end > address })
}

func (s *spans) add(added span) {
	first := s.after(added.start - 1)
	end := first
	for ; end < len(*s) && (*s)[end].start <= added.end; end++ {
		added = span{min(added.start, (*s)[end].start), max(added.end, (*s)[end].end)}
	}
	*s = slices.Replace(*s, first, end, added)
}

// occupancy says which addresses are taken at which steps. It is a segment tree over the steps, so
// that a buffer's neighbours in time are a few lists, however many buffers there are.
type occupancy struct {
	leaves int
	// For the steps under each node: what is taken in all of them, and what is taken by a buffer
	// that is listed at the node or below it.
	throughout, within []spans
	lists              []spans // scratch
}

func newOccupancy(steps int) *occupancy {
	leaves := 1 << bits.Len(uint(max(steps-1, 0)))
	return &occupancy{leaves: leaves, throughout: make([]spans, 2*leaves), within: make([]spans, 2*leaves)}
}

// visit calls f for the largest nodes that lie inside the steps, and for the nodes above those.
func (o *occupancy) visit(first, last int, f func(node int, inside bool)) {
	var descend func(node, start, end int)
	descend = func(node, start, end int) {
		if end <= first || start > last {
			return
		}
		inside := start >= first && end-1 <= last
		if f(node, inside); !inside {
			descend(2*node, start, (start+end)/2)
			descend(2*node+1, (start+end)/2, end)
		}
	}
	descend(1, 0, o.leaves)
}

func (o *occupancy) add(first, last int, s span) {
	o.visit(first, last, func(node int, inside bool) {
		if o.within[node].add(s); inside {
			o.throughout[node].add(s)
		}
	})
}

// maxHops bounds the search for a gap. Only thousands of buffers that live at once can reach it.
const maxHops = 256

// lowestGap returns the lowest address from which so many bytes are free in the given steps or,
// if that is too long in coming, the address above all that is taken in them.
func (o *occupancy) lowestGap(first, last, bytes int) (address int) {
	top := 0
	o.lists = o.lists[:0]
	o.visit(first, last, func(node int, inside bool) {
		list := o.throughout[node]
		if inside {
			list = o.within[node]
		}
		if len(list) > 0 {
			o.lists, top = append(o.lists, list), max(top, list[len(list)-1].end)
		}
	})
	for hops, before := 0, -1; address != before; {
		before = address
		for _, list := range o.lists {
			for i := list.after(address); i < len(list) && list[i].start < address+bytes; i++ {
				if address, hops = list[i].end, hops+1; hops > maxHops {
					return top
				}
			}
		}
	}
	return address
}
