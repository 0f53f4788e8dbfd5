package gemm

import (
	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/internal/arith"
)

// Costs of a finer grid, in multiply-adds.
const (
	taskWork = 1 << 14 // handing out a part
	joinWork = 1 << 17 // starting and ending a job, for all threads
	// Each part reads its weights, which costs as much as weightRows more rows. It reads its rows too, or
	// gathers them, which costs as much as that many more columns.
	weightRows    = 3
	readColumns   = 1
	gatherColumns = 6
)

// DivideUnevenly is Divide for threads that may differ in speed, and for a job of several such products. However
// the parts fall, the threads end about half a part apart, so it weighs that wait against the cost of smaller parts.
func DivideUnevenly(level isa.Level, rows, columns, depth, products, threads int, gathered bool) Grid {
	if rows == 0 || columns == 0 {
		return Grid{}
	}
	unit, operandColumns := PanelRows, readColumns
	if level == isa.AVX512 || level == isa.AVX512VNNI || level >= isa.SME { // their tiles are wider than a panel
		unit = stripColumns
	}
	if gathered {
		operandColumns = gatherColumns
	}
	work := func(rows, columns, down, across int) float64 {
		return float64(rows+down*weightRows)*float64(columns+across*operandColumns)*float64(depth) + float64(down*across*taskWork)
	}
	const mostAThread = 24
	tiles, strips, fewest := arith.CeilDiv(rows, tallest), arith.CeilDiv(columns, unit), arith.CeilDiv(rows, mostRows)
	most := max(arith.CeilDiv(mostAThread*threads, products), fewest)
	best, least := Grid{rows, columns, fewest, 1, unit}, 0.0
	for down := fewest; down <= min(tiles, most); down++ {
		for across := 1; across <= min(strips, most/down); across++ {
			largest := work(min(arith.CeilDiv(tiles, down)*tallest, rows), min(arith.CeilDiv(strips, across)*unit, columns), 1, 1)
			cost := float64(products)*work(rows, columns, down, across) + largest*float64(threads)/2
			if products*down*across > 1 {
				cost += joinWork
			}
			if least == 0 || cost < least {
				best.down, best.across, least = down, across, cost
			}
		}
	}
	return best
}
