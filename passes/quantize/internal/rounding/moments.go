package rounding

import "slices"

// Product sets c[m,n] to a[m,k] times b[n,k] transposed. All the heavy arithmetic of this
// package goes through one, so that it can run on tuned kernels.
type Product func(c, a, b []float32, m, n, k int)

const (
	// maxSegment is the most columns whose correlations are kept together. Wider inputs
	// are cut into segments, which bounds memory and the cost of factoring.
	maxSegment = 2304
	// batchRows is how many input vectors are gathered for one product.
	batchRows = 256
	// stripe is how many rows of a symmetric product are computed at a time.
	stripe = 192
)

// Moments accumulates the mean and the second moments of a layer's input vectors.
type Moments struct {
	product  Product
	sum      []float64
	weight   float64 // the sum of the vectors' weights
	count    int
	segments []segment
	pending  []float32 // [columns, batchRows]
	held     int
}

// segment holds the lower triangle of the summed outer products of a span of columns.
type segment struct {
	start, size int
	outer       []float32 // packed: row i starts at i(i+1)/2
}

func (s segment) at(i, j int) float32 {
	i, j = max(i, j), min(i, j)
	return s.outer[i*(i+1)/2+j]
}

// MomentBytes returns the memory that the moments of that many columns take.
func MomentBytes(columns int) int { return 4 * columns * (min(columns, maxSegment)/2 + batchRows) }

// NewMoments returns empty moments.
func NewMoments(columns int, product Product) *Moments {
	m := &Moments{product: product, sum: make([]float64, columns)}
	parts := (columns + maxSegment - 1) / maxSegment
	for p := range parts {
		start := p * columns / parts
		size := (p+1)*columns/parts - start
		m.segments = append(m.segments, segment{start, size, make([]float32, size*(size+1)/2)})
	}
	return m
}

// Add counts one input vector, whose errors matter emphasis times as much in amplitude
// as an ordinary one's.
func (m *Moments) Add(x []float32, emphasis float32) {
	if m.pending == nil {
		m.pending = make([]float32, len(m.sum)*batchRows)
	}
	for c, value := range x {
		m.pending[c*batchRows+m.held] = value * emphasis
		m.sum[c] += float64(value * emphasis * emphasis)
	}
	m.weight += float64(emphasis * emphasis)
	m.count++
	if m.held++; m.held == batchRows {
		m.flush()
	}
}

func (m *Moments) flush() {
	for c := range m.sum {
		clear(m.pending[c*batchRows:][m.held:batchRows])
	}
	for _, s := range m.segments {
		lowerProduct(m.product, m.pending[s.start*batchRows:], s.size, batchRows, func(i int, row []float32) {
			dst := s.outer[i*(i+1)/2:][:len(row)]
			for j, x := range row {
				dst[j] += x
			}
		})
	}
	m.held = 0
}

// lowerProduct hands visit each row, up to the diagonal, of a[n,k] times its transpose.
func lowerProduct(product Product, a []float32, n, k int, visit func(i int, row []float32)) {
	c := borrow(stripe * n)
	defer giveBack(c)
	for from := 0; from < n; from += stripe {
		to := min(from+stripe, n)
		product((*c)[:(to-from)*to], a[from*k:to*k], a[:to*k], to-from, to, k)
		for i := from; i < to; i++ {
			visit(i, (*c)[(i-from)*to:][:i+1])
		}
	}
}

// Finish counts what is still held back. It must follow the last Add.
func (m *Moments) Finish() {
	if m.held > 0 {
		m.flush()
	}
	m.pending = nil
}

// Empty reports whether no vector with any weight was counted.
func (m *Moments) Empty() bool { return m.weight == 0 }

// Mean returns the mean input.
func (m *Moments) Mean() []float32 {
	mean := make([]float32, len(m.sum))
	for c, sum := range m.sum {
		mean[c] = float32(sum / m.weight)
	}
	return mean
}

// Power returns each column's mean square, raised a little so that a column that was
// silent in calibration still counts.
func (m *Moments) Power() []float32 {
	power := make([]float32, 0, len(m.sum))
	for _, s := range m.segments {
		for i := range s.size {
			power = append(power, s.at(i, i)/float32(m.weight))
		}
	}
	typical := slices.Sorted(slices.Values(power))[len(power)/2]
	least := max(0.01*typical, 1e-8*slices.Max(power), 1e-30)
	for c := range power {
		power[c] += least
	}
	return power
}
