package gemm

import (
	"cmp"
	"unsafe"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/arith"
)

// strip is c = clip((start + a*b) * scale + addend), for at most stripColumns columns. Integer sums
// become floats only if there is a scale.
type strip struct {
	method               method
	rows, columns, depth int // depth counts steps

	a, start, addend, c matrix
	windows             *Windows // in place of a, for the method windowed
	b                   matrix   // a row for each panel
	scale               []float32
	clips               bool
	low, high           float32
	codeBytes           int // if set, c holds integers of this size: the clipped sums, rounded, plus zero
	zero                int32

	next      matrix // the weights of the following strip, which are prefetched
	nextBytes int    // of each of its panels
}

// tile is what the assembly reads: count tiles of a strip, one below the other. It advances a, start,
// addend, c and ahead as it goes. Strides count bytes.
type tile struct {
	a, b, start, addend, scale, c, ahead                     uintptr
	aStride, panelStride, startStride, addendStride, cStride int
	aheadStride, aheadStep                                   int
	count, across, depth, lastLanes, clips, codeBytes        int
	low, high                                                float32
	zero                                                     int32

	// With windows, a points to their starts, and depth counts the steps of one run.
	origin              uintptr
	runs, runsLeft, gap int
}

func (m method) laneBytes() int {
	if m == half || m == brain {
		return 2
	}
	return 4
}

func (w *Worker) run(s *strip) {
	if w.lanes == 0 {
		s.runPortable()
		return
	}
	if last := min(w.WholeVectors(s.columns), PanelRows); s.depth > 0 {
		s.b.address(arith.CeilDiv(s.columns, PanelRows), ((s.depth-1)*PanelRows+last)*s.method.laneBytes()/4)
	}
	whole := s.columns
	if !w.hasMasks() {
		whole &^= w.lanes - 1
	}
	w.aim(s)
	w.runColumns(s, w.runColumnsInSquares(s), whole)
	if whole < s.columns {
		w.runEdge(s, whole)
	}
}

// hasMasks reports whether tiles can end in a partial vector.
func (w *Worker) hasMasks() bool { return w.kernels == &tuned[isa.AVX512] }

// aim sets what all tiles of a strip share. The next weights are fetched evenly over the strip, so
// that memory and arithmetic overlap.
func (w *Worker) aim(s *strip) {
	t := &w.tile
	t.depth, t.panelStride, t.low, t.high, t.clips = s.depth, s.b.stride, s.low, s.high, 0
	t.codeBytes, t.zero = s.codeBytes, s.zero
	if v := s.windows; v != nil {
		t.depth = s.depth / v.Runs
		t.origin, t.runs, t.runsLeft, t.gap = addressOf(v.Data), v.Runs, v.Runs, v.RunStride-4*t.depth
		matrix{v.Data[v.Starts[s.rows-1]:], v.RunStride}.address(v.Runs, t.depth)
	}
	if s.clips {
		t.clips = 1
	}
	t.ahead, t.aheadStride, t.aheadStep = addressOf(s.b.data), 0, 0
	prefetchesATile := s.depth / 4
	if s.method >= octets {
		prefetchesATile = s.depth / 2
	} else if w.hasMasks() {
		prefetchesATile *= 4
	} else if s.method >= quadsBy1 {
		prefetchesATile /= 2
	}
	height, width := w.tallestTile(s.method, tallest, min(s.columns, widest*w.lanes))
	chances := s.rows / height * prefetchesATile * arith.CeilDiv(s.columns, width)
	if len(s.next.data) > 0 && chances > 0 {
		t.ahead, t.aheadStride, t.aheadStep = addressOf(s.next.data), s.next.stride, min(arith.CeilDiv(s.nextBytes, chances), cacheLine)
	}
}

