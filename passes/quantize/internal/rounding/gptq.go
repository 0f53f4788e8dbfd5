package rounding

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// panel is how many columns are factored, or rounded, between two matrix products.
const panel = 64

// Rounder rounds weights by GPTQ: column by column, the strongest input first, with each
// rounding error made up for in the columns still to come, as far as their inputs
// correlate with it.
//
// With the inputs' moments factored as L times its transpose, the output error of weight
// errors e is the norm of e times L. Going from the last column to the first, each
// column's target is what cancels that column of the product.
type Rounder struct {
	product Product
	factors []factor
}

type factor struct {
	order []int     // columns, the weakest first
	lower []float32 // L over that order, row-major, each column divided by its diagonal
}

// Rounder factors the moments. If centred is set, the mean's share of the error is left
// for the caller to take out of a bias.
func (m *Moments) Rounder(centred bool) *Rounder {
	r := &Rounder{product: m.product}
	power, mean := m.Power(), m.Mean()
	if !centred {
		clear(mean)
	}
	for _, s := range m.segments {
		f := factor{order: make([]int, s.size), lower: make([]float32, s.size*s.size)}
		for i := range f.order {
			f.order[i] = s.start + i
		}
		slices.SortStableFunc(f.order, func(a, b int) int { return cmp.Compare(power[a], power[b]) })
		// Few samples for many columns show correlations that are chance. Damping shrinks them.
		for damping := min(0.01+0.15*float32(s.size)/float32(m.count), 1); ; damping *= 10 {
			m.covariance(f, s, mean, power, damping)
			if cholesky(f.lower, s.size, m.product) {
				break
			}
			if damping > 100 {
				clear(f.lower) // the moments overflowed: round to the nearest
				break
			}
		}
		r.factors = append(r.factors, f)
	}
	return r
}

func (m *Moments) covariance(f factor, s segment, mean, power []float32, damping float32) {
	perWeight := float32(1 / m.weight)
	for i, a := range f.order {
		row := f.lower[i*s.size:]
		for j, b := range f.order[:i] {
			row[j] = s.at(a-s.start, b-s.start)*perWeight - mean[a]*mean[b]
		}
		variance := max(power[a]-mean[a]*mean[a], 0)
		row[i] = variance*(1+damping) + 1e-4*power[a]
	}
}

// cholesky factors the lower triangle of a[n,n] in place, and divides each column by its
// diagonal. It reports whether a was positive definite.
func cholesky(a []float32, n int, product Product) bool {
	below := make([]float32, n*panel)
	for from := 0; from < n; from += panel {
		to := min(from+panel, n)
		solve := func(i int) {
			row := a[i*n:]
			for j := from; j < min(i, to); j++ {
				row[j] = (row[j] - dot(row[from:j], a[j*n+from:])) / a[j*n+j]
			}
		}
		for i := from; i < to; i++ {
			solve(i)
			pivot := a[i*n+i] - dot(a[i*n+from:i*n+i], a[i*n+from:])
			if !(pivot > 0 && pivot < math.MaxFloat32) {
				return false
			}
			a[i*n+i] = float32(math.Sqrt(float64(pivot)))
		}
		Parallel(n-to, func(first, last int) {
			for i := first; i < last; i++ {
				solve(to + i)
				copy(below[i*panel:], a[(to+i)*n:][from:to])
			}
		})
		lowerProduct(product, below, n-to, panel, func(i int, row []float32) {
			dst := a[(to+i)*n+to:][:len(row)]
			for j, x := range row {
				dst[j] -= x
			}
		})
	}
	for i := range n {
		for j := range i {
			a[i*n+j] /= a[j*n+j]
		}
	}
	return true
}

func dot(a, b []float32) float32 {
	var s0, s1, s2, s3 float32
	for b = b[:len(a)]; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
	}
	for i, x := range a {
		s0 += x * b[i]
	}
	return s0 + s1 + s2 + s3
}

// Round returns w's codes on the grid.
func (r *Rounder) Round(w Matrix, g *Grid) []int8 {
	const band = 2048 // rows at a time, to bound scratch memory
	codes := make([]int8, len(w.Data))
	for _, f := range r.factors {
		for first := 0; first < w.Rows; first += band {
			s := sweep{f, w, g, codes, first, min(band, w.Rows-first)}
			s.run(r.product)
		}
	}
	return codes
}

// sweep rounds one segment of a band of rows.
type sweep struct {
	factor
	w           Matrix
	grid        *Grid
	codes       []int8
	first, rows int
}

func (s sweep) run(product Product) {
	n := len(s.order)
	owed := make([]float32, s.rows*n) // what the columns done so far ask of the others
	update := make([]float32, s.rows*n)
	errs, upper := make([]float32, s.rows*panel), make([]float32, n*panel)
	for to := n; to > 0; to -= panel {
		from := max(to-panel, 0)
		for j := from; j < to; j++ {
			for k := range j {
				upper[k*panel+j-from] = s.lower[j*n+k]
			}
		}
		Parallel(s.rows, func(first, last int) {
			for r := first; r < last; r++ {
				s.roundPanel(s.first+r, from, owed[r*n:][from:to], errs[r*panel:][:to-from], upper[from*panel:])
			}
		})
		if from == 0 {
			return
		}
		product(update[:s.rows*from], errs, upper[:from*panel], s.rows, from, panel)
		for r := range s.rows {
			dst := owed[r*n:][:from]
			for k, x := range update[r*from:][:from] {
				dst[k] += x
			}
		}
	}
}

func (s sweep) roundPanel(row, from int, owed, errs, upper []float32) {
	scales := s.grid.Scales[row*s.grid.BlocksInRow(s.w.Columns):]
	for k := len(errs) - 1; k >= 0; k-- {
		column := s.order[from+k]
		at := row*s.w.Columns + column
		weight, scale := s.w.Data[at], scales[uint32(column)/uint32(s.grid.Block)]
		target := weight + owed[k] + dot(errs[k+1:], upper[k*panel+k+1:])
		code := s.grid.code(target * inverse(scale))
		s.codes[at], errs[k] = int8(code), weight-code*scale
	}
}

var buffers = sync.Pool{New: func() any { return new([]float32) }}

// borrow returns scratch space of n floats, with any contents.
func borrow(n int) *[]float32 {
	buffer := buffers.Get().(*[]float32)
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return buffer
}

func giveBack(buffer *[]float32) { buffers.Put(buffer) }
