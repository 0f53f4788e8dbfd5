package quantized

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/internal/formats/safetensors"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

var elementBytes = map[string]int{"U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E8M0": 1, "F16": 2, "BF16": 2, "F32": 4, "I32": 4, "I64": 8}

var scaleTypes = []string{"F32", "F16", "BF16", "F8_E4M3", "F8_E8M0", "U8"}

// stored is one of the tensors that make up a weight. Its data has the length that its shape says.
type stored struct {
	*safetensors.Tensor
	name string
}

func (t *stored) count() int { return len(t.Data) / elementBytes[t.DType] }

// scale returns element i of a tensor of scaleTypes. A plain byte is a biased exponent.
func (t *stored) scale(i int) float32 {
	switch t.DType {
	case "F32":
		return layout.Float32.Load(t.Data[4*i:])
	case "F16":
		return layout.Float16.Load(t.Data[2*i:])
	case "BF16":
		return layout.BFloat16.Load(t.Data[2*i:])
	case "F8_E4M3":
		return layout.E4M3(t.Data[i])
	}
	return float32(math.Ldexp(1, int(t.Data[i])-127))
}

// integers returns the elements of a tensor of I32 or I64.
func (t *stored) integers() []int {
	values := make([]int, t.count())
	for i := range values {
		if t.DType == "I32" {
			values[i] = int(int32(binary.LittleEndian.Uint32(t.Data[4*i:])))
		} else {
			values[i] = int(binary.LittleEndian.Uint64(t.Data[8*i:]))
		}
	}
	return values
}

// IsZero reports whether t is a tensor in which no bit is set.
func IsZero(t *safetensors.Tensor) bool {
	return t != nil && !slices.ContainsFunc(t.Data, func(b byte) bool { return b != 0 })
}

// parts hands out the tensors of one weight, and removes them from the folder's. It keeps its first error.
type parts struct {
	tensors map[string]*safetensors.Tensor
	prefix  string
	err     error
}

func (p *parts) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format+": the files are damaged, or do not belong to this config.json", args...)
	}
}

// optional returns nil for a tensor that is absent or wrong.
func (p *parts) optional(suffix string, types ...string) *stored {
	name := p.prefix + suffix
	t := p.tensors[name]
	delete(p.tensors, name)
	switch {
	case t == nil:
	case !slices.Contains(types, t.DType):
		p.fail("tensor %s has the type %s, and Seam reads %v there", name, t.DType, types)
	case len(t.Shape) > ir.MaxRank || len(t.Data) == 0 || slices.ContainsFunc(t.Shape, func(n int) bool { return n < 1 }) ||
		ir.Count(append([]int{elementBytes[t.DType]}, t.Shape...)) != len(t.Data):
		p.fail("tensor %s has %d bytes, which is no %v of %s", name, len(t.Data), t.Shape, t.DType)
	default:
		return &stored{t, name}
	}
	return nil
}

func (p *parts) required(suffix string, types ...string) *stored {
	t := p.optional(suffix, types...)
	if t == nil {
		p.fail("the tensor %s is missing", p.prefix+suffix)
	}
	return t
}

func (p *parts) expect(t *stored, shape ...int) {
	if !slices.Equal(t.Shape, shape) {
		p.fail("tensor %s has the shape %v, but its weight and quantization_config ask for %v", t.name, t.Shape, shape)
	}
}

// streams is a matrix of 32-bit words, in which each line is a stream of fields, lowest bit first. A field
// may go on in the next word.
type streams struct {
	data               []byte
	bits               int
	lineStep, wordStep int // in bytes
}

func inRows(t *stored, bits int) streams    { return streams{t.Data, bits, 4 * t.Shape[1], 4} }
func inColumns(t *stored, bits int) streams { return streams{t.Data, bits, 4, 4 * t.Shape[1]} }

func wordsFor(fields, bits int) int { return ceilDiv(fields*bits, 32) }

// along reads the first fields of a line.
func (s streams) along(line int, dst []uint8) {
	var held uint64
	at, count, mask := line*s.lineStep, 0, uint8(1<<s.bits-1)
	for i := range dst {
		if count < s.bits {
			held |= uint64(binary.LittleEndian.Uint32(s.data[at:])) << count
			at, count = at+s.wordStep, count+32
		}
		dst[i] = uint8(held) & mask
		held, count = held>>s.bits, count-s.bits
	}
}

// across reads one field of each of the first lines.
func (s streams) across(field int, dst []uint8) {
	at, shift, mask := field*s.bits/32*s.wordStep, field*s.bits%32, uint8(1<<s.bits-1)
	for i := range dst {
		bits := binary.LittleEndian.Uint32(s.data[at:]) >> shift
		if shift+s.bits > 32 {
			bits |= binary.LittleEndian.Uint32(s.data[at+s.wordStep:]) << (32 - shift)
		}
		dst[i], at = uint8(bits)&mask, at+s.lineStep
	}
}

func ceilDiv(a, b int) int { return (a-1)/b + 1 }
