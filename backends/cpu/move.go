package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/nest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bindStrided(func(o op.Transpose, _ *ir.Tensor, in []*ir.Tensor) (view, error) {
		return transposed(in[0].Shape, o.Order(len(in[0].Shape))), nil
	})
	bindStrided(func(_ op.Expand, y *ir.Tensor, in []*ir.Tensor) (view, error) {
		return view{shape: y.Shape, strides: nest.Broadcast(in[0].Shape, y.Shape)}, nil
	})
	bindStrided(tiled)
	bindStrided(sliced)
	bind(bindConcat)
	bind(bindSplit)
	bind(bindPad)
	binders = append(binders, bindRequantizingReshape)
}

// storedPlainly reports whether the values that are present are tensors whose elements stand for themselves.
func storedPlainly(values ...*ir.Value) bool {
	return !slices.ContainsFunc(values, func(v *ir.Value) bool { return v != nil && (v.Quant != nil || v.Layout != "" || v.Sequence) })
}

// storedAlike reports whether an element's bytes mean the same anywhere in any of the values that are present.
func storedAlike(first *ir.Value, others ...*ir.Value) bool {
	if _, _, perTensor := first.Quant.Scalar(); first.Quant != nil && !perTensor {
		return false
	}
	return !slices.ContainsFunc(append(others, first), func(v *ir.Value) bool {
		return v != nil && (v.Layout != "" || v.Sequence || v.DType != first.DType || !v.Quant.Equal(first.Quant))
	})
}

// view is the elements of a tensor at start + coordinates·strides, for the coordinates of a shape.
type view struct {
	start          int
	shape, strides []int
}

func whole(shape []int) view { return view{shape: shape, strides: ir.Strides(shape)} }

// part returns the entries of an axis from first on.
func (v view) part(axis, first, length int) view {
	v.start, v.shape = v.start+first*v.strides[axis], slices.Clone(v.shape)
	v.shape[axis] = length
	return v
}

// copyJob copies a view of operand x to a view of result y, which has the same shape.
func copyJob(d ir.DType, y int, to view, x int, from view) job {
	c := nest.NewCopy(d.Size(), to.shape, to.start, to.strides, from.start, from.strides)
	return job{c.Len(), 1, func(t *task, first, end int) { c.Run(t.vec, t.out[y].Data, t.in[x].Data, first, end) }}
}

// bindStrided binds an op whose result is a view of its first operand.
func bindStrided[T ir.Op](source func(o T, y *ir.Tensor, in []*ir.Tensor) (view, error)) {
	bind(func(b *Backend, n *ir.Node, o T) (Kernel, error) {
		if !storedAlike(n.Out[0], n.In[0]) {
			return nil, nil
		}
		return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
			from, err := source(o, out[0], in)
			if err != nil {
				return nil, err
			}
			return []job{copyJob(out[0].DType, 0, whole(from.shape), 0, from)}, nil
		}, n.In[1:]...), nil
	})
}

// permuted returns the list whose entry i is entry order[i] of another.
func permuted[T any](list []T, order []int) []T {
	out := make([]T, len(order))
	for i, from := range order {
		out[i] = list[from]
	}
	return out
}

func transposed(shape, order []int) view {
	return view{shape: permuted(shape, order), strides: permuted(ir.Strides(shape), order)}
}

func tiled(_ op.Tile, _ *ir.Tensor, in []*ir.Tensor) (v view, _ error) {
	repeats := ir.IntsOf(in[1])
	for axis, stride := range ir.Strides(in[0].Shape) {
		v.shape, v.strides = append(v.shape, repeats[axis], in[0].Shape[axis]), append(v.strides, 0, stride)
	}
	return v, nil
}

func sliced(o op.Slice, y *ir.Tensor, in []*ir.Tensor) (view, error) {
	spans, err := o.Spans(in[0].Shape, ir.IntsOf(in[1]), ir.IntsOf(in[2]), ir.IntsOf(ir.Optional(in, 3)), ir.IntsOf(ir.Optional(in, 4)))
	v := view{shape: y.Shape, strides: ir.Strides(in[0].Shape)}
	for axis, s := range spans {
		v.start += s.Start * v.strides[axis]
		v.strides[axis] *= s.Step
	}
	return v, err
}

// partsOf returns the place of each part in their concatenation.
func partsOf(joined *ir.Tensor, parts []*ir.Tensor, axis int) (views []view) {
	axis, first := (axis+len(joined.Shape))%len(joined.Shape), 0
	for _, part := range parts {
		views = append(views, whole(joined.Shape).part(axis, first, part.Shape[axis]))
		first += part.Shape[axis]
	}
	return views
}

func bindConcat(b *Backend, n *ir.Node, o op.Concat) (Kernel, error) {
	if !storedAlike(n.Out[0], n.In...) {
		return nil, nil
	}
	return b.planned(func(out, in []*ir.Tensor) (jobs []job, _ error) {
		for i, to := range partsOf(out[0], in, o.Axis) {
			jobs = append(jobs, copyJob(out[0].DType, 0, to, i, whole(to.shape)))
		}
		return jobs, nil
	}), nil
}

func bindSplit(b *Backend, n *ir.Node, o op.Split) (Kernel, error) {
	if !storedAlike(n.In[0], n.Out...) {
		return nil, nil
	}
	return b.planned(func(out, in []*ir.Tensor) (jobs []job, _ error) {
		for i, from := range partsOf(in[0], out, o.Axis) {
			jobs = append(jobs, copyJob(in[0].DType, i, whole(from.shape), 0, from))
		}
		return jobs, nil
	}), nil
}

// bindRequantizingReshape takes the reshapes that the engine cannot alias, since the encoding changes.
func bindRequantizingReshape(b *Backend, n *ir.Node) (Kernel, error) {
	if !op.KeepsBytes(n.Op) {
		return nil, nil
	}
	return b.recodeNode(n), nil
}
