// Package rounding turns a float matrix into integers: it searches for scales, and rounds
// either to the nearest or, given the statistics of the matrix's inputs, by GPTQ.
package rounding

import (
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/x448/float16"
)

// Matrix is a row-major weight: a row for each output, a column for each input.
type Matrix struct {
	Data          []float32
	Rows, Columns int
}

// Row returns row r.
func (m Matrix) Row(r int) []float32 { return m.Data[r*m.Columns:][:m.Columns] }

// Grid is the set of numbers that each weight may take: a code in Lo..Hi times the scale
// of its block, which is Block neighbours in a row.
type Grid struct {
	Lo, Hi float32
	Block  int
	Scales []float32 // [rows, BlocksInRow]

	// In an LPBQ grid, each scale is its row's times a step in 1..16.
	RowScales []float32
	Steps     []uint8
}

// BlocksInRow returns the number of blocks in a row. The last may be short.
func (g *Grid) BlocksInRow(columns int) int { return (columns + g.Block - 1) / g.Block }

// eachBlock calls visit, from several goroutines, with each block's index, row, first column and weights.
func (g *Grid) eachBlock(w Matrix, visit func(block, row, column int, weights []float32)) {
	blocks := g.BlocksInRow(w.Columns)
	Parallel(w.Rows, func(from, to int) {
		for r := from; r < to; r++ {
			for b := range blocks {
				visit(r*blocks+b, r, b*g.Block, w.Row(r)[b*g.Block:min((b+1)*g.Block, w.Columns)])
			}
		}
	})
}

// MaxStep is the largest factor between a block's scale and its row's in an LPBQ grid.
const MaxStep = 16

// tinyScale is the least scale of a row, which must be positive.
const tinyScale = 1e-12

// nearest rounds half to even, for magnitudes below 2^22.
func nearest(x float32) float32 {
	const shift = 3 << 22
	return float32(x+shift) - shift
}

func (g *Grid) code(x float32) float32 {
	if x < g.Lo {
		return g.Lo
	}
	if x > g.Hi {
		return g.Hi
	}
	return nearest(x)
}

func inverse(scale float32) float32 {
	if scale == 0 {
		return 0
	}
	return 1 / scale
}

// miss returns the squared error of rounding w at a scale, weighted by importance, and
// the scale that best suits the codes which that gives.
func (g *Grid) miss(w, importance []float32, scale float32) (err, refit float32) {
	var cross, squares float32
	perStep := inverse(scale)
	importance = importance[:len(w)]
	for i, x := range w {
		code := g.code(x * perStep)
		off, weighted := x-code*scale, importance[i]*code
		err += importance[i] * off * off
		cross += weighted * x
		squares += weighted * code
	}
	return err, cross * inverse(squares)
}

func extremes(w []float32) (lo, hi float32) {
	for _, x := range w {
		if x < lo {
			lo = x
		}
		if x > hi {
			hi = x
		}
	}
	return lo, hi
}

// orUniform returns importance, or ones if it is nil.
func orUniform(importance []float32, columns int) []float32 {
	if importance == nil {
		importance = make([]float32, columns)
		for i := range importance {
			importance[i] = 1
		}
	}
	return importance
}

// PerRow returns the symmetric 8-bit grid with a positive scale for each row. No scale is
// below least[row], if least is given.
func PerRow(w Matrix, least []float32) Grid {
	g := Grid{Lo: -127, Hi: 127, Block: w.Columns, Scales: make([]float32, w.Rows)}
	for r := range w.Rows {
		lo, hi := extremes(w.Row(r))
		g.Scales[r] = max(-lo, hi) / g.Hi
	}
	// A row of zeros is exact at any scale, and the HTP miscomputes one that is far from the others'.
	live := slices.DeleteFunc(slices.Sorted(slices.Values(g.Scales)), func(scale float32) bool { return scale == 0 })
	for r, scale := range g.Scales {
		if scale == 0 && len(live) > 0 {
			scale = live[len(live)/2]
		}
		g.Scales[r] = max(scale, floor(least, r))
	}
	return g
}

func floor(least []float32, row int) float32 {
	if least == nil {
		return tinyScale
	}
	return max(least[row], tinyScale)
}

