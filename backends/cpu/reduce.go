package cpu

import (
	"math"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() { bind(bindReduce) }

// bindReduce takes the reductions over neighbouring axes.
func bindReduce(b *Backend, n *ir.Node, o op.Reduce) (Kernel, error) {
	reduced, known := op.ReducedAxes(n)
	first := slices.Index(reduced, true)
	if !known || first < 0 || o.Fn == op.ReduceProd || !plainFloats(n.In[:1], n.Out) {
		return nil, nil
	}
	end := first
	for end < len(reduced) && reduced[end] {
		end++
	}
	if slices.Contains(reduced[end:], true) {
		return nil, nil
	}
	return b.single(func(_, in []*ir.Tensor) job {
		shape := in[0].Shape
		outer, length, inner := ir.Count(shape[:first]), ir.Count(shape[first:end]), ir.Count(shape[end:])
		if inner > 1 && length > 0 {
			return columnJob(outer, inner, length, func(t *task, block, column, count int) {
				reduceColumns(t, o.Fn, floatsOf(t.out[0])[block*inner+column:][:count], floatsOf(t.in[0])[block*length*inner+column:], length, inner)
			})
		}
		return job{outer * inner, length + scalarCost, func(t *task, first, end int) {
			for i := first; i < end; i++ {
				floatsOf(t.out[0])[i] = reduceRow(t.vec, o.Fn, floatsOf(t.in[0])[i*length:][:length])
			}
		}}
	}), nil
}

func reduceRow(k *vec.Kernels, fn op.Reduction, x []float32) float32 {
	sum := k.Sum(x)
	// The vector extremes pass over a NaN, but the sum shows that there may be one.
	switch suspect := math.IsNaN(sum); {
	case fn == op.ReduceSum:
		return float32(sum)
	case fn == op.ReduceMean:
		return float32(sum / float64(max(len(x), 1)))
	case fn == op.ReduceMax && suspect:
		return slices.Max(x)
	case fn == op.ReduceMax:
		return k.Max(x)
	case suspect:
		return slices.Min(x)
	}
	return k.Min(x)
}

func reduceColumns(t *task, fn op.Reduction, y, x []float32, rows, stride int) {
	if fn == op.ReduceMax || fn == op.ReduceMin {
		operator := vec.Max
		if fn == op.ReduceMin {
			operator = vec.Min
		}
		copy(y, x)
		for row := 1; row < rows; row++ {
			t.vec.Combine(operator, y, y, x[row*stride:])
		}
		return
	}
	// Sums of short runs keep the rounding error of a long column small.
	const run = 256
	t.window = vec.Window{Mode: vec.Summed, Out: t.scratch(0, len(y)), Pixels: 1, Channels: len(y), Height: 1, InColumn: stride, Scale: 1}
	clear(y)
	for row := 0; row < rows; row += run {
		t.window.In, t.window.Width = x[row*stride:], min(run, rows-row)
		t.vec.Slide(&t.window)
		t.vec.Combine(vec.Add, y, y, t.window.Out)
	}
	if fn == op.ReduceMean {
		t.vec.Scale(y, y, 1/float32(rows))
	}
}
