// Package tensorfile reads tensors as NumPy (.npy, .npz) and ONNX (.pb) save them, writes
// .npy, and fits a tensor to the element type that a model wants.
package tensorfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/seam/seam/internal/lfs"
	"github.com/seam/seam/internal/onnxwire"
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
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	tensors, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, nil
}

// Parse is Read for a file's contents. The tensors share no memory with data.
func Parse(data []byte) ([]Named, error) {
	switch {
	case len(data) == 0:
		return nil, errors.New("the file is empty")
	case bytes.HasPrefix(data, []byte(npyMagic)):
		t, err := readNPY(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return []Named{{Tensor: t}}, nil
	case bytes.HasPrefix(data, []byte(zipMagic)):
		return parseNPZ(data)
	}
	if err := lfs.Refuse("this", data); err != nil {
		return nil, err
	}
	return parseProto(data)
}

func parseNPZ(data []byte) ([]Named, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are keys here, never paths
		return nil, fmt.Errorf("the .npz archive is damaged or cut short: %w", err)
	}
	tensors := make([]Named, len(archive.File))
	room := ir.MaxTensorBytes
	for i, file := range archive.File {
		if file.UncompressedSize64 > uint64(room) {
			return nil, fmt.Errorf("the archive unpacks to over %d GiB", ir.MaxTensorBytes>>30)
		}
		room -= int(file.UncompressedSize64)
		tensors[i].Name = strings.TrimSuffix(file.Name, ".npy")
		if tensors[i].Tensor, err = readMember(file); err != nil {
			return nil, fmt.Errorf("array %q: %w", tensors[i].Name, err)
		}
	}
	return tensors, nil
}

func readMember(file *zip.File) (*ir.Tensor, error) {
	r, err := file.Open()
	if err != nil {
		return nil, err
	}
	t, err := readNPY(r)
	return t, errors.Join(err, r.Close())
}

func parseProto(data []byte) ([]Named, error) {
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
	return []Named{{proto.Name, t}}, nil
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
