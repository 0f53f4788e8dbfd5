package cpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/qgemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(bindRoute)
	bind(bindRoutedLinear)
}

// routing is the scratch memory of the kernels for mixtures of experts.
type routing struct {
	order []int32
	x, y  []float32
}

// sorted returns 0 to n-1 in the order that compare gives, and in their own among equals.
func (r *routing) sorted(n int, compare func(a, b int32) int) []int32 {
	order := vec.Scratch(&r.order, n)
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(compare(a, b), cmp.Compare(a, b)) })
	return order
}

func bindRoute(b *Backend, n *ir.Node, o op.Route) (Kernel, error) {
	if !plainFloats(n.In, n.Out[1:]) {
		return nil, nil
	}
	r, k := sharedState[routing](b), vec.For(b.level)
	return func(out, in []*ir.Tensor) error {
		count := in[0].Shape[1]
		for row := range in[0].Shape[0] {
			scores := floatsOf(in[0])[row*count:][:count]
			experts, shares := ir.View[int32](out[0])[row*o.Top:][:o.Top], floatsOf(out[1])[row*o.Top:][:o.Top]
			copy(experts, r.sorted(count, func(a, b int32) int { return cmp.Compare(scores[b], scores[a]) }))
			if !o.Normalize {
				k.Softmax(vec.Scratch(&r.y, count), scores)
				scores = r.y
			}
			for i, expert := range experts {
				shares[i] = scores[expert]
			}
			if o.Normalize {
				k.Softmax(shares, shares)
			}
		}
		return nil
	}, nil
}

// An expertProduct multiplies rows of x by one expert's part of a stacked matrix. It returns the
// results and the distance between their rows.
type expertProduct func(stack []byte, expert int, x []float32) (y []float32, stride int)

// bindRoutedLinear gathers the rows that chose each expert, so that its weights are read once.
func bindRoutedLinear(b *Backend, n *ir.Node, o op.RoutedLinear) (Kernel, error) {
	width, depth := n.In[1].Dim(0).Size/o.Experts, n.In[1].Dim(1).Size
	multiply := b.blockExperts(n.In[1], width)
	if multiply == nil {
		multiply = b.floatExperts(n.In[1], width)
	}
	if multiply == nil || !plainFloats(n.In[:1], n.Out) {
		return nil, nil
	}
	r := sharedState[routing](b)
	return func(out, in []*ir.Tensor) error {
		experts, choicesPerRow := ir.View[int32](in[2]), 1
		if len(in[0].Shape) == 2 {
			choicesPerRow = in[2].Shape[1]
		}
		order := r.sorted(len(experts), func(a, b int32) int { return cmp.Compare(experts[a], experts[b]) })
		for len(order) > 0 {
			expert, count := experts[order[0]], 1
			if expert < 0 || int(expert) >= o.Experts {
				return fmt.Errorf("there is no expert %d among %d", expert, o.Experts)
			}
			for count < len(order) && experts[order[count]] == expert {
				count++
			}
			x := vec.Scratch(&r.x, count*depth)
			for i, choice := range order[:count] {
				copy(x[i*depth:], floatsOf(in[0])[int(choice)/choicesPerRow*depth:][:depth])
			}
			y, stride := multiply(in[1].Data, int(expert), x)
			for i, choice := range order[:count] {
				copy(floatsOf(out[0])[int(choice)*width:][:width], y[i*stride:])
			}
			order = order[count:]
		}
		return nil
	}, nil
}

func (b *Backend) blockExperts(stack *ir.Value, width int) expertProduct {
	weights := b.blockWeights(stack)
	if weights == nil {
		return nil
	}
	r, multiplier, depth := sharedState[routing](b), b.blockMultiplier(), stack.Dim(1).Size
	return func(data []byte, expert int, x []float32) ([]float32, int) {
		p := qgemm.Product{X: x, Data: data, Tokens: len(x) / depth, FirstRow: expert * width, Rows: width}
		p.Out = vec.Scratch(&r.y, p.Tokens*width)
		multiplier.Multiply(weights, p)
		return p.Out, width
	}
}

func (b *Backend) floatExperts(stack *ir.Value, width int) expertProduct {
	format, ok := panelFormats[stack.Layout]
	if !ok || stack.Quant != nil {
		return nil
	}
	r, tasks, depth := sharedState[routing](b), b.jobRunner().tasks, stack.Dim(1).Size
	panelBytes, _ := layout.Size(stack.Layout, layout.PanelRows, depth)
	var product gemm.Product
	var grid gemm.Grid
	part := func(worker, i int) { tasks[worker].gemm.Multiply(&product, grid.Part(i)) }
	return func(data []byte, expert int, x []float32) ([]float32, int) {
		// An expert may start within a panel, whose earlier rows are then computed and dropped.
		panel, skipped := expert*width/layout.PanelRows, expert*width%layout.PanelRows
		rows, stride := len(x)/depth, skipped+width
		weights := gemm.Weights{Data: data[panel*panelBytes:], Format: format, Rows: stride, Depth: depth}
		product = gemm.Product{A: x, AStride: depth, B: weights, C: vec.Scratch(&r.y, rows*stride), CStride: stride}
		grid = gemm.Divide(rows, stride, depth, b.Threads(), false)
		b.pool.Run(grid.Parts(), part)
		return product.C[skipped:], stride
	}
}