// tallestTile returns the shape of the best tile within some rows and columns. Floats take all the columns at once,
// since half a panel would use half of the cache's sets.
func (w *Worker) tallestTile(m method, rows, columns int) (height, width int) {
	for height = min(rows, tallest); ; height-- {
		if tiles := &w.tiles[m][height]; tiles[arith.CeilDiv(columns, w.lanes)] != nil {
			return height, columns
		} else if m != single && m != windowed && tiles[2] != nil {
			return height, 2 * w.lanes
		}
	}
}

// runColumns computes the columns from first up to end.
func (w *Worker) runColumns(s *strip, first, end int) {
	t := &w.tile
	t.aStride, t.startStride, t.addendStride, t.cStride = s.a.stride, s.start.stride, s.addend.stride, s.c.stride
	for ; first < end; first += widest * w.lanes {
		limit := min(first+widest*w.lanes, end)
		for row := 0; row < s.rows; {
			height, width := w.tallestTile(s.method, s.rows-row, limit-first)
			count := (s.rows - row) / height
			if height == 3 && s.rows-row == 3*count+1 { // a row by itself would wait for its own sums
				if count--; count == 0 {
					height, count = 2, 2
				}
			}
			for column := first; column < limit; column += width {
				w.runTiles(s, row, count, height, column, min(width, limit-column))
			}
			row += count * height
		}
	}
}

// runTiles computes count tiles, one below the other.
func (w *Worker) runTiles(s *strip, row, count, height, column, columns int) {
	t, rows, vectors := &w.tile, count*height, arith.CeilDiv(columns, w.lanes)
	t.count, t.lastLanes = count, columns-(vectors-1)*w.lanes
	if s.windows != nil {
		t.a = uintptr(unsafe.Pointer(&s.windows.Starts[row : row+rows][0]))
	} else {
		t.a = s.a.from(row, 0).address(rows, s.depth)
	}
	t.b = addressOf(s.weightsFrom(column).data)
	t.start = s.start.from(row, column).address(rows, columns)
	t.addend = s.addend.from(row, column).address(rows, columns)
	t.scale = matrixOf(s.scale, 0).from(0, column).address(1, columns)
	if s.codeBytes == 0 {
		t.c = s.c.from(row, column).address(rows, columns)
	} else {
		t.c = addressOf(s.c.data[row*s.c.stride+column*s.codeBytes : (row+rows-1)*s.c.stride+(column+columns)*s.codeBytes])
	}
	w.tiles[s.method][height][vectors](t)
}

func (s *strip) weightsFrom(column int) matrix {
	if s.depth == 0 {
		return s.b
	}
	return matrix{s.b.data[column/PanelRows*s.b.stride+column%PanelRows*s.method.laneBytes():], s.b.stride}
}

// edge holds a last, partial vector of columns as a whole one, for the levels without masks.
type edge struct {
	strip            strip
	start, addend, c []byte
	scale            [16]float32
}

func (w *Worker) runEdge(s *strip, first int) {
	e, bytes, stride := &w.edge, 4*(s.columns-first), 4*w.lanes
	widen := func(room *[]byte, m matrix) matrix {
		if m.data == nil {
			return m
		}
		wide := matrix{vec.Scratch(room, s.rows*stride), stride}
		copyRows(wide, m.from(0, first), s.rows, bytes)
		return wide
	}
	e.strip = *s
	e.strip.b = s.weightsFrom(first)
	e.strip.start, e.strip.addend = widen(&e.start, s.start), widen(&e.addend, s.addend)
	e.strip.c = matrix{vec.Scratch(&e.c, s.rows*stride), stride}
	if s.scale != nil {
		copy(e.scale[:], s.scale[first:s.columns])
		e.strip.scale = e.scale[:]
	}
	w.runColumns(&e.strip, 0, w.lanes)
	size := cmp.Or(s.codeBytes, 4)
	copyRows(matrix{s.c.data[first*size:], s.c.stride}, e.strip.c, s.rows, (s.columns-first)*size)
}

func copyRows(dst, src matrix, rows, bytes int) {
	for r := range rows {
		copy(dst.data[r*dst.stride:][:bytes], src.data[r*src.stride:])
	}
}
