// Package artifacts reads and writes the .seam file: one compiled model, versioned,
// checksummed and mappable. docs/reference/artifact.md specifies it.
package artifacts

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unsafe"

	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/internal/system/mapfile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// Is reports whether path is a file that was meant to be an artifact, whole or not.
func Is(path string) bool {
	head, tail := ends(path)
	return (len(head) > 0 && bytes.HasPrefix([]byte(magic), head[:min(len(head), len(magic))])) || string(tail) == endMagic
}

// Version returns the format version that the artifact at path states, or 0 if it states none.
// Open reads a version above FormatVersion only if the file allows that.
func Version(path string) int {
	head, _ := ends(path)
	if len(head) < headerBytes || !bytes.HasPrefix(head, []byte(magic)) {
		return 0
	}
	return int(order.Uint32(head[len(magic):]))
}

// ends returns as much as can be read of where a file would have its header and its end mark.
func ends(path string) (head, tail []byte) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, nil
	}
	defer func() { _ = f.Close() }()
	head, tail = make([]byte, headerBytes), make([]byte, len(endMagic))
	n, _ := f.ReadAt(head, 0)
	_, _ = f.ReadAt(tail, info.Size()-int64(len(tail)))
	return head[:n], tail
}

// Open maps an artifact, and checks its checksums, graphs and plans. Weights are not copied,
// so the caller closes the model only when nothing runs it any more.
func Open(path string) (*model.Model, error) {
	file, err := mapfile.Open(path)
	if err != nil {
		return nil, err
	}
	return readMapped(file)
}

// OpenDescriptor is Open for an artifact that is a part of an open file, as an uncompressed asset is
// of an Android package. A length of 0 reaches to the file's end. The caller may close fd at once.
// As with Read, the artifact is copied unless its offset is a multiple of 4.
func OpenDescriptor(fd uintptr, offset, length int64) (*model.Model, error) {
	file, err := mapfile.OpenDescriptor(fd, offset, length)
	if err != nil {
		return nil, err
	}
	if !aligned(file.Data) {
		defer func() { _ = file.Close() }()
		return Read(file.Data)
	}
	return readMapped(file)
}

// readMapped takes over file.
func readMapped(file *mapfile.File) (*model.Model, error) {
	m, c, err := read(file.Data, file.EvictPart)
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	file.Intact = c.intact(file.Data)
	m.Files = []model.File{{Path: file.Name(), Mapping: file}}
	return m, nil
}

// aligned reports whether weights can be read where they lie. Android aligns assets to 4 bytes and no
// more, so the few constants of wider elements are copied as they load.
func aligned(data []byte) bool { return uintptr(unsafe.Pointer(unsafe.SliceData(data)))%4 == 0 }

// Read is Open for an artifact in memory, such as an embedded one. The model points into data,
// unless that is not aligned to 4 bytes and has to be copied.
func Read(data []byte) (*model.Model, error) {
	if !aligned(data) {
		data = append(ir.AlignedBytes(len(data))[:0], data...)
	}
	m, _, err := read(data, nil)
	return m, err
}

func read(data []byte, evict func(part []byte)) (*model.Model, *container, error) {
	c, err := readContainer(data, evict)
	if err != nil {
		return nil, nil, err
	}
	m, err := decodeModel(c)
	if err != nil {
		return nil, nil, fmt.Errorf("the artifact is whole, but this Seam cannot use it: %w; upgrade Seam, or compile the model again", err)
	}
	return m, c, nil
}

// Save writes a compiled model to path, where it appears whole or not at all. progress, which
// may be nil, is told how many bytes of weights are done.
func Save(path string, m *model.Model, progress func(task string, done, total int64)) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, m, progress) })
}

// Write streams a compiled model to w, one weight at a time. The same model gives the same
// bytes.
func Write(w io.Writer, m *model.Model, progress func(task string, done, total int64)) error {
	e := newEncoder(newContainerWriter(w), m, progress)
	encoded := e.model(m)
	if e.container.err != nil {
		return e.container.err
	}
	return e.container.finish(encoded)
}
