package gguf

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf/internal/blocks"
)

// Magic starts every GGUF file.
const Magic = "GGUF"

// Limits on a file, well above what published models need.
const (
	maxKeys      = 1 << 16
	maxTensors   = 1 << 18
	maxNameBytes = 1 << 12
	maxRank      = 4
	maxLength    = 1 << 30 // of an axis
	maxAlignment = 1 << 20
)

var errCutShort = errors.New("it is cut short: download it again")

// file is one GGUF file's table of contents. It points into the mapped file.
type file struct {
	metadata *metadata
	entries  []entry
	data     []byte // the section that holds the tensors
}

// An entry describes a tensor.
type entry struct {
	name   string
	shape  []int // outermost axis first
	typeID uint32
	offset uint64
}

// cursor reads a file from front to back. After its first error it yields zeros.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) fail(err error) {
	c.err, c.rest = cmp.Or(c.err, err), nil
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.fail(errCutShort)
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

// number reads an unsigned integer of the given size.
func (c *cursor) number(size uint64) uint64 {
	var padded [8]byte
	copy(padded[:], c.take(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// count reads a number that has a limit.
func (c *cursor) count(what string, size uint64, limit int) int {
	n := c.number(size)
	if n > uint64(limit) {
		c.fail(fmt.Errorf("%s is %d, over the limit of %d: the file is damaged", what, n, limit))
		return 0
	}
	return int(n)
}

func (c *cursor) name() string {
	return string(c.take(uint64(c.count("the length of a name", 8, maxNameBytes))))
}

func parse(data []byte) (*file, error) {
	if !bytes.HasPrefix(data, []byte(Magic)) {
		return nil, errors.New("it is not a GGUF file")
	}
	c := &cursor{rest: data[len(Magic):]}
	if version := uint32(c.number(4)); c.err == nil && version != 2 && version != 3 {
		if version != 0 && bits.ReverseBytes32(version) <= 3 {
			return nil, errors.New("it is big-endian: convert it with llama.cpp's gguf_convert_endian.py")
		}
		return nil, fmt.Errorf("it is GGUF version %d, and Seam reads 2 and 3: convert the model again", version)
	}
	tensors := c.count("the number of tensors", 8, maxTensors)
	f := &file{metadata: parseMetadata(c, c.count("the number of keys", 8, maxKeys))}
	for i := 0; i < tensors && c.err == nil; i++ {
		f.entries = append(f.entries, parseEntry(c))
	}
	alignment := f.metadata.integer("general.alignment", 32)
	if err := cmp.Or(c.err, f.metadata.err); err != nil {
		return nil, err
	}
	if alignment < 1 || alignment > maxAlignment || alignment&(alignment-1) != 0 {
		return nil, fmt.Errorf("general.alignment is %d, which is no power of two up to %d", alignment, maxAlignment)
	}
	padding := -(len(data) - len(c.rest)) & (alignment - 1)
	f.data = c.rest[min(padding, len(c.rest)):]
	return f, nil
}

func parseEntry(c *cursor) entry {
	e := entry{name: c.name()}
	for range c.count("a tensor's rank", 4, maxRank) {
		e.shape = append(e.shape, c.count("the length of a tensor's axis", 8, maxLength))
	}
	slices.Reverse(e.shape)
	e.typeID, e.offset = uint32(c.number(4)), c.number(8)
	return e
}

// addTensors adds the file's tensors to all, once each is known to have bytes of its own.
func (f *file) addTensors(all map[string]*checkpoint.Tensor) error {
	end := uint64(0)
	byOffset := func(a, b entry) int { return cmp.Compare(a.offset, b.offset) }
	for _, e := range slices.SortedStableFunc(slices.Values(f.entries), byOffset) {
		format, size, err := e.storage()
		switch {
		case err != nil:
			return fmt.Errorf("tensor %s: %w", e.name, err)
		case all[e.name] != nil || e.offset < end:
			return fmt.Errorf("tensor %s repeats or overlaps another: the file is damaged", e.name)
		case e.offset > uint64(len(f.data)) || size > uint64(len(f.data))-e.offset:
			return fmt.Errorf("it is cut short, and ends before tensor %s does: download it again", e.name)
		}
		end = e.offset + size
		all[e.name] = &checkpoint.Tensor{Name: e.name, Shape: e.shape, Format: format, Read: checkpoint.Stored(f.data[e.offset:end])}
	}
	return nil
}

func (e entry) storage() (checkpoint.Format, uint64, error) {
	t, err := blocks.Lookup(e.typeID)
	if err != nil {
		return checkpoint.Format{}, 0, err
	}
	rows := 1
	for axis := 0; axis < len(e.shape)-1 && rows <= maxLength; axis++ {
		rows *= e.shape[axis]
	}
	if len(e.shape) == 0 || slices.Contains(e.shape, 0) || rows > maxLength {
		return checkpoint.Format{}, 0, fmt.Errorf("no weight has the shape %v: the file is damaged", e.shape)
	}
	size, err := t.Size(rows, e.shape[len(e.shape)-1])
	return checkpoint.Format{Layout: t.Layout, Repack: t.Repack, InRows: true}, uint64(size), err
}
