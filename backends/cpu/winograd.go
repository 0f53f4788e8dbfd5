package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/conv"
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

// winograd is a convolution by conv.Winograd. Its filters are transformed at load, to four times their size.
type winograd struct {
	conv.Winograd
	filters winogradFilters
	act     function
}

// winogradFilters are the panels of each point, one after the other.
type winogradFilters struct{ gemm.Weights }

// winogradRooms hold the points and the products of tiles that threads work on together.
type winogradRooms [2][]float32

// repaysWinograd reports whether the saved multiplications outweigh the transforms and the larger
// weights. The answer does not depend on the number of images, so neither do the results.
func repaysWinograd(g *conv.Geometry, weight *ir.Value) bool {
	const fewestChannels, fewestTiles, mostWeights = 16, 12, 512 * 512 * 9
	return g.SuitsWinograd() && g.Tiles() >= fewestTiles && weight.IsConst() && weight.Elements() <= mostWeights &&
		min(weight.Dim(0).Size, weight.Dim(1).Size) >= fewestChannels
}

func (b *Backend) planWinograd(n *ir.Node, g conv.Geometry, act function, in []*ir.Tensor) (_ []job, err error) {
	w := &winograd{Winograd: conv.Winograd{Geometry: g, Channels: in[1].Shape[1], Filters: in[1].Shape[0]}, act: act}
	w.filters, err = prepared(b, n.In[1], nil, 1, func() (winogradFilters, error) { return b.transformFilters(in[1]) })
	tiles := in[0].Shape[0] * g.Tiles()
	const cachedWeights, fewestTiles = 1 << 20, 24
	if len(w.filters.Data) <= cachedWeights && tiles >= fewestTiles*b.Threads() {
		return []job{w.alone(tiles, b.Threads())}, err
	}
	return w.together(tiles, sharedState[winogradRooms](b)), err
}

func (b *Backend) transformFilters(weight *ir.Tensor) (winogradFilters, error) {
	read, err := weight.Rows()
	if err != nil {
		return winogradFilters{}, err
	}
	filters, channels := weight.Shape[0], weight.Shape[1]
	panels := (filters + gemm.PanelRows - 1) / gemm.PanelRows
	packed := gemm.NewWeights(conv.Points*panels*gemm.PanelRows, channels)
	b.runJobs(b.crew(), []job{{panels, ownTask, func(t *task, panel, _ int) {
		stride, rows := gemm.PanelRows*channels+skew, min(gemm.PanelRows, filters-panel*gemm.PanelRows)
		filter, points := t.room(0, 9*channels), t.room(1, conv.Points*stride)
		for r := range rows {
			read(panel*gemm.PanelRows+r, filter)
			for c := range channels {
				conv.TransformFilter(points[r*channels+c:], stride, filter[9*c:])
			}
		}
		for point := range conv.Points {
			part := packed.From((point*panels+panel)*gemm.PanelRows, rows)
			t.gemm.PackRows(&part, points[point*stride:], channels)
		}
	}}}, nil, nil)
	return winogradFilters{packed}, nil
}

// skew keeps matrices that are walked together out of each other's cache sets.
const skew = 16

// tileBlock is some neighbouring tiles, with room for their points and products.
type tileBlock struct {
	first, count               int
	points, products           []float32
	pointStride, productStride int
}

func (w *winograd) block(points, products *[]float32, first, count int) tileBlock {
	b := tileBlock{first: first, count: count, pointStride: count*w.Channels + skew, productStride: count*w.Filters + skew}
	b.points, b.products = vec.Room(points, conv.Points*b.pointStride), vec.Room(products, conv.Points*b.productStride)
	return b
}

// alone takes each block through all three steps on one thread, whose cache holds the filters.
func (w *winograd) alone(tiles, threads int) job {
	const mostTiles = 24
	blocks := ((tiles+mostTiles-1)/mostTiles + threads - 1) / threads * threads
	return job{blocks, ownTask, func(t *task, i, _ int) {
		first := tiles * i / blocks
		b := w.block(&t.rooms[0], &t.rooms[1], first, tiles*(i+1)/blocks-first)
		w.spread(t, &b, 0, b.count)
		w.multiply(t, &b, 0, conv.Points)
		w.join(t, &b, 0, b.count)
	}}
}

// together shares out each step of a block, so that every filter is read once for it.
func (w *winograd) together(tiles int, rooms *winogradRooms) (jobs []job) {
	const mostTiles = 96
	blocks := (tiles + mostTiles - 1) / mostTiles
	for i := range blocks {
		first := tiles * i / blocks
		b := w.block(&rooms[0], &rooms[1], first, tiles*(i+1)/blocks-first)
		jobs = append(jobs,
			job{b.count, 2 * conv.Points * w.Channels, func(t *task, first, end int) { w.spread(t, &b, first, end) }},
			job{conv.Points, b.count * w.Channels * w.Filters / 8, func(t *task, first, end int) { w.multiply(t, &b, first, end) }},
			job{b.count, 2 * conv.Points * w.Filters, func(t *task, first, end int) { w.join(t, &b, first, end) }})
	}
	return jobs
}

func (w *winograd) spread(t *task, b *tileBlock, first, end int) {
	w.Spread(t.vec, &t.tiles, b.points[first*w.Channels:], b.pointStride, floatsOf(t.in[0]), b.first+first, end-first)
}

func (w *winograd) multiply(t *task, b *tileBlock, first, end int) {
	for point := first; point < end; point++ {
		p := gemm.Product{A: b.points[point*b.pointStride:], AStride: w.Channels, C: b.products[point*b.productStride:], CStride: w.Filters}
		if p.B = w.filters.From(point*w.filters.Rows/conv.Points, w.Filters); point == conv.BiasPoint {
			p.Bias = floatsOf(operandAt(t.in, 2))
		}
		t.gemm.Multiply(&p, gemm.Part{Rows: b.count, Columns: w.Filters})
	}
}

func (w *winograd) join(t *task, b *tileBlock, first, end int) {
	y, residual := floatsOf(t.out[0]), floatsOf(operandAt(t.in, 3))
	w.Join(t.vec, &t.tiles, b.products[first*w.Filters:], b.productStride, b.first+first, end-first, func(at int, sums []float32) {
		if residual != nil {
			t.vec.Combine(vec.Add, sums, sums, residual[at:])
		}
		w.act.apply(t.vec, y[at:][:len(sums)], sums)
	})
}
