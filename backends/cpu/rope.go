package cpu

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/paged"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(bindRoPE)
	bind(bindRoPETable)
}

func bindRoPE(b *Backend, n *ir.Node, o op.RoPE) (Kernel, error) {
	if !barePlainFloats(n.In[0], n.In[1], n.In[2], n.Out[0]) {
		return nil, nil
	}
	const taskFloats = 16 << 10
	var result, x, cos, sin *ir.Tensor
	var width, rows, rowsPerTask int
	rotate := func(_, task int) {
		pairs := cos.Shape[len(cos.Shape)-1]
		for row := task * rowsPerTask; row < min((task+1)*rowsPerTask, rows); row++ {
			at := tableRow(row, x.Shape, cos.Shape) * pairs
			paged.RoPE(b.level, ir.View[float32](result)[row*width:], ir.View[float32](x)[row*width:][:width],
				ir.View[float32](cos)[at:][:pairs], ir.View[float32](sin)[at:], o.HeadDim, o.Interleaved)
		}
	}
	return func(out, in []*ir.Tensor) error {
		result, x, cos, sin = out[0], in[0], in[1], in[2]
		if width = x.Shape[len(x.Shape)-1]; width > 0 {
			rows, rowsPerTask = x.Len()/width, max(taskFloats/width, 1)
			b.pool.Run((rows+rowsPerTask-1)/rowsPerTask, rotate)
		}
		return nil
	}, nil
}

// tableRow returns the row of a table that broadcasting pairs with a row of x.
func tableRow(row int, x, table []int) int {
	at, stride := 0, 1
	for back := 2; back <= len(table); back++ {
		size := x[len(x)-back]
		if table[len(table)-back] > 1 {
			at, stride = at+row%size*stride, stride*size
		}
		row /= size
	}
	return at
}

func bindRoPETable(_ *Backend, n *ir.Node, o op.RoPETable) (Kernel, error) {
	if n.In[0].DType != ir.I32 || !barePlainFloats(n.In[1], n.Out[0], n.Out[1]) {
		return nil, nil
	}
	return func(out, in []*ir.Tensor) error {
		cos, sin, frequencies := ir.View[float32](out[0]), ir.View[float32](out[1]), ir.View[float32](in[1])
		for row, position := range ir.View[int32](in[0]) {
			for i, frequency := range frequencies {
				s, c := math.Sincos(float64(float32(position) * frequency))
				cos[row*len(frequencies)+i], sin[row*len(frequencies)+i] = o.Gain*float32(c), o.Gain*float32(s)
			}
		}
		return nil
	}, nil
}
