package engine

import (
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/seam/seam/internal/memory"
)

const cacheLine = 64

// buffer is memory that is in use from one step to another, both included.
type buffer struct {
	bytes       int
	first, last int
	room        *[]byte // where allocate leaves the memory

	offset int
}

func (b *buffer) end() int { return b.offset + (b.bytes+cacheLine-1)/cacheLine*cacheLine }

func (b *buffer) livesWith(c *buffer) bool { return b.first <= c.last && c.first <= b.last }

// allocate gives buffers parts of one arena. A group's are in the order of their first steps.
// Different groups are never in use at once, and so overlap.
func allocate(groups ...[]*buffer) error {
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
	arena := make([]byte, size+cacheLine)
	arena = arena[-uintptr(unsafe.Pointer(&arena[0]))%cacheLine:]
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
	var neighbours []*buffer
	for i, b := range bySize {
		neighbours = neighbours[:0]
		for _, placed := range bySize[:i] {
			if placed.livesWith(b) {
				neighbours = append(neighbours, placed)
			}
		}
		slices.SortFunc(neighbours, func(a, b *buffer) int { return cmp.Compare(a.offset, b.offset) })
		b.offset = 0
		for _, n := range neighbours {
			if b.end() <= n.offset {
				break
			}
			b.offset = max(b.offset, n.end())
		}
		size = max(size, b.end())
	}
	return size
}

// checkOverlap checks a placement by other means than made it, since kernels trust it.
func checkOverlap(buffers []*buffer) error {
	var live []*buffer
	for _, b := range buffers {
		live = slices.DeleteFunc(live, func(c *buffer) bool { return c.last < b.first })
		for _, c := range live {
			if max(b.offset, c.offset) < min(b.offset+b.bytes, c.offset+c.bytes) {
				return fmt.Errorf("internal error: the results of steps %d and %d overlap", c.first, b.first)
			}
		}
		live = append(live, b)
	}
	return nil
}
