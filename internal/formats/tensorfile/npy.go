package tensorfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/ir"
)

const (
	npyMagic       = "\x93NUMPY"
	npyAlign       = 64
	maxHeaderBytes = 1 << 16
)

var errCutShort = errors.New("the file is cut short")

// numpyTypes gives each type that NumPy has its code and its name there.
var numpyTypes = map[ir.DType]struct{ code, name string }{
	ir.F16: {"f2", "float16"}, ir.F32: {"f4", "float32"}, ir.F64: {"f8", "float64"},
	ir.I8: {"i1", "int8"}, ir.I16: {"i2", "int16"}, ir.I32: {"i4", "int32"}, ir.I64: {"i8", "int64"},
	ir.U8: {"u1", "uint8"}, ir.U16: {"u2", "uint16"}, ir.U32: {"u4", "uint32"}, ir.U64: {"u8", "uint64"},
	ir.Bool: {"b1", "bool"},
}

// nearestNumPyType returns d or, if NumPy lacks it, a wider type that holds all its values.
func nearestNumPyType(d ir.DType) ir.DType {
	switch _, ok := numpyTypes[d]; {
	case ok:
		return d
	case d.IsFloat():
		return ir.F32
	case d.IsUnsigned():
		return ir.U8
	}
	return ir.I8
}

// The header is a Python dictionary with these three keys, in any order.
var (
	descrField   = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	fortranField = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeField   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

type npyHeader struct {
	dtype     ir.DType
	shape     []int
	bigEndian bool
	fortran   bool
}

// readHeaderText also returns how many bytes come before the data.
func readHeaderText(r io.Reader) (string, int, error) {
	var start [len(npyMagic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return "", 0, errCutShort
	}
	if string(start[:len(npyMagic)]) != npyMagic {
		return "", 0, ErrUnknownFormat
	}
	var length [4]byte
	width := len(length)
	if start[len(npyMagic)] == 1 {
		width = 2
	}
	if _, err := io.ReadFull(r, length[:width]); err != nil {
		return "", 0, errCutShort
	}
	n := binary.LittleEndian.Uint32(length[:])
	if n > maxHeaderBytes {
		return "", 0, fmt.Errorf("the .npy header is over %d bytes", maxHeaderBytes)
	}
	text := make([]byte, n)
	if _, err := io.ReadFull(r, text); err != nil {
		return "", 0, errCutShort
	}
	return string(text), len(start) + width + len(text), nil
}

func parseHeader(text string) (h npyHeader, err error) {
	descr := descrField.FindStringSubmatch(text)
	fortran := fortranField.FindStringSubmatch(text)
	shape := shapeField.FindStringSubmatch(text)
	if fortran == nil || shape == nil {
		return h, errors.New("the .npy header is damaged")
	}
	if descr == nil {
		return h, errors.New("the array holds records: save each field as its own array")
	}
	h.bigEndian, h.fortran = descr[1] == ">", fortran[1] == "True"
	for d, known := range numpyTypes {
		if known.code == descr[2] {
			h.dtype = d
		}
	}
	if h.dtype == ir.Invalid {
		return h, fmt.Errorf("the array has dtype %q: save real numbers or bool, such as with astype('float32')", descr[2])
	}
	for word := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		size, err := strconv.Atoi(strings.TrimSuffix(word, "L")) // Python 2 wrote longs so
		if err != nil || size < 0 {
			return h, fmt.Errorf("the .npy header has the impossible shape %q", shape[1])
		}
		h.shape = append(h.shape, size)
	}
	return h, nil
}

// readColumnMajor fills t from r, in which the first axis varies fastest.
func readColumnMajor(t *ir.Tensor, r io.Reader) error {
	size, strides := t.DType.Size(), ir.Strides(t.Shape)
	index, block, at := make([]int, len(t.Shape)), make([]byte, min(len(t.Data), blockBytes)), 0
	for left := len(t.Data); left > 0; left -= len(block) {
		block = block[:min(len(block), left)]
		if _, err := io.ReadFull(r, block); err != nil {
			return err
		}
		for element := range slices.Chunk(block, size) {
			copy(t.Data[at*size:], element)
			for axis, length := range t.Shape {
				if index[axis], at = index[axis]+1, at+strides[axis]; index[axis] < length {
					break
				}
				index[axis], at = 0, at-length*strides[axis]
			}
		}
	}
	return nil
}

// WriteNPY writes t as numpy.save would. A quantized tensor is written as the numbers that
// it stands for, and a type that NumPy lacks is widened without loss to float32 or to 8 bits.
func WriteNPY(w io.Writer, t *ir.Tensor) error {
	if t.Items != nil {
		return errors.New("a sequence of tensors does not fit in one .npy file")
	}
	t, err := t.Plain()
	if err != nil {
		return err
	}
	if wide := nearestNumPyType(t.DType); wide != t.DType {
		t = ir.FromFloats(wide, t.Floats(), t.Shape...)
	}
	if _, err := w.Write(headerOf(t)); err != nil {
		return err
	}
	_, err = w.Write(t.Data)
	return err
}

func headerOf(t *ir.Tensor) []byte {
	order := "<"
	if t.DType.Size() == 1 {
		order = "|"
	}
	sizes := make([]string, len(t.Shape))
	for i, size := range t.Shape {
		sizes[i] = strconv.Itoa(size)
	}
	shape := strings.Join(sizes, ", ")
	if len(sizes) == 1 {
		shape += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, numpyTypes[t.DType].code, shape)
	header := []byte(npyMagic + "\x01\x00")
	used := len(header) + len("NN") + len(text) + len("\n")
	text += strings.Repeat(" ", (npyAlign-used%npyAlign)%npyAlign) + "\n"
	return append(binary.LittleEndian.AppendUint16(header, uint16(len(text))), text...)
}
