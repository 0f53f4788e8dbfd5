package legalize

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// sampledLimit is the longest axis on which fp16 coordinates still name each pixel beyond doubt.
const sampledLimit = 512

// cubicSample computes a cubic GridSample of an image as a weighted sum of 16 nearest ones, which
// also see to the padding.
func cubicSample(b *decompose.Builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.GridSample)
	if !is || o.Mode != op.InterpolateCubic || o.Pixels || n.In[0].Rank() != safeRank || n.In[0].Quant != nil || n.In[1].DType != n.In[0].DType {
		return nil
	}
	x, grid := n.In[0], n.In[1]
	var centre, reach [2]float64 // in pixels, and in the grid's order: width, then height
	for i := range centre {
		length := x.Dim(-1 - i).Size
		if centre[i], reach[i] = float64(length-1)/2, float64(length)/2; o.AlignCorners {
			reach[i] = centre[i]
		}
		if length > sampledLimit || reach[i] == 0 {
			return nil
		}
	}
	pair := func(first, second float64) *ir.Value { return decompose.Table(grid, []float64{first, second}, 2) }
	at := b.Add(b.Mul(grid, pair(reach[0], reach[1])), pair(centre[0], centre[1]))
	corner := b.Emit(op.Floor, at)
	var weights [2][4]*ir.Value // by axis and tap
	for tap, w := range cubicWeights(b, b.Sub(at, corner)) {
		for axis := range weights {
			weights[axis][tap] = b.Reshape(b.Slice(w, 3, axis, axis+1), w.Dim(0).Size, 1, w.Dim(1).Size, w.Dim(2).Size)
		}
	}
	o.Mode = op.InterpolateNearest
	var sum *ir.Value
	for row, down := range weights[1] {
		var line *ir.Value
		for column, across := range weights[0] {
			pixel := b.Add(corner, pair(float64(column-1)-centre[0], float64(row-1)-centre[1]))
			line = b.Add(b.Mul(b.Emit(o, x, b.Mul(pixel, pair(1/reach[0], 1/reach[1]))), across), line)
		}
		sum = b.Add(b.Mul(line, down), sum)
	}
	return sum
}

// cubicWeights gives the weights of the four pixels around a point that lies t past the second.
func cubicWeights(b *decompose.Builder, t *ir.Value) [4]*ir.Value {
	const a = -0.75
	rest := b.Sub(decompose.Number(t, 1), t)
	near := func(d *ir.Value) *ir.Value { return b.Plus(b.Mul(b.Plus(b.Times(d, a+2), -(a+3)), b.Mul(d, d)), 1) }
	both := b.Times(b.Mul(t, rest), a)
	return [4]*ir.Value{b.Mul(both, rest), near(t), near(rest), b.Mul(both, t)}
}
