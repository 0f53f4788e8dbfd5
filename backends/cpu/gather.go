package cpu

import (
	"fmt"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() { bind(bindGather) }

func bindGather(b *Backend, n *ir.Node, o op.Gather) (Kernel, error) {
	table, alike := n.In[0], storedAlike(n.Out[0], n.In[0])
	to, hasCodec := codecOf(n.Out[0].Type)
	if d := n.In[1].DType; (d != ir.I32 && d != ir.I64) || (!alike && (!hasCodec || !table.IsConst() || o.Axis != 0)) {
		return nil, nil
	}
	var offsets []int // of each entry that is taken
	kernel := b.planned(func(_, in []*ir.Tensor) ([]job, error) {
		outer, length, inner := ir.Around(in[0].Shape, o.Axis)
		if alike {
			return []job{gatherJob(in[0].DType.Size(), outer, length, inner, in[1].Len(), &offsets)}, nil
		}
		read, err := b.rowReader(in[0])
		return []job{{in[1].Len(), inner * scalarCost / 4, func(t *task, first, end int) {
			for i := first; i < end; i++ {
				row := to.target(t, 0, t.out[0], i*inner, inner)
				read(offsets[i]/inner, row)
				to.write(t, t.out[0], i*inner, row)
			}
		}}}, err
	})
	return func(out, in []*ir.Tensor) (err error) {
		_, length, inner := ir.Around(in[0].Shape, o.Axis)
		if in[1].DType == ir.I32 {
			offsets, err = appendOffsets(offsets[:0], ir.View[int32](in[1]), length, inner)
		} else {
			offsets, err = appendOffsets(offsets[:0], ir.View[int64](in[1]), length, inner)
		}
		if err != nil {
			return err
		}
		return kernel(out, in)
	}, nil
}

// rowReader is Tensor.Rows, but faster where the table has one scale.
func (b *Backend) rowReader(table *ir.Tensor) (func(r int, dst []float32), error) {
	c, ok := codecOf(table.Type())
	if !ok || !c.encoded {
		return table.Rows()
	}
	return func(r int, dst []float32) {
		vec.For(b.level).Widen(c.Encoding, dst, table.Data[r*len(dst)*c.Kind.Bytes():], vec.Run(len(dst)))
	}, nil
}

func appendOffsets[T int32 | int64](offsets []int, indices []T, length, stride int) ([]int, error) {
	for _, index := range indices {
		i := int(index)
		if i < -length || i >= length {
			return offsets, fmt.Errorf("index %d is outside an axis of length %d", i, length)
		}
		if i < 0 {
			i += length
		}
		offsets = append(offsets, i*stride)
	}
	return offsets, nil
}

func gatherJob(size, outer, length, inner, count int, offsets *[]int) job {
	return job{outer * count, inner + 4, func(t *task, first, end int) {
		for first < end {
			block, entry := first/count, first%count
			taken := (*offsets)[entry:min(count, entry+end-first)]
			pickRuns(size, t.out[0].Data[first*inner*size:], t.in[0].Data[block*length*inner*size:], taken, inner)
			first += len(taken)
		}
	}}
}

// pickRuns fills dst with the runs of src that start at the offsets. All counts are of elements of size bytes.
func pickRuns(size int, dst, src []byte, offsets []int, run int) {
	if size == 4 && run == 1 {
		to, from := vec.As[uint32](dst), vec.As[uint32](src)
		for i, offset := range offsets {
			to[i] = from[offset]
		}
		return
	}
	for i, offset := range offsets {
		copy(dst[i*run*size:][:run*size], src[offset*size:])
	}
}