// Blocks returns the grid of 4 or 8 bits with a signed fp16 scale for each block. Errors
// in column c count importance[c] times; nil weighs all alike.
func Blocks(w Matrix, bits, block int, importance []float32) Grid {
	g := Grid{Lo: -8, Hi: 7, Block: block}
	g.Scales = make([]float32, w.Rows*g.BlocksInRow(w.Columns))
	if bits == 8 {
		g.Lo, g.Hi = -127, 127
	}
	importance = orUniform(importance, w.Columns)
	g.eachBlock(w, func(block, _, column int, weights []float32) {
		g.Scales[block] = g.searchBlock(weights, importance[column:])
	})
	return g
}

// reaches are the codes at which a 4-bit block's extreme weight is tried.
var reaches = []float32{-8, -8.8, -8.4, -7.6, -7.2, -6.8, -6.2, 7.4, 7, 6.5}

func (g *Grid) searchBlock(w, importance []float32) float32 {
	lo, extreme := extremes(w)
	if -lo > extreme {
		extreme = lo
	}
	if g.Hi > 7 {
		return half(max(extreme, -extreme) / g.Hi)
	}
	var best, bestRefit float32
	least := float32(math.Inf(1))
	for _, reach := range reaches {
		scale := half(extreme / reach)
		if err, refit := g.miss(w, importance, scale); err < least {
			best, bestRefit, least = scale, half(refit), err
		}
	}
	if err, _ := g.miss(w, importance, bestRefit); err < least {
		return bestRefit
	}
	return best
}

func half(x float32) float32 { return float16.Fromfloat32(min(max(x, -65504), 65504)).Float32() }

// LPBQ returns the 4-bit grid of the HTP's low-power block quantization. The parameters
// are those of PerRow and Blocks.
func LPBQ(w Matrix, block int, importance, least []float32) Grid {
	blocks := w.Columns / block
	g := Grid{Lo: -8, Hi: 7, Block: block, Scales: make([]float32, w.Rows*blocks),
		RowScales: make([]float32, w.Rows), Steps: make([]uint8, w.Rows*blocks)}
	importance = orUniform(importance, w.Columns)
	Parallel(w.Rows, func(from, to int) {
		for r := from; r < to; r++ {
			unit := max(g.covering(w.Row(r))/MaxStep, floor(least, r))
			g.RowScales[r] = unit
			for b := range blocks {
				step := g.searchStep(w.Row(r)[b*block:][:block], importance[b*block:], unit)
				g.Steps[r*blocks+b], g.Scales[r*blocks+b] = uint8(step), unit*float32(step)
			}
		}
	})
	return g
}

// covering returns the least positive scale that clips no weight.
func (g *Grid) covering(w []float32) float32 {
	lo, hi := extremes(w)
	return max(lo/g.Lo, hi/g.Hi)
}

func (g *Grid) searchStep(w, importance []float32, unit float32) int {
	covering := g.covering(w) / unit
	best, least := 1, float32(math.Inf(1))
	for step := max(int(covering*0.7), 1); step <= min(int(covering*1.2)+1, MaxStep); step++ {
		if err, _ := g.miss(w, importance, unit*float32(step)); err < least {
			best, least = step, err
		}
	}
	return best
}

// Nearest returns the code nearest to each weight.
func (g *Grid) Nearest(w Matrix) []int8 {
	codes := make([]int8, len(w.Data))
	g.eachBlock(w, func(block, row, column int, weights []float32) {
		perStep, dst := inverse(g.Scales[block]), codes[row*w.Columns+column:]
		for i, x := range weights {
			dst[i] = int8(g.code(x * perStep))
		}
	})
	return codes
}

// MeanErrors returns how far each row's codes fall short of its weights on the input x.
func (g *Grid) MeanErrors(w Matrix, codes []int8, x []float32) []float32 {
	errs := make([]float32, w.Rows)
	g.eachBlock(w, func(block, row, column int, weights []float32) {
		for i, weight := range weights {
			errs[row] += (weight - float32(codes[row*w.Columns+column+i])*g.Scales[block]) * x[column+i]
		}
	})
	return errs
}

// Parallel splits 0..n into a span for each processor, and waits for work on them all.
func Parallel(n int, work func(from, to int)) {
	parts := min(runtime.GOMAXPROCS(0), (n+15)/16)
	var wg sync.WaitGroup
	for p := range parts {
		wg.Go(func() { work(p*n/parts, (p+1)*n/parts) })
	}
	wg.Wait()
}
