package qgemm

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/pool"
	"github.com/seam/seam/backends/cpu/internal/qgemm/shape"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir/layout"
)

// Multiplier holds the scratch memory of products, which it runs one at a time. Once it has seen the
// largest, it allocates nothing.
type Multiplier struct {
	pool                       *pool.Pool
	shareFn, recordFn, panelFn func(worker, task int)
	workers                    []scratch
	records                    []byte
	shared                     []byte // [row of X][term][block] records, if tokens share the rows; else empty

	quantizeOuterFn func(worker, task int)
	outerRecords    []byte
	outerTiles      []outerTile

	// The product in hand.
	Product
	w *Weights

	// The pass in hand. Its tasks are each panel of each band.
	bands     []band
	batches   []batch
	termBytes int // of records
	panels    int // the most that a band meets
}

type scratch struct {
	wide     []byte
	unjoined []byte // records
	row      []float32
	sums     []float32 // [token][layout.PanelRows], as is gate
	gate     []float32
	outer    outerScratch
	bias     [layout.PanelRows]float32
}

// band is a run of tokens that meet the same rows, and whose records stay in the cache meanwhile.
type band struct {
	first, count         int
	firstRow             int
	firstBatch, endBatch int
	firstOuter, endOuter int // tiles, if a matrix unit may multiply it
}

// batch is a run of tokens that one kernel call multiplies.
type batch struct {
	tile
	first, count int
	recordsAt    int
}

// NewMultiplier returns a Multiplier that runs on p.
func NewMultiplier(p *pool.Pool) *Multiplier {
	m := &Multiplier{pool: p, workers: make([]scratch, p.Threads())}
	m.shareFn, m.recordFn, m.panelFn, m.quantizeOuterFn = m.quantizeShared, m.recordBatch, m.multiplyPanel, m.quantizeOuter
	return m
}

const (
	// bandBytes bounds a band's records. Every band reads all its weights, so it may have minBandTokens anyway.
	bandBytes     = 512 << 10
	minBandTokens = 8 * tokenMultiple
	maxBandTokens = 1024
	// passBytes of records end a pass.
	passBytes = 4 << 20
	// To give uneven workers tasksAThread each, bands are cut shorter, as long as thinBandTokens repay expanding
	// the panels once more.
	tasksAThread   = 16
	thinBandTokens = 4 * tokenMultiple
	// fewRecords are written sooner than the workers could join in.
	fewRecords = 256
)

// Multiply computes p with the kernels of w.
func (m *Multiplier) Multiply(w *Weights, p Product) {
	if p.Tokens == 0 || p.Rows == 0 {
		return
	}
	m.Product, m.w, m.shared = p, w, m.shared[:0]
	m.beginPass()
	if rows := len(p.X) / w.cols; p.Sharing > 1 && rows < p.Tokens {
		m.shared = aligned(m.shared, rows*w.tokenBytes())
		m.prepare(rows, rows, m.shareFn)
	}
	if p.Groups == nil {
		m.addGroup(0, Group{Tokens: p.Tokens})
	}
	first := 0
	for _, g := range p.Groups {
		m.addGroup(first, g)
		first += g.Tokens
	}
	m.pass()
	m.Product = Product{}
}

// addGroup cuts a group into bands, and runs each pass that they fill.
func (m *Multiplier) addGroup(first int, g Group) {
	w, firstRow := m.w, m.FirstRow+g.FirstRow
	end := arith.CeilDiv(firstRow+m.Rows, layout.PanelRows)
	panels := end - firstRow/layout.PanelRows
	// The kernels check no bounds.
	if _ = m.Data[: end*w.panelBytes : len(m.Data)]; m.Gate != nil {
		_ = m.Gate[: end*w.panelBytes : len(m.Gate)]
	}
	bands := arith.CeilDiv(g.Tokens, min(max(bandBytes/w.tokenBytes(), minBandTokens), maxBandTokens))
	if m.pool.Uneven() {
		bands = max(bands, min(arith.CeilDiv(tasksAThread*len(m.workers), panels*max(len(m.Groups), 1)), g.Tokens/thinBandTokens))
	}
	multiple := tokenMultiple
	if w.outer != nil {
		multiple = outerMultiple
	}
	for left := g.Tokens; left > 0; bands-- {
		count := min(arith.CeilDiv(arith.CeilDiv(left, bands), multiple)*multiple, left)
		if w.terms*m.termBytes >= passBytes {
			m.pass()
			m.beginPass()
		}
		m.addBand(first, count, firstRow)
		m.panels, first, left = max(m.panels, panels), first+count, left-count
	}
}

