package engine

import (
	"cmp"
	"context"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/runtime/schedule"
)

// pipeline runs a prefill entry region by region, so that one device can work on one chunk while
// another works on the next. All chunks share the regions' programs.
type pipeline struct {
	guard  *guard
	graph  *ir.Graph
	stages []schedule.Stage // with the times last measured
	links  []link
	// frames hold what crosses between regions, one for each chunk in flight.
	frames []*frame
}

// link is one region: how to run it, and the entry's values that it takes and gives.
type link struct {
	run       device.RunFunc
	in, out   []*ir.Value
	offloaded bool // so run does not test out
	sharer    device.Allocator
}

// frame is the tensors of one chunk.
type frame struct {
	inputs, outputs []*ir.Tensor
	in, out         [][]*ir.Tensor // by region
}

func (p *pipeline) Run(ctx context.Context, inputs []*ir.Tensor, state model.State) ([]*ir.Tensor, error) {
	return model.Run(ctx, p, inputs, state)
}

// Call implements model.Caller.
func (p *pipeline) Call(ctx context.Context, c *model.Call) error {
	if err := p.guard.begin(c.State, c.NoRecompute); err != nil {
		return err
	}
	defer func() { c.Breach = p.guard.end() }()
	return p.runGuarded(ctx, [][]*ir.Tensor{c.Inputs}, func(_ int, results []*ir.Tensor) { c.Deliver(results) })
}

// RunChunks implements model.Pipeline.
func (p *pipeline) RunChunks(ctx context.Context, chunks [][]*ir.Tensor, state model.State, each func(chunk int, outputs []*ir.Tensor)) error {
	if err := p.guard.begin(state, false); err != nil {
		return err
	}
	defer p.guard.end()
	return p.runGuarded(ctx, chunks, each)
}

// runGuarded recomputes, after a breach, every chunk that had not been delivered.
func (p *pipeline) runGuarded(ctx context.Context, chunks [][]*ir.Tensor, each func(chunk int, outputs []*ir.Tensor)) (err error) {
	defer recoverInto(&err)
	delivered, err := p.overlap(ctx, chunks, each)
	if !p.guard.mustRecompute() {
		return err
	}
	for ; delivered < len(chunks); delivered++ {
		results, err := p.guard.recompute(ctx, chunks[delivered])
		if err != nil {
			return err
		}
		each(delivered, results)
	}
	return nil
}

func (p *pipeline) overlap(ctx context.Context, chunks [][]*ir.Tensor, each func(chunk int, outputs []*ir.Tensor)) (delivered int, _ error) {
	for _, inputs := range chunks {
		if err := p.graph.CheckInputs(inputs); err != nil {
			return 0, err
		}
	}
	for len(p.frames) < min(len(chunks), schedule.MaxInFlight) {
		f, err := p.newFrame()
		if err != nil {
			return 0, err
		}
		p.frames = append(p.frames, f)
	}
	r := &chunkRun{pipeline: p, chunks: chunks, each: each, ended: make([]bool, len(chunks))}
	r.scheduler = schedule.New(p.stages, len(chunks), schedule.MaxInFlight)
	r.changed.L = &r.mu
	var others sync.WaitGroup
	for _, d := range schedule.Offloaded(p.stages) {
		others.Go(func() {
			debug.SetPanicOnFault(true) // the model's file may be truncated under it
			r.work(ctx, d)
		})
	}
	r.work(ctx, plan.CPU)
	others.Wait()
	return r.delivered, r.err
}

// chunkRun is one call of RunChunks, shared by the devices' goroutines.
type chunkRun struct {
	*pipeline
	chunks [][]*ir.Tensor
	each   func(int, []*ir.Tensor)

	mu        sync.Mutex
	changed   sync.Cond
	scheduler *schedule.Scheduler
	ended     []bool
	delivered int
	err       error
}

func (r *chunkRun) work(ctx context.Context, d plan.Device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil && !r.scheduler.Finished() {
		task, ok := r.scheduler.Start(d)
		if !ok {
			r.changed.Wait()
			continue
		}
		r.mu.Unlock()
		start := time.Now()
		err := r.runTask(ctx, task)
		r.mu.Lock()
		if err != nil {
			r.err = err
		} else {
			r.finish(task, time.Since(start))
		}
		r.changed.Broadcast()
	}
}

func (r *chunkRun) frameOf(chunk int) *frame { return r.frames[chunk%len(r.frames)] }

func (r *chunkRun) runTask(ctx context.Context, task schedule.Task) (err error) {
	defer recoverInto(&err)
	f := r.frameOf(task.Chunk)
	if task.Stage == 0 {
		for i, t := range r.chunks[task.Chunk] {
			copy(f.inputs[i].Data, t.Data)
		}
		r.guard.testAll(r.graph.Inputs, f.inputs)
	}
	l := &r.links[task.Stage]
	if err := l.run(ctx, f.out[task.Stage], f.in[task.Stage]); err != nil {
		return err
	}
	if l.offloaded {
		r.guard.testAll(l.out, f.out[task.Stage])
	}
	if r.guard.mustRecompute() {
		return errBreached
	}
	return nil
}

// finish delivers chunks in order, each before the scheduler can give its frame to another.
func (r *chunkRun) finish(task schedule.Task, took time.Duration) {
	r.stages[task.Stage].Time = took.Seconds()
	r.ended[task.Chunk] = task.Stage == len(r.stages)-1
	for ; r.delivered < len(r.chunks) && r.ended[r.delivered]; r.delivered++ {
		r.each(r.delivered, r.frameOf(r.delivered).outputs)
	}
	r.scheduler.Done(task)
}

func (p *pipeline) newFrame() (*frame, error) {
	tensors, lives := map[*ir.Value]*ir.Tensor{}, map[*ir.Value]*buffer{}
	var buffers []*buffer
	use := func(values []*ir.Value, region int) (list []*ir.Tensor) {
		for _, v := range values {
			if tensors[v] == nil {
				sizes, _ := v.Sizes()
				tensors[v] = &ir.Tensor{DType: v.DType, Shape: sizes, Quant: v.Quant}
				lives[v] = &buffer{bytes: v.Bytes(), first: region, room: &tensors[v].Data}
				buffers = append(buffers, lives[v])
			}
			list, lives[v].last = append(list, tensors[v]), region
		}
		return list
	}
	f := &frame{inputs: use(p.graph.Inputs, 0)}
	for region, l := range p.links {
		f.in, f.out = append(f.in, use(l.in, region)), append(f.out, use(l.out, region))
		for _, v := range slices.Concat(l.in, l.out) {
			lives[v].sharer = cmp.Or(lives[v].sharer, l.sharer)
		}
	}
	for _, o := range p.graph.Outputs {
		f.outputs = slices.Concat(f.outputs, use([]*ir.Value{o.Value}, len(p.links)))
	}
	return f, allocate(buffers)
}
