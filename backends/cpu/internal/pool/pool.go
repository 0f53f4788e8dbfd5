// Package pool runs the tasks of a kernel on persistent workers.
//
// A decode step forks and joins hundreds of times, too often to wake a thread for each. Workers
// therefore spin briefly between jobs, and park after that, so an idle pool uses no CPU. A job
// ends when its tasks are done, not when every worker has seen it, so a worker whose core was
// taken by another process delays at most the task that it holds.
package pool

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime is how long a thread polls before it parks.
const spinTime = 200 * time.Microsecond

// cacheLine keeps a counter that is polled apart from other fields.
type cacheLine [64]byte

// Pool is a fixed set of workers. The goroutine that calls Run is worker 0.
type Pool struct {
	running  sync.Mutex
	sleepers []sleeper // by worker
	spin     bool
	fn       func(worker, task int)
	tasks    int64
	closed   atomic.Bool
	failure  atomic.Pointer[Panic]

	shares           []share // by worker
	streamed, walkFn func(worker, item int)

	_          cacheLine
	unclaimed  atomic.Int64
	_          cacheLine
	unfinished atomic.Int64
	_          cacheLine
}

// Panic is what Run panics with when a task did.
type Panic struct {
	Value any
	Stack []byte // of the worker
}

func (p *Panic) Error() string { return fmt.Sprint(p.Value) }

// New starts a pool. With threads below 1 it has as many as the process may use, which respects
// CPU affinity and a container's quota.
func New(threads int) *Pool {
	usable := runtime.GOMAXPROCS(0)
	if threads < 1 {
		threads = usable
	}
	p := &Pool{sleepers: make([]sleeper, threads), spin: threads <= min(usable, runtime.NumCPU())}
	p.shares, p.walkFn = make([]share, threads), p.walk
	for w := range p.sleepers {
		p.sleepers[w].bell = make(chan struct{}, 1)
	}
	for w := 1; w < threads; w++ {
		go p.serve(w)
	}
	return p
}

// Threads returns the number of workers, the caller of Run included.
func (p *Pool) Threads() int { return len(p.sleepers) }

// Close ends the workers. Later jobs run on their caller alone.
func (p *Pool) Close() {
	p.closed.Store(true)
	for w := 1; w < len(p.sleepers); w++ {
		p.sleepers[w].wake()
	}
}

// Run calls fn for each task from 0 to tasks-1, handing them out in order, and returns when all are
// done. No two calls at a time have the same worker. Jobs of several goroutines take turns; a task
// must not call Run. Run allocates nothing, but a closure made for each call does.
func (p *Pool) Run(tasks int, fn func(worker, task int)) {
	p.running.Lock()
	defer p.running.Unlock()
	p.run(tasks, fn)
}

func (p *Pool) run(tasks int, fn func(worker, task int)) {
	if tasks <= 1 || len(p.sleepers) == 1 {
		for task := range tasks {
			fn(0, task)
		}
		return
	}
	p.fn, p.tasks = fn, int64(tasks)
	p.unfinished.Store(p.tasks)
	p.unclaimed.Store(p.tasks)
	for w := 1; w < min(tasks, len(p.sleepers)); w++ {
		p.sleepers[w].wake()
	}
	p.work(0)
	for p.unfinished.Load() > 0 {
		p.await(0, func() bool { return p.unfinished.Load() == 0 })
	}
	p.fn = nil
	if p.failure.Load() != nil {
		panic(p.failure.Swap(nil))
	}
}

func (p *Pool) serve(worker int) {
	// A read of a mapped file that was cut short must reach the caller like any other panic.
	debug.SetPanicOnFault(true)
	for !p.closed.Load() {
		p.work(worker)
		p.await(worker, func() bool { return p.unclaimed.Load() > 0 || p.closed.Load() })
	}
}

// work runs tasks until none is left. A job cannot end while a claimed task is uncounted, so fn and
// tasks are safe to read after a claim.
func (p *Pool) work(worker int) {
	var done int64
	for left := p.unclaimed.Load(); left > 0; left = p.unclaimed.Load() {
		if p.unclaimed.CompareAndSwap(left, left-1) {
			p.call(worker, int(p.tasks-left))
			done++
		}
	}
	if done > 0 && p.unfinished.Add(-done) == 0 && worker != 0 {
		p.sleepers[0].wake()
	}
}

func (p *Pool) call(worker, task int) {
	defer func() {
		if v := recover(); v != nil {
			p.failure.CompareAndSwap(nil, &Panic{v, debug.Stack()})
		}
	}()
	p.fn(worker, task)
}

// await spins, then parks, until ready holds or the worker is woken.
func (p *Pool) await(worker int, ready func() bool) {
	const pollsPerClockRead = 512
	var start time.Time
	for p.spin {
		for range pollsPerClockRead {
			if ready() {
				return
			}
			relax()
		}
		if start.IsZero() {
			start = time.Now()
		} else if time.Since(start) > spinTime {
			break
		}
		runtime.Gosched() // the pool may hold every processor that the program has
	}
	p.sleepers[worker].sleepUnless(ready)
}

// sleeper parks one goroutine. Whoever makes its condition true calls wake afterwards.
type sleeper struct {
	asleep atomic.Bool
	bell   chan struct{}
}

func (s *sleeper) sleepUnless(ready func() bool) {
	s.asleep.Store(true)
	if ready() && s.asleep.CompareAndSwap(true, false) {
		return
	}
	<-s.bell
}

func (s *sleeper) wake() {
	if s.asleep.Load() && s.asleep.CompareAndSwap(true, false) {
		s.bell <- struct{}{}
	}
}
