package vec

import (
	"unsafe"

	"github.com/x448/float16"
)

// Transform is one axis of Winograd's F(4, 3), which gives 4 results of a filter of 3 taps from 6
// products. It maps 6 runs of N elements to 6, before the products, or to 4, after them, and does so
// Count times. Strides are between the runs of one time, and steps between the times.
type Transform struct {
	After              bool
	N, Count           int
	DstStride, XStride int
	DstStep, XStep     int

	args transforming
}

// transforming is what the assembly reads. Distances count bytes.
type transforming struct {
	dst, x                                       uintptr
	n, count, dstStride, xStride, dstStep, xStep int
}

var winogradMatrices = [2][][6]float32{
	{{4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0}, {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}},
	{{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}},
}

// filterMatrix maps a filter's 3 taps to the 6 factors that go with Transform.
var filterMatrix = [6][3]float32{
	{1.0 / 4, 0, 0}, {-1.0 / 6, -1.0 / 6, -1.0 / 6}, {-1.0 / 6, 1.0 / 6, -1.0 / 6},
	{1.0 / 24, 1.0 / 12, 1.0 / 6}, {1.0 / 24, -1.0 / 12, 1.0 / 6}, {0, 0, 1},
}

// WinogradFilters writes one row of the 6 by 6 factors of filters of 3 by 3 taps. x has a run for each
// tap, of float32 or else of F16, and dst gets one for each factor. b.N is a multiple of 16, and b.Rows is unused.
func (k *Kernels) WinogradFilters(dst []float32, x []byte, half bool, row int, b Block) {
	down, kind, size := filterMatrix[row], 0, 4
	if half {
		kind, size = 1, 2
	}
	_, _ = dst[5*b.DstStride+b.N-1], x[(8*b.XStride+b.N)*size-1]
	if k.winogradFilters[kind] != nil {
		k.winogradFilters[kind](dst, x, b.N, b.DstStride, b.XStride, down[0], down[1], down[2])
		return
	}
	for i := range b.N {
		var sums [3]float32
		for tap := range 9 {
			if half {
				sums[tap%3] += down[tap/3] * float16.Frombits(As[uint16](x)[tap*b.XStride+i]).Float32()
			} else {
				sums[tap%3] += down[tap/3] * As[float32](x)[tap*b.XStride+i]
			}
		}
		for j, across := range &filterMatrix {
			dst[j*b.DstStride+i] = across[0]*sums[0] + across[1]*sums[1] + across[2]*sums[2]
		}
	}
}

// Winograd applies a transform of at least one element, which should not be on the stack. dst must not be x.
func (k *Kernels) Winograd(t *Transform, dst, x []float32) {
	side := 0
	if t.After {
		side = 1
	}
	matrix := winogradMatrices[side]
	_, _ = dst[(t.Count-1)*t.DstStep+(len(matrix)-1)*t.DstStride+t.N-1], x[(t.Count-1)*t.XStep+5*t.XStride+t.N-1]
	if k.winograd[side] != nil {
		t.args = transforming{uintptr(unsafe.Pointer(&dst[0])), uintptr(unsafe.Pointer(&x[0])),
			t.N, t.Count, 4 * t.DstStride, 4 * t.XStride, 4 * t.DstStep, 4 * t.XStep}
		k.winograd[side](&t.args)
		return
	}
	for time := range t.Count {
		for r, factors := range matrix {
			sums := dst[time*t.DstStep+r*t.DstStride:][:t.N]
			clear(sums)
			for term, factor := range factors {
				for i := 0; factor != 0 && i < len(sums); i++ {
					sums[i] += factor * x[time*t.XStep+term*t.XStride+i]
				}
			}
		}
	}
}
