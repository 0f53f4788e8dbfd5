package gemm

import "github.com/seam/seam/internal/arith"

// Part is a rectangle of a result, of at least one row. Column is a multiple of PanelRows.
type Part struct{ Row, Rows, Column, Columns int }

// Grid divides a result into parts.
type Grid struct {
	rows, columns int
	down, across  int
	unit          int // of a part's columns
}

const (
	mostRows     = 204     // of a part, so that its block of A stays in the cache
	fewestRows   = 48      // that repay reading the weights once more
	leastWork    = 1 << 18 // multiply-adds that repay a task
	partsAThread = 4       // so that a thread that is held up delays little
)

// Divide plans the product of rows by columns of some depth for the threads. If the rows are gathered
// it avoids cutting across them, since each part gathers its own.
func Divide(rows, columns, depth, threads int, gathered bool) Grid {
	if rows == 0 || columns == 0 {
		return Grid{}
	}
	g := Grid{rows: rows, columns: columns, down: arith.CeilDiv(rows, mostRows), across: 1, unit: stripColumns}
	// Even one row costs what several do, since the weights must be read.
	wanted := min(max(rows, tallest)*columns*depth/leastWork, partsAThread*threads)
	if threads == 1 || wanted < 2 {
		return g
	}
	if gathered || rows >= columns {
		g.down = max(g.down, min(wanted, rows/fewestRows))
	}
	// A thread that keeps its rows from one node to the next finds them in its own cache.
	if rows >= threads*fewestRows {
		g.down = max(g.down, threads)
	}
	if g.down >= threads {
		g.down = min(arith.RoundUp(g.down, threads), arith.CeilDiv(rows, tallest))
	}
	if gathered {
		wanted = threads
	}
	if g.down < wanted {
		g.across = evenShare(arith.CeilDiv(columns, stripColumns), arith.CeilDiv(wanted, g.down), g.down, threads)
	}
	if g.Parts() < threads || (g.Parts()%threads != 0 && g.Parts() < 2*threads) {
		g.down = min(arith.RoundUp(g.down, threads), arith.CeilDiv(rows, tallest))
	}
	return g
}

// evenShare returns into how many parts, at most most, to cut the strips, so that the busiest thread
// has the fewest.
func evenShare(strips, most, down, threads int) int {
	best, least := 1, 0
	for across := 1; across <= min(most, strips); across++ {
		if load := arith.CeilDiv(across*down, threads) * arith.CeilDiv(strips, across); across == 1 || load <= least {
			best, least = across, load
		}
	}
	return best
}

// Parts returns the number of parts.
func (g Grid) Parts() int { return g.down * g.across }

// Part returns one of the parts.
func (g Grid) Part(i int) (p Part) {
	unit := tallest
	if g.rows >= 8*tallest*g.down {
		unit = 2 // a short last tile costs less than the wait for a thread with a tile more
	}
	p.Row, p.Rows = share(g.rows, unit, g.down, i/g.across)
	p.Column, p.Columns = share(g.columns, g.unit, g.across, i%g.across)
	return p
}

// share returns piece i of n things, which are cut at multiples of unit.
func share(n, unit, pieces, i int) (start, length int) {
	units := arith.CeilDiv(n, unit)
	start = units * i / pieces * unit
	return start, min(units*(i+1)/pieces*unit, n) - start
}
