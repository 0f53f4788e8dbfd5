package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

var storageKinds = map[ir.DType]vec.Kind{
	ir.F16: vec.F16, ir.BF16: vec.BF16, ir.U8: vec.U8, ir.I8: vec.I8, ir.U16: vec.U16, ir.I16: vec.I16,
}

// codec lets a kernel work in float32 on a tensor that may be stored otherwise. The zero codec is
// that of F32, and copies nothing.
type codec struct {
	vec.Encoding
	encoded bool
}

// codecOf takes F32, the 16-bit floats, and integers of 8 or 16 bits with one scale.
func codecOf(t ir.Type) (c codec, ok bool) {
	if t.Layout != "" || t.Sequence {
		return c, false
	}
	if c.Kind, c.encoded = storageKinds[t.DType]; !c.encoded || t.DType.IsFloat() {
		return c, c.encoded || t.DType == ir.F32
	}
	c.Scale, c.Zero, ok = t.Quant.Scalar()
	return c, ok
}

// codecsOf returns the codec of each value, if all have one.
func codecsOf(values ...*ir.Value) (codecs []codec, ok bool) {
	codecs = make([]codec, len(values))
	for i, v := range values {
		if codecs[i], ok = codecOf(v.Type); !ok {
			return nil, false
		}
	}
	return codecs, true
}

// piece is how many elements are decoded at a time: three such buffers fit the first-level cache.
const piece = 1536

// read returns n elements from first on. It may use one of the task's buffers.
func (c codec) read(t *task, slot int, x *ir.Tensor, first, n int) []float32 {
	dst := c.target(t, slot, x, first, n)
	if c.encoded {
		t.vec.Widen(c.Encoding, dst, x.Data[first*c.Kind.Bytes():], vec.Run(n))
	}
	return dst
}

// readRows is read for rows that start stride elements apart. It returns their new stride too.
func (c codec) readRows(t *task, slot int, x *ir.Tensor, first, n, rows, stride int) ([]float32, int) {
	if !c.encoded {
		return floatsOf(x)[first:], stride
	}
	if stride == 0 {
		return c.read(t, slot, x, first, n), 0
	}
	dst := t.scratch(slot, rows*n)
	t.vec.Widen(c.Encoding, dst, x.Data[first*c.Kind.Bytes():], vec.Block{N: n, Rows: rows, DstStride: n, XStride: stride})
	return dst, n
}

// target returns where to compute n elements from first on, before write.
func (c codec) target(t *task, slot int, y *ir.Tensor, first, n int) []float32 {
	if c.encoded {
		return t.scratch(slot, n)
	}
	return floatsOf(y)[first:][:n]
}

// write stores what was computed in a target.
func (c codec) write(t *task, y *ir.Tensor, first int, numbers []float32) {
	switch {
	case !c.encoded:
	case c.Kind == vec.F16 || c.Kind == vec.BF16:
		t.vec.Narrow(c.Encoding, y.Data[first*c.Kind.Bytes():], numbers, vec.Run(len(numbers)))
	default:
		t.vec.Requantize(c.Encoding, y.Data[first*c.Kind.Bytes():], numbers, vec.Run(len(numbers)))
	}
}

// recode changes how some elements are stored, and rounds exactly as the plain evaluation does.
func recode(t *task, to, from codec, y, x *ir.Tensor, first, end int) {
	if !to.encoded && from.encoded {
		t.vec.Widen(from.Encoding, floatsOf(y)[first:], x.Data[first*from.Kind.Bytes():], vec.Run(end-first))
		return
	}
	for ; first < end; first += piece {
		numbers := from.read(t, 0, x, first, min(piece, end-first))
		if to.encoded {
			t.vec.Narrow(to.Encoding, y.Data[first*to.Kind.Bytes():], numbers, vec.Run(len(numbers)))
		} else {
			copy(floatsOf(y)[first:], numbers)
		}
	}
}
