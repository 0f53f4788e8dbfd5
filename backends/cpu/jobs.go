package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/conv"
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/scan"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
)

// task is one thread's share of a job: the node's tensors, and that thread's scratch memory.
type task struct {
	out, in []*ir.Tensor
	kept    kept

	vec     *vec.Kernels
	gemm    *gemm.Worker
	buffers [4][]float32
	codes   gemm.Codes
	frame   [][]float32 // the matrices of a cell
	patches conv.Patches
	staged  gemm.Windows // of the patches
	excited excitedRows
	window  vec.Window
	tiles   conv.TileScratch
	scan    scan.Worker
	product vec.Multiplier

	_ [64]byte // keeps threads off each other's cache lines
}

// kept is what a thread's scratch memory holds from its earlier tasks of the same node.
type kept struct {
	taps   bool                           // all of a depthwise convolution's
	pixels struct{ first, end, room int } // of an expansion
}

// scratch returns one of the thread's buffers, with n arbitrary elements.
func (t *task) scratch(slot, n int) []float32 { return vec.Scratch(&t.buffers[slot], n) }

// job is work on items that are independent of each other.
type job struct {
	items int
	cost  int // of an item, in elements moved
	run   func(t *task, first, end int)
}

const (
	taskCost     = 1 << 14 // the least that repays handing out a task
	tasksAThread = 4
	// Uneven workers wait longer for a task, so smaller ones repay.
	unevenTaskCost     = taskCost / 2
	unevenTasksAThread = 12
	// ownTask is the cost of an item that is a task by itself.
	ownTask = -1
)

// jobRunner runs jobs on a backend's pool.
type jobRunner struct {
	tasks []task // by worker
	job   job
	count int
	share func(worker, i int)
}

func (b *Backend) jobRunner() *jobRunner {
	c := sharedState[jobRunner](b)
	if c.tasks == nil {
		c.tasks = make([]task, b.Threads())
		for i := range c.tasks {
			c.tasks[i].vec, c.tasks[i].gemm = vec.For(b.level), gemm.NewWorker(b.level)
		}
		c.share = c.work
	}
	return c
}

func (c *jobRunner) work(worker, i int) { c.job.run(&c.tasks[worker], c.boundary(i), c.boundary(i+1)) }

// boundary returns the first item of task i. Many items are cut where whole vectors end.
func (c *jobRunner) boundary(i int) int {
	const unit = 64
	first := c.job.items * i / c.count
	if i < c.count && c.job.items > 16*unit*c.count {
		first -= first % unit
	}
	return first
}

func (b *Backend) runJobs(c *jobRunner, jobs []job, out, in []*ir.Tensor) {
	for i := range c.tasks {
		c.tasks[i].out, c.tasks[i].in, c.tasks[i].kept = out, in, kept{}
	}
	b.runBoundJobs(c, jobs)
}

// runBoundJobs runs jobs on the tensors of the last ones.
func (b *Backend) runBoundJobs(c *jobRunner, jobs []job) {
	for _, c.job = range jobs {
		if c.count = c.job.items; c.job.cost != ownTask {
			c.count = min(c.count, b.tasksFor(c.job.items*c.job.cost))
		}
		if c.count == 1 {
			c.job.run(&c.tasks[0], 0, c.job.items)
			continue
		}
		b.pool.Stream(c.count, c.share)
	}
}

// tasksFor returns into how many tasks to cut work of some cost.
func (b *Backend) tasksFor(cost int) int {
	threads := b.Threads()
	if b.pool.Uneven() {
		return max(min(cost/unevenTaskCost, unevenTasksAThread*threads), 1)
	}
	return max(min(cost/taskCost/threads, tasksAThread)*threads, 1)
}

// planner returns the jobs, to be run in order, that compute a node on tensors of the given shapes.
// No result is empty. The jobs must take the tensors' contents from their task.
type planner func(out, in []*ir.Tensor) ([]job, error)

// planned returns a kernel that plans anew only when a shape changes, so that it allocates nothing
// otherwise. The plan may depend on the contents of the listed operands too: unless those are
// constants, it is made for each call.
func (b *Backend) planned(plan planner, parameters ...*ir.Value) Kernel {
	c, varies := b.jobRunner(), slices.ContainsFunc(parameters, func(v *ir.Value) bool { return v != nil && !v.IsConst() })
	var jobs []job
	var shapes [][]int
	return func(out, in []*ir.Tensor) (err error) {
		if !slices.ContainsFunc(out, func(t *ir.Tensor) bool { return len(t.Data) > 0 }) {
			return nil
		}
		if shapes == nil || varies || !haveShapes(in, shapes[:len(in)]) || !haveShapes(out, shapes[len(in):]) {
			if jobs, err = plan(out, in); err != nil {
				shapes = nil
				return err
			}
			shapes = shapesOf(slices.Concat(in, out))
		}
		b.runJobs(c, jobs, out, in)
		return nil
	}
}

// single returns a kernel of one job, whose plan cannot fail.
func (b *Backend) single(plan func(out, in []*ir.Tensor) job) Kernel {
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) { return []job{plan(out, in)}, nil })
}

func haveShapes(tensors []*ir.Tensor, shapes [][]int) bool {
	return slices.EqualFunc(tensors, shapes, func(t *ir.Tensor, shape []int) bool { return t == nil || slices.Equal(t.Shape, shape) })
}

func shapesOf(tensors []*ir.Tensor) [][]int {
	shapes := make([][]int, len(tensors))
	for i, t := range tensors {
		if t != nil {
			shapes[i] = slices.Clone(t.Shape)
		}
	}
	return shapes
}

// floatsOf returns the elements of an F32 tensor, or nil if it is absent.
func floatsOf(t *ir.Tensor) []float32 {
	if t == nil {
		return nil
	}
	return ir.View[float32](t)
}

// plainFloats reports whether the values that are present are tensors of F32, stored as such.
func plainFloats(lists ...[]*ir.Value) bool {
	return !slices.ContainsFunc(slices.Concat(lists...), func(v *ir.Value) bool {
		return v != nil && (v.DType != ir.F32 || v.Layout != "" || v.Sequence)
	})
}
