package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/conv"
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// termRoom holds each input pixel of a transposed convolution times each tap.
type termRoom []float32

// transposedFilters are the panels of each group: a row for each tap and filter, a column for each channel.
type transposedFilters []gemm.Weights

// convolveTransposed takes and gives channels-last images.
func (b *Backend) convolveTransposed(n *ir.Node, o op.ConvTranspose) Kernel {
	if !plainFloats(n.In, n.Out) {
		return nil
	}
	groups, terms := max(o.Groups, 1), (*[]float32)(sharedState[termRoom](b))
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		geometry, err := o.Geometry(imageShape(in[0]), in[1].Shape)
		if err != nil {
			return nil, err
		}
		g, channels, filters := conv.Of(geometry), in[1].Shape[0]/groups, in[1].Shape[1]
		pixels, width := in[0].Shape[0]*ir.Count(geometry.In), g.Taps()*filters
		panels, err := prepared(b, n.In[1], nil, groups, func() (transposedFilters, error) { return b.packTransposed(in[1], groups), nil })
		vec.Room(terms, pixels*groups*width)
		grid := gemm.Divide(pixels, width, channels, b.Threads(), false)
		multiply := func(t *task, i, _ int) {
			group := i % groups
			t.gemm.Multiply(&gemm.Product{A: floatsOf(t.in[0])[group*channels:], AStride: groups * channels, B: panels[group],
				C: (*terms)[group*width:], CStride: groups * width}, grid.Part(i/groups))
		}
		collect := func(t *task, first, end int) {
			for i := first; i < end; i++ {
				y := floatsOf(t.out[0])[i*filters:][:filters]
				clear(y)
				copy(y, fromColumn(floatsOf(operandAt(t.in, 2)), i%groups*filters))
				g.Collect(t.vec, y, (*terms)[min(i%groups*width, len(*terms)):], groups*width, i/groups)
			}
		}
		return []job{{groups * grid.Parts(), ownTask, multiply}, {out[0].Len() / filters, 2*filters + 4*scalarCost, collect}}, err
	}, n.In[1])
}

func (b *Backend) packTransposed(weight *ir.Tensor, groups int) transposedFilters {
	channels, filters, taps := weight.Shape[0]/groups, weight.Shape[1], ir.Count(weight.Shape[2:])
	panels, width := make(transposedFilters, groups), filters*taps
	swap := vec.Block{N: taps, Rows: filters, DstStride: filters, XStride: taps}
	byTap := make([]float32, channels*width)
	for g := range panels {
		for c := range channels {
			vec.TransposeAny(byTap[c*width:], floatsOf(weight)[(g*channels+c)*width:], swap)
		}
		panels[g] = gemm.NewWeights(width, channels)
		b.crew().tasks[0].gemm.PackColumns(&panels[g], byTap, width)
	}
	return panels
}
