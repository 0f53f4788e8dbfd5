package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(func(b *Backend, n *ir.Node, o op.ShortConv) (Kernel, error) {
		return b.staged(n, convJob(o, func(t *task, s *kv.Stage, first, end int) {
			if o.Advance(s, floatsOf(t.in[0]), first, end); s.Rows > 0 {
				t.vec.Filter(floatsOf(t.out[0])[s.Row*o.Width+first:], s.Floats[first:], floatsOf(t.in[1])[first:], floatsOf(t.in[2])[first:end],
					s.Rows, o.Taps, o.Width)
			}
		})), nil
	})
	bind(func(b *Backend, n *ir.Node, o op.ConvWrite) (Kernel, error) {
		return b.staged(n, convJob(op.ShortConv(o), func(t *task, s *kv.Stage, first, end int) {
			op.ShortConv(o).Advance(s, floatsOf(t.in[0]), first, end)
		})), nil
	})
	bind(func(b *Backend, n *ir.Node, o op.ConvRead) (Kernel, error) {
		return b.staged(n, convJob(op.ShortConv(o), func(t *task, s *kv.Stage, first, end int) {
			if op.ShortConv(o).Advance(s, nil, first, end); o.Taps > 1 {
				t.vec.Narrow(vec.Encoding{Kind: vec.F16}, t.out[0].Data[2*first:], s.Floats[first:],
					vec.Block{N: end - first, Rows: o.Taps - 1, DstStride: o.Width, XStride: o.Width})
			}
		})), nil
	})
	bind(func(b *Backend, n *ir.Node, o op.Scan) (Kernel, error) {
		return b.staged(n, scanJob(o, func(t *task, s *kv.Stage, head int) {
			if h := t.scan.Advance(t.vec, o, s, head); s.Rows > 0 {
				t.scan.Compute(t.vec, o, h, s, head, floatsOf(t.out[0]), t.in)
			}
		})), nil
	})
	bind(func(b *Backend, n *ir.Node, o op.ScanWrite) (Kernel, error) {
		return b.staged(n, scanJob(o.Scan(), func(t *task, s *kv.Stage, head int) {
			t.scan.Advance(t.vec, o.Scan(), s, head)
			o.Record(s, head, t.in)
		})), nil
	})
	bind(func(b *Backend, n *ir.Node, o op.ScanRead) (Kernel, error) {
		return b.staged(n, scanJob(o.Scan(), func(t *task, s *kv.Stage, head int) {
			if h := t.scan.Advance(t.vec, o.Scan(), s, head); !s.Clear && s.FoldTo == 0 { // the last stage
				t.vec.Narrow(vec.Encoding{Kind: vec.F16}, t.out[0].Data[2*head*len(h.Matrix):], h.Matrix, vec.Run(len(h.Matrix)))
			}
		})), nil
	})
}

// stagedJob is a recurrent op's work, in parts that each go through all the stages of a step.
type stagedJob struct {
	parts, rowCost int
	run            func(t *task, s *kv.Stage, part int)
}

func convJob(o op.ShortConv, run func(t *task, s *kv.Stage, first, end int)) stagedJob {
	const channels = 256 // whose rows stay in the first-level cache
	return stagedJob{(o.Width + channels - 1) / channels, channels * o.Taps, func(t *task, s *kv.Stage, part int) {
		run(t, s, part*channels, min((part+1)*channels, o.Width))
	}}
}

func scanJob(o op.Scan, run func(t *task, s *kv.Stage, head int)) stagedJob {
	return stagedJob{o.Heads, o.KeyDim * o.ValueDim, run}
}

// staged returns the kernel of an op.Recurrent.
func (b *Backend) staged(n *ir.Node, work stagedJob) Kernel {
	lists, reads := len(n.In)-2, op.Has(n.Op, op.StepInput)
	if !plainFloats(n.In[:lists]) || !reads && !plainFloats(n.Out) {
		return nil
	}
	var stages []kv.Stage
	runner, layer := b.jobRunner(), n.Op.(op.Recurrent).Recurrence()
	jobs := []job{{items: work.parts, run: func(t *task, first, end int) {
		for part := first; part < end; part++ {
			for i := range stages {
				work.run(t, &stages[i], part)
			}
		}
	}}}
	return func(out, in []*ir.Tensor) (err error) {
		positions, sequences := ir.View[int32](in[lists]), ir.View[int32](in[lists+1])
		switch {
		case b.Cache == nil:
			err = ir.ErrNoCache
		case reads:
			stages, err = op.PlanRead(stages[:0], b.Cache, layer, positions, sequences)
		default:
			stages, err = b.Cache.Plan(stages[:0], layer, positions, sequences)
		}
		if err != nil {
			return err
		}
		if padded := slices.ContainsFunc(positions, func(p int32) bool { return p < 0 }); len(out) > 0 && (len(stages) == 0 || padded && !reads) {
			clear(out[0].Data)
		}
		jobs[0].cost = work.rowCost * len(positions)
		b.runJobs(runner, jobs, out, in)
		clear(stages) // the state is the cache's to free
		return nil
	}
}
