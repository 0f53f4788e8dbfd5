package gemm

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/vec"
)

// portableColumns is how many sums plain Go keeps in registers.
const portableColumns = 8

// runPortable takes the methods single and pairs.
func (s *strip) runPortable() {
	for column := 0; column < s.columns; column += portableColumns {
		n, weights := min(portableColumns, s.columns-column), s.weightsFrom(column).data
		for row := range s.rows {
			var sums [portableColumns]float32
			a := s.a.from(row, 0).data[:4*s.depth]
			copy(sums[:n], vec.As[float32](s.start.from(row, column).data))
			if s.method == single {
				addProducts(&sums, vec.As[float32](a), vec.As[float32](weights))
			} else {
				addPairs((*[portableColumns]int32)(vec.As[int32](sums[:])), vec.As[int16](a), vec.As[int16](weights))
			}
			s.finish(sums[:n], row, column)
		}
	}
}

func addProducts(sums *[portableColumns]float32, a, weights []float32) {
	s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	for k, x := range a {
		w := (*[portableColumns]float32)(weights[k*PanelRows:])
		s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
		s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
	}
	*sums = [...]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

func addPairs(sums *[portableColumns]int32, a, weights []int16) {
	for k := 0; k < len(a); k += 2 {
		x, y, w := int32(a[k]), int32(a[k+1]), (*[2 * portableColumns]int16)(weights[k*PanelRows:])
		for i := range sums {
			sums[i] += x*int32(w[2*i]) + y*int32(w[2*i+1])
		}
	}
}

func (s *strip) finish(sums []float32, row, column int) {
	addend := vec.As[float32](s.addend.from(row, column).data)
	for i := range sums {
		if s.scale != nil {
			sums[i] = float32(int32(math.Float32bits(sums[i]))) * s.scale[column+i]
		}
		if s.addend.data != nil {
			sums[i] += addend[i]
		}
		if s.clips {
			sums[i] = min(max(sums[i], s.low), s.high)
		}
	}
	copy(vec.As[float32](s.c.from(row, column).data)[:len(sums)], sums)
}

func spreadPortable(dst []int16, x []int8, zeros *[PanelRows]int32, steps int) {
	for step := range steps {
		for row, zero := range zeros {
			for i, code := range x[4*(step*PanelRows+row):][:4] {
				dst[2*((2*step+i/2)*PanelRows+row)+i%2] = int16(int32(code) - zero)
			}
		}
	}
}

func unpackPortable(dst []int8, x, factors []byte, blocks, lines int) {
	for i, pair := range x[:blocks*lines*stepBytes] {
		line, at := i/stepBytes, i%stepBytes
		factor := int8(factors[line/lines*PanelRows+at/4])
		dst[2*line*stepBytes+at], dst[(2*line+1)*stepBytes+at] = int8(pair<<4)>>4*factor, int8(pair)>>4*factor
	}
}

func dequantizePortable(dst []float32, x []int8, zeros *[PanelRows]int32, scales *[PanelRows]float32, steps int) {
	for i, code := range x[:steps*stepBytes] {
		row := i % stepBytes / 4
		dst[(i/stepBytes*4+i%4)*PanelRows+row] = float32(int32(code)-zeros[row]) * scales[row]
	}
}
