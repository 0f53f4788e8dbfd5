package tensorfile

import (
	"archive/zip"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/seam/seam/ir"
)

const blockBytes = 128 << 10

// Array is a tensor in a file, which is read whole or a part at a time. It is not safe for
// concurrent use.
type Array struct {
	Name  string
	DType ir.DType
	Shape []int
	// Err says why a member of an archive is no tensor: it may hold strings, say.
	Err error

	header       npyHeader
	start, bytes int64 // of the data in the .npy file
	open         func() (io.Reader, error)
	plain        io.ReaderAt // the .npy file, unless it is compressed
	summed       bool        // it has a checksum that is not yet verified

	stream   io.Reader // what open gave
	position int64
	whole    *ir.Tensor
}

// Numeric returns those of the arrays that are tensors.
func Numeric(arrays []*Array) []*Array {
	return slices.DeleteFunc(slices.Clone(arrays), func(a *Array) bool { return a.Err != nil })
}

// readHeader also compares the shape with the size of the .npy file, before anything is allocated.
func (a *Array) readHeader(size int64) error {
	r, err := a.open()
	if err != nil {
		return err
	}
	text, start, err := readHeaderText(r)
	if err == nil {
		a.header, err = parseHeader(text)
	}
	if err != nil {
		return err
	}
	a.DType, a.Shape, a.start = a.header.dtype, a.header.shape, int64(start)
	needed := float64(a.DType.Size())
	for _, side := range a.Shape {
		needed *= float64(side)
	}
	if !(needed <= float64(size-a.start)) || needed == 0 {
		if err := ir.TypeOf(a.DType, a.Shape...).Check(); err != nil {
			return err
		}
	}
	if needed > float64(size-a.start) {
		return fmt.Errorf("%w: shape %v needs %.0f bytes, and %d are there", errCutShort, a.Shape, needed, size-a.start)
	}
	a.bytes = int64(needed)
	return nil
}

// Load reads the whole array, and verifies its checksum.
func (a *Array) Load() (*ir.Tensor, error) {
	if a.Err != nil || a.whole != nil {
		return a.whole, a.Err
	}
	defer a.Release()
	t, err := a.Part(0, a.Shape)
	if err == nil {
		err = a.Verify(context.Background())
	}
	return t, err
}

// Sequential reports whether a part can only be reached by reading what lies before it.
func (a *Array) Sequential() bool { return a.open != nil && (a.plain == nil || a.columnMajor()) }

func (a *Array) columnMajor() bool { return a.header.fortran && len(a.Shape) > 1 }

// Part cuts the array into equal parts of a shape along its first axis, and reads one of them.
// Parts are read fastest in rising order. An array in Fortran order has none that lie together,
// so it is read whole, and kept until Release.
func (a *Array) Part(index int, shape []int) (*ir.Tensor, error) {
	if err := ir.TypeOf(a.DType, shape...).Check(); err != nil {
		return nil, err
	}
	if a.whole == nil && a.columnMajor() {
		if err := a.transpose(); err != nil {
			return nil, explain(err)
		}
	}
	if a.whole != nil && slices.Equal(shape, a.Shape) {
		return a.whole, nil
	}
	t := ir.NewTensor(a.DType, shape...)
	from := int64(index) * int64(len(t.Data))
	if a.whole != nil {
		copy(t.Data, a.whole.Data[from:])
		return t, nil
	}
	if err := a.readAt(t.Data, a.start+from); err != nil {
		return nil, explain(err)
	}
	a.toNative(t)
	return t, nil
}

func (a *Array) toNative(t *ir.Tensor) {
	if a.header.bigEndian {
		for element := range slices.Chunk(t.Data, t.DType.Size()) {
			slices.Reverse(element)
		}
	}
	normalizeBools(t)
}

func (a *Array) transpose() error {
	if err := ir.TypeOf(a.DType, a.Shape...).Check(); err != nil {
		return err
	}
	t := ir.NewTensor(a.DType, a.Shape...)
	err := a.seek(a.start)
	if err == nil {
		err = readColumnMajor(t, readerFunc(a.read))
	}
	if err == nil {
		a.toNative(t)
		a.whole = t
	}
	return err
}

// readAt goes through the stream where it must, and where that saves Verify from reading the
// same bytes again.
func (a *Array) readAt(p []byte, at int64) error {
	if len(p) == 0 {
		return nil
	}
	if a.plain != nil && (!a.summed || at != max(a.position, a.start)) {
		_, err := a.plain.ReadAt(p, at)
		return err
	}
	err := a.seek(at)
	if err == nil {
		_, err = io.ReadFull(readerFunc(a.read), p)
	}
	return err
}

func (a *Array) seek(to int64) (err error) {
	if a.stream == nil || a.position > to {
		a.position = 0
		if a.stream, err = a.open(); err != nil {
			return err
		}
	}
	for block := make([]byte, min(to-a.position, blockBytes)); a.position < to && err == nil; {
		_, err = io.ReadFull(readerFunc(a.read), block[:min(to-a.position, blockBytes)])
	}
	return err
}

func (a *Array) read(p []byte) (int, error) {
	n, err := a.stream.Read(p)
	a.position += int64(n)
	return n, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// Verify reads what is left of an archive's member, to compare its checksum.
func (a *Array) Verify(ctx context.Context) (err error) {
	if !a.summed {
		return nil
	}
	err = a.seek(a.position)
	for block := make([]byte, min(max(a.start+a.bytes-a.position, 512), blockBytes)); err == nil; {
		if _, err = a.read(block); err == nil {
			err = ctx.Err()
		}
	}
	if a.summed = !errors.Is(err, io.EOF); a.summed {
		return explain(err)
	}
	return nil
}

// Release frees what reading has kept. The array can still be read.
func (a *Array) Release() {
	if a.open != nil {
		a.stream, a.position, a.whole = nil, 0, nil
	}
}

func explain(err error) error {
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case errors.Is(err, zip.ErrChecksum) || errors.Is(err, zip.ErrFormat) || errors.As(err, new(flate.CorruptInputError)):
		return fmt.Errorf("the .npz archive is damaged (%w): save it again", err)
	}
	return err
}
