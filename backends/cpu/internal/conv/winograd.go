package conv

import "github.com/seam/seam/backends/cpu/internal/vec"

const (
	tileSide  = 4
	patchSide = 6
	// Points is how many matrix products stand for a tile's 144.
	Points = patchSide * patchSide
	// PointsARow is how many of them share one transform down a filter.
	PointsARow = patchSide
)

// Winograd computes a convolution of 3 by 3 taps with a quarter of the multiplications. The result is
// cut into tiles of 4 by 4 pixels. Spread turns each tile's input into a row of each of Points
// matrices, the caller multiplies those by the transformed filters, and Join turns the products into pixels.
type Winograd struct {
	Geometry
	Channels, Filters int
}

// TileScratch is the scratch memory of one thread.
type TileScratch struct {
	transform    vec.Transform
	rows, staged []float32
}

// SuitsWinograd reports whether windows are 3 by 3 neighbouring pixels, at every position.
func (g *Geometry) SuitsWinograd() bool {
	dense := func(a Axis) bool {
		return a.Kernel == 3 && a.Stride == 1 && a.Dilation == 1 && a.Begin >= 0 && a.Begin < 3
	}
	return g.Z == unitAxis && dense(g.Y) && dense(g.X)
}

func (g *Geometry) tilesAcross() int { return (g.X.Out + tileSide - 1) / tileSide }
func (g *Geometry) tilesDown() int   { return (g.Y.Out + tileSide - 1) / tileSide }

// Tiles returns the number of tiles in one image.
func (g *Geometry) Tiles() int { return g.tilesDown() * g.tilesAcross() }

// tileLine returns the neighbouring tiles, at most limit, from one on. Its y and x count pixels.
func (w *Winograd) tileLine(tile, limit int) line {
	const most = 8 // whose rows stay in the first-level cache
	across, down := w.tilesAcross(), w.tilesDown()
	row, column := tile/across, tile%across
	return line{image: row / down, y: row % down * tileSide, x: column * tileSide, count: min(across-column, limit, most)}
}

// Spread writes a row for each of some tiles into each matrix of points, which start stride elements apart.
func (w *Winograd) Spread(k *vec.Kernels, r *TileScratch, points []float32, stride int, images []float32, tile, tiles int) {
	c := w.Channels
	for done := 0; done < tiles; {
		l := w.tileLine(tile+done, tiles-done)
		width := l.count*tileSide + 2
		rows := vec.Scratch(&r.rows, patchSide*width*c)
		w.spreadColumns(k, r, rows, images, l, width)
		r.transform = vec.Transform{N: c, Count: l.count, DstStride: stride, XStride: c, DstStep: c, XStep: tileSide * c}
		for i := range patchSide {
			k.Winograd(&r.transform, points[i*patchSide*stride+done*c:], rows[i*width*c:])
		}
		done += l.count
	}
}

// spreadColumns transforms down the columns of a line's input, which is width pixels wide with its padding.
func (w *Winograd) spreadColumns(k *vec.Kernels, r *TileScratch, rows, images []float32, l line, width int) {
	c, top, left := w.Channels, l.y-w.Y.Begin, l.x-w.X.Begin
	first, end := within(left, 1, width, 0, w.X.In)
	for i := range patchSide {
		clear(rows[i*width*c:][:first*c])
		clear(rows[i*width*c:][end*c : width*c])
	}
	if first == end {
		return
	}
	n := (end - first) * c
	row := func(y int) []float32 { return images[(w.rowStart(l.image, 0, y)+left+first)*c:] }
	r.transform = vec.Transform{N: n, Count: 1, DstStride: width * c, XStride: w.X.In * c}
	if top >= 0 && top+patchSide <= w.Y.In {
		k.Winograd(&r.transform, rows[first*c:], row(top))
		return
	}
	padded := vec.Scratch(&r.staged, patchSide*n)
	for i := range patchSide {
		if w.Y.holds(top + i) {
			copy(padded[i*n:][:n], row(top+i))
		} else {
			clear(padded[i*n:][:n])
		}
	}
	r.transform.XStride = n
	k.Winograd(&r.transform, rows[first*c:], padded)
}

// BiasPoint is the one whose product reaches every pixel of a tile unchanged, and so can carry the bias.
const BiasPoint = patchSide + 1

// Join is the inverse of Spread. It passes each run of results to store, with the index of its first element.
func (w *Winograd) Join(k *vec.Kernels, r *TileScratch, products []float32, stride, tile, tiles int, store func(at int, sums []float32)) {
	f := w.Filters
	for done := 0; done < tiles; {
		l := w.tileLine(tile+done, tiles-done)
		width := l.count * tileSide * f
		rows, sums := vec.Scratch(&r.rows, patchSide*width), vec.Scratch(&r.staged, tileSide*width)
		r.transform = vec.Transform{After: true, N: f, Count: l.count, DstStride: f, XStride: stride, DstStep: tileSide * f, XStep: f}
		for i := range patchSide {
			k.Winograd(&r.transform, rows[i*width:], products[i*patchSide*stride+done*f:])
		}
		n := min(width, (w.X.Out-l.x)*f)
		r.transform = vec.Transform{After: true, N: n, Count: 1, DstStride: width, XStride: width}
		k.Winograd(&r.transform, sums, rows)
		for i := range min(tileSide, w.Y.Out-l.y) {
			store(((l.image*w.Y.Out+l.y+i)*w.X.Out+l.x)*f, sums[i*width:][:n])
		}
		done += l.count
	}
}
