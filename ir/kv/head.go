package kv

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Head is one head's part of a page: values [PageSize][Dim], then keys [Dim][PageSize], so that
// both of attention's products run along vector lanes. Integer formats add fp32 scales.
type Head struct {
	Format Format
	Dim    int
	Data   []byte
}

// MaxHalf is the largest fp16 number. Larger ones are stored as it.
const MaxHalf = 65504

// HeadBytes returns the size of a Head.
func (f Format) HeadBytes(dim int) int {
	if f == F16 || f == F32 {
		return 2 * f.matrixBytes(dim)
	}
	return 2*f.matrixBytes(dim) + 2*4*PageSize
}

func (f Format) matrixBytes(dim int) int {
	return dim * PageSize * [...]int{F16: 16, I8: 8, I4: 8, F32: 32}[f] / 8
}

func (h Head) store(slot int, k, v []float32) {
	h.storeVector(v, slot*h.Dim, 1, slot)
	h.storeVector(k, PageSize*h.Dim+slot, PageSize, PageSize+slot)
}

func (h Head) load(slot int, k, v []float32) {
	h.loadVector(v, slot*h.Dim, 1, slot)
	h.loadVector(k, PageSize*h.Dim+slot, PageSize, PageSize+slot)
}

func (h Head) storeVector(x []float32, at, stride, scaleIndex int) {
	var peak float32
	for _, v := range x {
		peak = max(peak, v, -v)
	}
	for i, v := range x {
		switch at := at + i*stride; h.Format {
		case F32:
			binary.LittleEndian.PutUint32(h.Data[4*at:], math.Float32bits(v))
		case F16:
			binary.LittleEndian.PutUint16(h.Data[2*at:], float16.Fromfloat32(min(max(v, -MaxHalf), MaxHalf)).Bits())
		default:
			h.Data[at] = byte(int8(math.RoundToEven(float64(v / max(peak, 1e-30) * 127))))
			binary.LittleEndian.PutUint32(h.Data[2*h.Format.matrixBytes(h.Dim)+4*scaleIndex:], math.Float32bits(peak/127))
		}
	}
}

func (h Head) loadVector(x []float32, at, stride, scaleIndex int) {
	for i := range x {
		switch at := at + i*stride; h.Format {
		case F32:
			x[i] = math.Float32frombits(binary.LittleEndian.Uint32(h.Data[4*at:]))
		case F16:
			x[i] = float16.Frombits(binary.LittleEndian.Uint16(h.Data[2*at:])).Float32()
		default:
			scale := binary.LittleEndian.Uint32(h.Data[2*h.Format.matrixBytes(h.Dim)+4*scaleIndex:])
			x[i] = float32(int8(h.Data[at])) * math.Float32frombits(scale)
		}
	}
}
