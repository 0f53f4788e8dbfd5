package vec

// Product is a small product of matrices, whose operands are read where they lie. It gives Rows rows of N elements,
// which start DstStride apart. Element (r, d) of its left operand is at r*ARow + d*AColumn, and the
// Depth rows of its right operand start BStride apart.
type Product struct {
	Rows, N, Depth                    int
	DstStride, ARow, AColumn, BStride int
}

// multiplying is the arguments of a product's kernel. Its strides count bytes.
type multiplying struct {
	dst, a, b                   *float32
	tiles, n, depth             int
	dstRow, aRow, aColumn, bRow int
	dstTile, aTile              int
	keep                        float32
}

// Multiplier is the memory that Multiply needs, for one thread.
type Multiplier struct{ args multiplying }

// Multiply sets dst to keep times itself, plus a times b. With keep at 0 it does not read dst.
func (k *Kernels) Multiply(m *Multiplier, dst []float32, keep float32, a, b []float32, p Product) {
	if min(p.Rows, p.N, p.Depth) < 1 || extent(p.N, p.Rows, p.DstStride) > len(dst) ||
		extent(p.N, p.Depth, p.BStride) > len(b) || (p.Rows-1)*p.ARow+(p.Depth-1)*p.AColumn >= len(a) {
		panic("vec: a product is out of range")
	}
	whole, variant := k.wholeVectors(p.N), 0
	if keep != 0 {
		variant = 1
	}
	for row, size := 0, len(k.multiply)-1; row < p.Rows && whole > 0; size-- {
		if tiles := (p.Rows - row) >> size; tiles > 0 {
			m.args = multiplying{&dst[row*p.DstStride], &a[row*p.ARow], &b[0], tiles, whole, p.Depth,
				4 * p.DstStride, 4 * p.ARow, 4 * p.AColumn, 4 * p.BStride, 4 * p.DstStride << size, 4 * p.ARow << size, keep}
			k.multiply[size][variant](&m.args)
			row += tiles << size
		}
	}
	for r := 0; r < p.Rows && whole < p.N; r++ {
		rest := dst[r*p.DstStride:][whole:p.N]
		if keep == 0 {
			clear(rest)
		}
		for i := range rest {
			rest[i] *= keep
		}
		for d := range p.Depth {
			factor := a[r*p.ARow+d*p.AColumn]
			for i, x := range b[d*p.BStride:][whole:p.N] {
				rest[i] += factor * x
			}
		}
	}
}

func (k *Kernels) wholeVectors(n int) int {
	if k.lanes == 0 {
		return 0
	}
	return n &^ (k.lanes - 1)
}

// Filter convolves along rows: row r of dst is bias, plus the sum over the taps t of row t of weights times
// row r+t of x. Every row has len(bias) elements, and rows start stride apart.
func (k *Kernels) Filter(dst, x, weights, bias []float32, rows, taps, stride int) {
	n := len(bias)
	if extent(n, rows, stride) > len(dst) || extent(n, rows+taps-1, stride) > len(x) || extent(n, taps, stride) > len(weights) {
		panic("vec: a filter is out of range")
	}
	whole := k.wholeVectors(n)
	if whole > 0 {
		k.filter(dst, x, weights, bias, whole, rows, taps, stride)
	}
	for r := 0; r < rows && whole < n; r++ {
		rest := dst[r*stride:][whole:n]
		copy(rest, bias[whole:])
		for t := range taps {
			for i, w := range weights[t*stride:][whole:n] {
				rest[i] += w * x[(r+t)*stride+whole+i]
			}
		}
	}
}
