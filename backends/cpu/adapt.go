package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/internal/system/memory"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/ir/op"
)

func init() { bind(bindAdapt) }

// A task of an Adapt has at least and at most so many rows of one adapter, if there are that many.
const fewestAdapted, mostAdapted = 12, 192

// adaptedRows is neighbouring rows that have one update, or none.
type adaptedRows struct {
	first, count int
	update       *lora.Update
}

func bindAdapt(b *Backend, n *ir.Node, o op.Adapt) (Kernel, error) {
	if !plainFloats(n.In[:2], n.Out) {
		return nil, nil
	}
	var runs []adaptedRows
	runner := b.jobRunner()
	jobs := []job{{cost: ownTask, run: func(t *task, first, end int) {
		for _, run := range runs[first:end] {
			run.compute(t)
		}
	}}}
	return func(out, in []*ir.Tensor) error {
		sequences := ir.View[int32](in[2])
		most := min(max((len(sequences)+b.Threads()-1)/b.Threads(), fewestAdapted), mostAdapted)
		runs = runs[:0]
		for row, sequence := range sequences {
			update, err := b.Cache.Adapter(int(sequence)).At(o.Site, in[0].Shape[1], in[1].Shape[1])
			if err != nil {
				return err
			}
			if last := len(runs) - 1; last < 0 || runs[last].update != update || runs[last].count == most {
				runs = append(runs, adaptedRows{row, 0, update})
			}
			runs[len(runs)-1].count++
		}
		if jobs[0].items = len(runs); len(runs) > 0 {
			b.runJobs(runner, jobs, out, in)
		}
		clear(runs) // so that an adapter can be freed
		return nil
	}, nil
}

func (r adaptedRows) compute(t *task) {
	u, width, depth := r.update, t.in[0].Shape[1], t.in[1].Shape[1]
	sum, y := floatsOf(t.out[0])[r.first*width:][:r.count*width], floatsOf(t.in[0])[r.first*width:]
	untouched := width
	for i := 0; u != nil && i < len(u.Blocks); i++ {
		untouched -= u.Blocks[i].Rows
	}
	if untouched > 0 {
		copy(sum, y)
	}
	if u == nil {
		return
	}
	rank := u.Rank
	if r.count <= 2 { // whole panels are then read in place, and their padding is zeros
		rank = (rank + gemm.PanelRows - 1) / gemm.PanelRows * gemm.PanelRows
	}
	reduced := t.scratch(0, r.count*rank)
	t.gemm.Multiply(&gemm.Product{
		A: floatsOf(t.in[1])[r.first*depth:], AStride: depth, C: reduced, CStride: rank,
		B: gemm.Weights{Data: u.Down, Format: gemm.F16, Rows: rank, Depth: depth},
	}, gemm.Part{Rows: r.count, Columns: rank})
	for _, block := range u.Blocks {
		t.gemm.Multiply(&gemm.Product{
			A: reduced[block.First:], AStride: rank, C: sum[block.Row:], CStride: width, Residual: y[block.Row:], ResidualStride: width,
			B: gemm.Weights{Data: block.Up, Format: gemm.F16, Rows: block.Rows, Depth: block.Rank},
		}, gemm.Part{Rows: r.count, Columns: block.Rows})
	}
}

// mostSpread is how many adapters stay in a device's form, so that the requests of a batch can take turns.
const mostSpread = 8

// spreadAdapters holds the results of an op.AdapterRead for the latest adapters, least recently used first. A
// model's entries share them.
type spreadAdapters []spreadAdapter

type spreadAdapter struct {
	read    *op.AdapterRead
	adapter *lora.Adapter
	memory  []byte
}

// adapterKernel lends its results as a kernel of PastKernels does, so a step copies no adapter.
func (b *Backend) adapterKernel(o op.AdapterRead) Kernel {
	kept := sharedState[spreadAdapters](b)
	return func(out, in []*ir.Tensor) error {
		adapter, err := o.Adapter(b.Cache, ir.View[int32](in[0]))
		if err != nil {
			return err
		}
		at := slices.IndexFunc(*kept, func(s spreadAdapter) bool {
			return s.adapter == adapter && slices.Equal(s.read.Ranks, o.Ranks) && slices.Equal(s.read.Rows, o.Rows) && slices.Equal(s.read.Cols, o.Cols)
		})
		found := spreadAdapter{read: &o, adapter: adapter}
		if at >= 0 {
			found = (*kept)[at]
			*kept = slices.Delete(*kept, at, at+1)
		} else if found.memory, err = b.roomForAdapter(kept, lend(out, nil)); err != nil {
			return err
		}
		if lend(out, found.memory); at < 0 {
			if err = o.Fill(out, adapter); err != nil {
				clear(found.memory)
				found.adapter = nil
			}
		}
		*kept = append(*kept, found)
		return err
	}
}

// lend lays tensors out in a block, unless that is nil, and returns the bytes that they need.
func lend(tensors []*ir.Tensor, block []byte) (bytes int) {
	const alignment = 128
	for _, t := range tensors {
		size := t.Len() * t.DType.Size()
		if block != nil {
			t.Data = block[bytes:][:size:size]
		}
		bytes += (size + alignment - 1) / alignment * alignment
	}
	return bytes
}

// roomForAdapter returns zeroed memory, which a device can map.
func (b *Backend) roomForAdapter(kept *spreadAdapters, bytes int) ([]byte, error) {
	shared := b.keeper().Allocator
	if len(*kept) == mostSpread {
		oldest := (*kept)[0].memory
		if *kept = slices.Delete(*kept, 0, 1); len(oldest) == bytes {
			clear(oldest)
			return oldest, nil
		} else if shared != nil {
			shared.Free(oldest)
		}
	}
	if err := memory.Need("keeping an adapter for the device", bytes); err != nil {
		return nil, err
	}
	if shared == nil {
		return vec.Aligned[byte](bytes), nil
	}
	block := shared.Allocate(bytes)
	clear(block)
	return block, nil
}
