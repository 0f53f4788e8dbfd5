package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"unsafe"

	"github.com/seam/seam/internal/system/memory"
	"github.com/seam/seam/ir/device"
)

const cacheLine = 64

// buffer is memory that is in use from one step to another, both included.
type buffer struct {
	bytes       int
	first, last int
	room        *[]byte // where allocate leaves the memory
	// sharer is set if a region reads or writes the buffer, and its device can do so in place.
	sharer device.Allocator

	offset int
}

func (b *buffer) end() int { return b.offset + (b.bytes+cacheLine-1)/cacheLine*cacheLine }

// allocate gives buffers parts of one arena, or of one for each sharer. A group's are in the order of
// their first steps. Different groups are never in use at once, and so overlap.
func allocate(groups ...[]*buffer) error {
	bySharer := map[device.Allocator][][]*buffer{}
	for i, buffers := range groups {
		for _, b := range buffers {
			if bySharer[b.sharer] == nil {
				bySharer[b.sharer] = make([][]*buffer, len(groups))
			}
			bySharer[b.sharer][i] = append(bySharer[b.sharer][i], b)
		}
	}
	for sharer, groups := range bySharer {
		if err := allocateFrom(sharer, groups); err != nil {
			return err
		}
	}
	return nil
}

func allocateFrom(sharer device.Allocator, groups [][]*buffer) error {
	size := 0
	for _, buffers := range groups {
		size = max(size, place(buffers))
		if err := checkOverlap(buffers); err != nil {
			return err
		}
	}
	if err := memory.Need("holding the model's activations", size); err != nil {
		return err
	}
	var arena []byte
	if sharer != nil {
		arena = sharer.Allocate(size)
	} else {
		arena = make([]byte, size+cacheLine)
		arena = arena[-uintptr(unsafe.Pointer(&arena[0]))%cacheLine:]
	}
	for _, b := range slices.Concat(groups...) {
		*b.room = arena[b.offset:][:b.bytes:b.bytes]
	}
	return nil
}

// place sets the offsets, largest buffer first, each in the lowest gap that is free for its
// whole life. It returns the arena's size.
func place(buffers []*buffer) (size int) {
	bySize := slices.Clone(buffers)
	slices.SortStableFunc(bySize, func(a, b *buffer) int { return cmp.Compare(b.bytes, a.bytes) })
	steps := 0
	for _, b := range buffers {
		steps = max(steps, b.last+1)
	}
	taken := newOccupancy(steps)
	for _, b := range bySize {
		if b.offset = 0; b.bytes > 0 {
			b.offset = taken.lowestGap(b.first, b.last, b.end())
			taken.add(b.first, b.last, span{b.offset, b.end()})
		}
		size = max(size, b.end())
	}
	return size
}

// checkOverlap checks a placement by other means than made it, since kernels trust it. The live
// buffers that meet a new one are those that start before its end, less those that end by its start.
func checkOverlap(buffers []*buffer) error {
	buffers = slices.DeleteFunc(slices.Clone(buffers), func(b *buffer) bool { return b.bytes == 0 })
	var addresses []int
	for _, b := range buffers {
		addresses = append(addresses, b.offset, b.offset+b.bytes)
	}
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	starts, ends := make(tally, len(addresses)+1), make(tally, len(addresses)+1)
	ranks := func(b *buffer) (start, end int) {
		return sort.SearchInts(addresses, b.offset), sort.SearchInts(addresses, b.offset+b.bytes)
	}
	count := func(b *buffer, change int) {
		start, end := ranks(b)
		starts.add(start, change)
		ends.add(end, change)
	}
	dying := slices.SortedFunc(slices.Values(buffers), func(a, b *buffer) int { return cmp.Compare(a.last, b.last) })
	for _, b := range buffers {
		for ; dying[0].last < b.first; dying = dying[1:] {
			count(dying[0], -1)
		}
		if start, end := ranks(b); starts.below(end) != ends.below(start+1) {
			return fmt.Errorf("internal error: a result of step %d overlaps another", b.first)
		}
		count(b, 1)
	}
	return nil
}

// tally is a Fenwick tree of counts.
type tally []int

func (t tally) add(index, change int) {
	for i := index + 1; i < len(t); i += i & -i {
		t[i] += change
	}
}

func (t tally) below(index int) (sum int) {
	for i := index; i > 0; i -= i & -i {
		sum += t[i]
	}
	return sum
}