// addBand covers the tokens with the widest tile, and the rest with one that is at least half full.
func (m *Multiplier) addBand(first, count, firstRow int) {
	w, tiles, firstBatch := m.w, m.w.tiles, len(m.batches)
	if count <= w.fewTokens {
		tiles = w.few
	}
	for done := 0; done < count; {
		left := count - done
		t := tiles[len(tiles)-1]
		if i := slices.IndexFunc(tiles, func(t tile) bool { return t.tokens >= left }); i >= 0 {
			if t = tiles[i]; 2*left <= t.tokens {
				t = tiles[i-1]
			}
		}
		if t.expanded && t.tokens == 2 && done == 0 {
			t = tiles[0] // two tokens alone do not repay expanding
		}
		m.batches = append(m.batches, batch{t, first + done, min(left, t.tokens), m.termBytes})
		m.termBytes += w.tileBytes(t)
		done += t.tokens
	}
	m.bands = append(m.bands, band{first: first, count: count, firstRow: firstRow, firstBatch: firstBatch, endBatch: len(m.batches)})
}

func (m *Multiplier) beginPass() {
	m.bands, m.batches, m.termBytes, m.panels = m.bands[:0], m.batches[:0], 0, 0
}

func (m *Multiplier) pass() {
	last := m.bands[len(m.bands)-1]
	m.records = aligned(m.records, m.w.terms*m.termBytes)
	m.prepare(len(m.batches), last.first+last.count-m.bands[0].first, m.recordFn)
	m.prepareOuter()
	m.pool.Stream(len(m.bands)*m.panels, m.panelFn)
}

// prepare runs the tasks that write the records of some tokens.
func (m *Multiplier) prepare(tasks, tokens int, fn func(worker, task int)) {
	if tasks > 1 && tokens*m.w.blocks > fewRecords {
		m.pool.Stream(tasks, fn)
		return
	}
	for task := range tasks {
		fn(0, task)
	}
}

// tokenBytes is the size of a token's records, before any are joined.
func (w *Weights) tokenBytes() int { return w.terms * w.blocks * shape.RecordBytes(w.format.Group) }

// rowOf returns the row of X that a token reads.
func (m *Multiplier) rowOf(token int) int {
	if m.Order == nil {
		return token
	}
	return int(m.Order[token]) / m.Sharing
}

// quantizeRow writes the records of a row of X, stride bytes apart. Those of a second term lie termBytes on.
func (m *Multiplier) quantizeRow(s *scratch, records []byte, row, stride, termBytes int) {
	w := m.w
	x := m.X[row*w.cols:][:w.cols]
	if padded := w.blocks * layout.BlockCols; padded != w.cols || w.terms > 1 {
		s.row = slices.Grow(s.row[:0], padded)[:padded]
		clear(s.row[copy(s.row, x):])
		x = s.row
	}
	w.quantize(&records[0], &x[0], w.blocks, stride, w.zero)
	if w.terms > 1 {
		subtractRecords(x, records, stride)
		w.quantize(&records[termBytes], &x[0], w.blocks, stride, w.zero)
	}
}

func (m *Multiplier) quantizeShared(worker, row int) {
	size := shape.RecordBytes(m.w.format.Group)
	m.quantizeRow(&m.workers[worker], m.shared[row*m.w.tokenBytes():], row, size, m.w.blocks*size)
}

// recordBatch writes the records that a batch's tile reads.
func (m *Multiplier) recordBatch(worker, task int) {
	w, b, s := m.w, &m.batches[task], &m.workers[worker]
	size := shape.RecordBytes(w.format.Group)
	tile, termBytes := m.records[b.recordsAt:], m.termBytes
	if w.joins(b.tile) {
		termBytes = b.tokens * w.blocks * size
		s.unjoined = aligned(s.unjoined, w.terms*termBytes)
		tile = s.unjoined
	}
	for t := range b.tokens {
		// A tile that is not full repeats its last token: stale bytes could be slow denormals.
		row := m.rowOf(b.first + min(t, b.count-1))
		if len(m.shared) == 0 {
			m.quantizeRow(s, tile[t*size:], row, b.tokens*size, termBytes)
			continue
		}
		for term := range w.terms {
			records := m.shared[(row*w.terms+term)*w.blocks*size:][:w.blocks*size]
			spread(tile[term*termBytes+t*size:], records, size, b.tokens*size)
		}
	}
	for term := 0; w.joins(b.tile) && term < w.terms; term++ {
		w.join(&m.records[term*m.termBytes+b.recordsAt], &tile[term*termBytes], b.tokens/2*w.blocks)
	}
}

// spread copies records of a size to places that are stride apart.
func spread(dst, records []byte, size, stride int) {
	if stride == size {
		size = len(records)
	}
	for at := 0; len(records) > 0; at, records = at+stride, records[size:] {
		copy(dst[at:], records[:size])
	}
}
