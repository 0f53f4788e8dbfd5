package cpu

import (
	"encoding/binary"
	"slices"

	"github.com/seam/seam/backends/cpu/internal/nest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func bindPad(b *Backend, n *ir.Node, o op.Pad) (Kernel, error) {
	if !storedAlike(n.Out[0], n.In[0], n.Operand(2)) {
		return nil, nil
	}
	_, zero, _ := n.Out[0].Quant.Scalar()
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		y, x := out[0], in[0]
		begin, end, err := o.Amounts(len(x.Shape), ir.IntsOf(in[1]), ir.IntsOf(ir.Optional(in, 3)))
		if err != nil {
			return nil, err
		}
		if o.Mode != op.PadConstant && x.Len() > 0 {
			return repeatEdges(o, y, x, begin, end), nil
		}
		fill := binary.LittleEndian.AppendUint64(nil, uint64(zero))
		if value := ir.Optional(in, 2); value != nil {
			copy(fill, value.Data)
		}
		return fillEdges(y, x, begin, fill), nil
	}, n.In[1:]...), nil
}

// fillEdges peels the borders off the result one axis at a time, and copies x into what is left.
func fillEdges(y, x *ir.Tensor, begin []int, fill []byte) (jobs []job) {
	to, from := whole(y.Shape), whole(x.Shape)
	for axis, length := range y.Shape {
		first := min(max(begin[axis], 0), length)
		end := min(max(begin[axis]+x.Shape[axis], first), length)
		for _, border := range []view{to.part(axis, 0, first), to.part(axis, end, length-end)} {
			c := nest.NewCopy(y.DType.Size(), border.shape, border.start, border.strides, 0, make([]int, len(y.Shape)))
			jobs = append(jobs, job{c.Len(), 4, func(t *task, first, end int) { c.Run(t.vec, t.out[0].Data, fill, first, end) }})
		}
		to, from = to.part(axis, first, end-first), from.part(axis, first-begin[axis], end-first)
	}
	return append(jobs, copyJob(y.DType, 0, to, 0, from))
}

// repeatEdges copies runs of the axes after the last padded one, from where the mode says.
func repeatEdges(o op.Pad, y, x *ir.Tensor, begin, end []int) []job {
	axes := len(y.Shape)
	for axes > 0 && begin[axes-1] == 0 && y.Shape[axes-1] == x.Shape[axes-1] {
		axes--
	}
	sources, strides := make([][]int, axes), ir.Strides(x.Shape)
	for axis := range sources {
		for i := range y.Shape[axis] {
			sources[axis] = append(sources[axis], o.Source(i, x.Shape[axis], begin[axis], end[axis])*strides[axis])
		}
	}
	return []job{pickJob(y, sources)}
}

// pickJob fills the result with runs of the first operand. sources has, for each position on each of
// the result's leading axes, its term of the run's offset.
func pickJob(y *ir.Tensor, sources [][]int) job {
	if len(sources) == 0 {
		return copyJob(y.DType, 0, whole(y.Shape), 0, whole(y.Shape))
	}
	size, last := y.DType.Size(), len(sources)-1
	inner := ir.Count(y.Shape[last+1:])
	width := len(sources[last]) * inner
	return job{y.Len() / width, 4 * width, func(t *task, first, end int) {
		for row := first; row < end; row++ {
			start, rest := 0, row
			for _, offsets := range slices.Backward(sources[:last]) {
				start, rest = start+offsets[rest%len(offsets)], rest/len(offsets)
			}
			pickRuns(size, t.out[0].Data[row*width*size:], t.in[0].Data[start*size:], sources[last], inner)
		}
	}}
}
