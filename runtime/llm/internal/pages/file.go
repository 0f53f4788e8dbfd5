package pages

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/seam/seam/ir/kv"
)

// A saved cache is a header, then for each page a record, its bytes, and a CRC-32 of both. Pages
// come in depth-first order, so a page's parent is the last one written at the depth above.
type header struct {
	Magic   [8]byte
	Version uint32
	Model   [sha256.Size]byte
	Pages   uint32
}

type record struct {
	Depth  uint32
	Tokens [kv.PageSize]int32
}

const fileVersion = 1

var (
	magic = [8]byte([]byte("SEAMKV\r\n"))

	// ErrOtherModel reports a saved cache whose keys and values are not this model's.
	ErrOtherModel = errors.New("the saved cache comes from another model, or from one compiled with other options")
	errDamaged    = errors.New("the saved cache is damaged")
)

// fingerprint covers the model and the form of its pages.
func (p *Pool) fingerprint(model string) [sha256.Size]byte {
	text := fmt.Appendf(nil, "%q %v", model, p.spec)
	for _, format := range []kv.Format{p.format(0), p.format(1), p.format(math.MaxInt16)} {
		text = fmt.Append(text, format, p.spec.PageBytes(format))
	}
	return sha256.Sum256(text)
}

// Save writes every shared page. Model identifies the weights that computed them.
func (p *Pool) Save(w io.Writer, model string) error {
	children := map[*block][]*block{}
	for _, b := range slices.SortedFunc(maps.Values(p.byPrefix), byTokens) {
		children[b.address.parent] = append(children[b.address.parent], b)
	}
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(w)
	_ = binary.Write(out, binary.LittleEndian, header{magic, fileVersion, p.fingerprint(model), uint32(len(p.byPrefix))})
	var write func(parent *block, depth uint32)
	write = func(parent *block, depth uint32) {
		for _, b := range children[parent] {
			sum := crc32.NewIEEE()
			both := io.MultiWriter(out, sum)
			_ = binary.Write(both, binary.LittleEndian, record{depth, b.address.tokens})
			_, _ = both.Write(b.page.Data)
			_ = binary.Write(out, binary.LittleEndian, sum.Sum32())
			write(b, depth+1)
		}
	}
	write(nil, 0)
	return out.Flush()
}

func byTokens(a, b *block) int {
	return slices.Compare(a.address.tokens[:], b.address.tokens[:])
}

// Load adds a saved cache's pages to the pool, as far as they fit. It keeps the pages that came
// before an error, each of which passed its checksum.
func (p *Pool) Load(r io.Reader, model string) error {
	in := bufio.NewReader(r)
	var h header
	switch err := binary.Read(in, binary.LittleEndian, &h); {
	case h.Magic != magic:
		return errors.Join(errors.New("it is not a saved Seam cache"), unlessEnd(err))
	case h.Version != fileVersion:
		return fmt.Errorf("the saved cache has format version %d; this Seam reads %d", h.Version, fileVersion)
	case h.Model != p.fingerprint(model):
		return ErrOtherModel
	}
	l := loader{in: in, path: p.NewTable()}
	defer l.path.Release()
	for range h.Pages {
		if err := l.next(); err != nil {
			return cmp.Or(unlessEnd(err), errors.New("the saved cache is cut short"))
		}
	}
	return nil
}

func unlessEnd(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

// A loader holds the path from the root to the page read last.
type loader struct {
	in     io.Reader
	path   *Table
	tokens []int32
	data   []byte
}

func (l *loader) next() error {
	sum := crc32.NewIEEE()
	in, pool := io.TeeReader(l.in, sum), l.path.pool
	var r record
	if err := binary.Read(in, binary.LittleEndian, &r); err != nil {
		return err
	}
	if int64(r.Depth) > int64(len(l.tokens)/kv.PageSize) {
		return errDamaged
	}
	depth := int(r.Depth)
	size := pool.spec.PageBytes(pool.format(depth))
	l.data = slices.Grow(l.data[:0], size)[:size]
	if _, err := io.ReadFull(in, l.data); err != nil {
		return err
	}
	var stored uint32
	if err := binary.Read(l.in, binary.LittleEndian, &stored); err != nil {
		return err
	}
	if stored != sum.Sum32() {
		return errDamaged
	}
	l.tokens = append(l.tokens[:depth*kv.PageSize], r.Tokens[:]...)
	l.store(depth)
	return nil
}

func (l *loader) store(depth int) {
	if l.path.sealed > depth {
		l.path.Release()
	}
	l.path.Adopt(l.tokens)
	if l.path.sealed == depth && l.path.Reserve(len(l.tokens)) {
		copy(l.path.Pages[depth].Data, l.data)
		l.path.Seal(l.tokens)
	}
}
