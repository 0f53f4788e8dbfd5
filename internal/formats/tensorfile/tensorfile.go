// Package tensorfile reads tensors as NumPy (.npy, .npz) and ONNX (.pb) save them, writes
// .npy, and fits a tensor to the element type that a model wants.
package tensorfile

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/seam/seam/internal/formats/lfs"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
)

// Named is a tensor and its name in a file. An .npy file gives no name.
type Named struct {
	Name   string
	Tensor *ir.Tensor
}

// ErrUnknownFormat says that a file is none of the kinds that this package reads.
var ErrUnknownFormat = errors.New("not a tensor file: save it with numpy.save or numpy.savez, or as an ONNX TensorProto")

const zipMagic = "PK"

// Read returns the tensors of a file, in its order. The kind is told from the content.
func Read(path string) ([]Named, error) {
	arrays, err := Open(path)
	if err != nil {
		return nil, err
	}
	tensors, err := loadAll(arrays)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, nil
}

// Parse is Read for a file's contents. The tensors share no memory with data.
func Parse(data []byte) ([]Named, error) {
	arrays, err := list(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return loadAll(arrays)
}

func loadAll(arrays []*Array) (tensors []Named, err error) {
	room := int64(ir.MaxTensorBytes)
	for _, a := range arrays {
		if room -= a.bytes; room < 0 {
			return nil, fmt.Errorf("the file unpacks to over %d GiB", ir.MaxTensorBytes>>30)
		}
		t, err := a.Load()
		if err != nil && a.Name != "" {
			return nil, fmt.Errorf("array %q: %w", a.Name, err)
		} else if err != nil {
			return nil, err
		}
		tensors = append(tensors, Named{a.Name, t})
	}
	return tensors, nil
}

// Open returns the arrays of a file, in its order, having read only their headers. There is
// nothing to close. A pipe, which can be read only once, is read whole.
func Open(path string) (arrays []*Array, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("%s: %w; check the path", path, os.ErrNotExist)
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder: name one file in it", path)
	}
	if info.Mode().IsRegular() {
		arrays, err = list(reopened{path, info}, info.Size())
	} else if data, unread := os.ReadFile(path); unread != nil {
		return nil, unread
	} else {
		arrays, err = list(bytes.NewReader(data), int64(len(data)))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return arrays, nil
}

// reopened opens its file for each read, so that a folder of them holds no descriptors.
type reopened struct {
	path string
	was  os.FileInfo
}

var errChanged = errors.New("the file changed while it was in use")

func (r reopened) ReadAt(p []byte, at int64) (int, error) {
	f, err := os.Open(r.path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	if is, err := f.Stat(); err != nil || is.Size() != r.was.Size() || !is.ModTime().Equal(r.was.ModTime()) {
		return 0, cmp.Or(err, errChanged)
	}
	return f.ReadAt(p, at)
}

func list(file io.ReaderAt, size int64) ([]*Array, error) {
	head := make([]byte, min(size, 256))
	if size == 0 {
		return nil, errors.New("the file is empty")
	} else if _, err := file.ReadAt(head, 0); err != nil {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte(npyMagic)):
		a := &Array{plain: file, open: func() (io.Reader, error) { return io.NewSectionReader(file, 0, size), nil }}
		return []*Array{a}, a.readHeader(size)
	case bytes.HasPrefix(head, []byte(zipMagic)):
		return listNPZ(file, size)
	case size > math.MaxInt32: // no protobuf message is larger
		return nil, ErrUnknownFormat
	}
	data := make([]byte, size)
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, err
	}
	if err := lfs.Refuse("this", data); err != nil {
		return nil, err
	}
	return parseProto(data)
}

// mostDeflation is the most bytes that one byte of a deflate stream can stand for.
const mostDeflation = 1032

func listNPZ(whole io.ReaderAt, size int64) ([]*Array, error) {
	file := &readAhead{file: whole}
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are keys here, never paths
		return nil, fmt.Errorf("the .npz archive is damaged or cut short: %w", err)
	}
	file.on = len(archive.File) > manyMembers
	archive.RegisterDecompressor(zip.Deflate, func(r io.Reader) io.ReadCloser { return flate.NewReader(bufio.NewReaderSize(r, file.bufferBytes())) })
	arrays := make([]*Array, len(archive.File))
	for i, member := range archive.File {
		a := &Array{Name: strings.TrimSuffix(member.Name, ".npy"), summed: true, open: func() (io.Reader, error) { return member.Open() }}
		most := member.CompressedSize64 * mostDeflation
		start, err := member.DataOffset()
		if member.Method == zip.Store {
			a.plain, most = io.NewSectionReader(file, start, size-start), member.CompressedSize64
		}
		if err != nil || member.CompressedSize64 > uint64(size) || (member.UncompressedSize64 > most && member.Method <= zip.Deflate) {
			return nil, fmt.Errorf("the .npz archive is damaged or cut short, at array %q", a.Name)
		}
		a.Err, arrays[i] = a.readHeader(int64(member.UncompressedSize64)), a
	}
	return arrays, nil
}

func parseProto(data []byte) ([]*Array, error) {
	proto, err := onnxwire.DecodeTensor(data)
	if errors.Is(err, onnxwire.ErrTruncated) && (data[0] == protoDimsTag || data[0] == protoTypeTag) {
		return nil, err
	}
	if err != nil || proto.DataType == onnxwire.Undefined {
		return nil, ErrUnknownFormat
	}
	constant, err := proto.Constant()
	if err != nil {
		return nil, err
	}
	t, err := constant.Load()
	if err != nil {
		return nil, err
	}
	t = t.Clone()
	normalizeBools(t)
	return []*Array{{Name: proto.Name, DType: t.DType, Shape: t.Shape, whole: t}}, nil
}

// A TensorProto starts with its dimensions or, if it has none, with its type.
const (
	protoDimsTag = 0x08
	protoTypeTag = 0x10
)

// normalizeBools makes every true a 1, as kernels assume.
func normalizeBools(t *ir.Tensor) {
	if t.DType == ir.Bool {
		for i, b := range t.Data {
			t.Data[i] = min(b, 1)
		}
	}
}
