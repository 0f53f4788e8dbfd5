// Package gguffile reads the keys and the table of tensors of a GGUF file. It gives them no meaning.
package gguffile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Magic starts every GGUF file.
const Magic = "GGUF"

// Limits on a file, well above what published models need.
const (
	MaxLength    = 1 << 30 // of an axis
	maxKeys      = 1 << 16
	maxTensors   = 1 << 18
	maxNameBytes = 1 << 12
	maxRank      = 4
	maxAlignment = 1 << 20
)

// ErrCutShort is the error of a file that ends within its table of contents.
var ErrCutShort = errors.New("it is cut short: download it again")

// File is a table of contents. It points into the file's bytes.
type File struct {
	Values  map[string]Value
	Entries []Entry
	Data    []byte // the section that holds the tensors
}

// An Entry describes a tensor. Nothing has checked that it lies in the file.
type Entry struct {
	Name   string
	Shape  []int // outermost axis first
	Type   uint32
	Offset uint64 // in Data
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
		c.fail(ErrCutShort)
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

// Parse reads the table of contents.
func Parse(data []byte) (*File, error) {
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
	f := &File{Values: parseValues(c)}
	for i := 0; i < tensors && c.err == nil; i++ {
		f.Entries = append(f.Entries, parseEntry(c))
	}
	alignment := 32
	if v, stated := f.Values["general.alignment"]; stated {
		numbers, _ := v.Numbers()
		if len(numbers) == 1 && numbers[0] >= 1 && numbers[0] <= maxAlignment {
			alignment = int(numbers[0])
		}
		if !slices.Equal(numbers, []float64{float64(alignment)}) || alignment&(alignment-1) != 0 {
			c.fail(fmt.Errorf("general.alignment is %v, which is no power of two up to %d", cmp.Or(append(numbers, 0)...), maxAlignment))
		}
	}
	if c.err != nil {
		return nil, c.err
	}
	padding := -(len(data) - len(c.rest)) & (alignment - 1)
	f.Data = c.rest[min(padding, len(c.rest)):]
	return f, nil
}

// LeadingValues returns the keys that lie wholly in the start of a file.
func LeadingValues(head []byte) map[string]Value {
	c := &cursor{rest: head}
	c.take(uint64(len(Magic)) + 4 + 8) // the version, and the number of tensors
	return parseValues(c)
}

func parseValues(c *cursor) map[string]Value {
	values := map[string]Value{}
	for range c.count("the number of keys", 8, maxKeys) {
		key := c.name()
		if _, repeated := values[key]; repeated {
			c.fail(fmt.Errorf("the key %s appears twice: the file is damaged", key))
		}
		v := parseValue(c, key)
		if c.err != nil {
			break
		}
		values[key] = v
	}
	return values
}

func parseEntry(c *cursor) Entry {
	e := Entry{Name: c.name()}
	for range c.count("a tensor's rank", 4, maxRank) {
		e.Shape = append(e.Shape, c.count("the length of a tensor's axis", 8, MaxLength))
	}
	slices.Reverse(e.Shape)
	e.Type, e.Offset = uint32(c.number(4)), c.number(8)
	return e
}

// Pairs describes how llama.cpp's converter reorders the rows of some models' query and key weights: in each
// head before End, the two halves of the first Rotated rows are interleaved.
type Pairs struct{ HeadDim, Rotated, End int }

// Row returns where the file has one of the original's rows.
func (p Pairs) Row(row int) int {
	i, pairs := row%p.HeadDim, p.Rotated/2
	if i >= p.Rotated || row >= p.End {
		return row
	}
	return row - i + 2*(i%pairs) + i/pairs
}
