// Package peak measures the most that this machine can compute and read.
package peak

import (
	"bytes"
	"runtime"
	"time"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/pool"
)

// chains is the number of independent instructions in a round, enough to hide their latency.
const chains = 12

type kernels struct {
	lanes                 int
	floats, shorts, bytes func(rounds int) float32
	read                  func(x []byte) float32
}

// The generated files fill in the functions.
var tuned = [...]kernels{isa.AVX2: {lanes: 8}, isa.AVX512: {lanes: 16}, isa.NEON: {lanes: 4}}

// Rates are per second. A multiplication and an addition are two operations.
type Rates struct{ MemoryBytes, FloatOps, Int8Ops float64 }

// Measure returns the best rates of several tries with the instructions of a level, or for Portable
// with the best that the CPU has. They are 0 on a CPU that has no vector kernels.
func Measure(level isa.Level, p *pool.Pool) Rates {
	if level == isa.Portable {
		available := isa.Available()
		level = available[len(available)-1]
	}
	k, dots := tuned[min(level, isa.NEON)], level == isa.AVX512VNNI || level >= isa.NEONDot
	if level == isa.AVX512VNNI {
		k = tuned[isa.AVX512]
	}
	if k.lanes == 0 {
		return Rates{}
	}
	const rounds, tasksPerThread = 1 << 16, 16
	compute := func(run func(int) float32, productsPerLane int) float64 {
		return best(p, tasksPerThread*p.Threads(), 2*rounds*chains*k.lanes*productsPerLane, func(_, _ int) { run(rounds) })
	}
	rates := Rates{FloatOps: compute(k.floats, 1)}
	switch {
	case dots:
		rates.Int8Ops = compute(k.bytes, 4)
	case runtime.GOARCH == "amd64": // VPMADDUBSW has the rate of VPMADDWD, on twice the elements
		rates.Int8Ops = compute(k.shorts, 4)
	default:
		rates.Int8Ops = compute(k.shorts, 2)
	}
	const total, piece = 512 << 20, 1 << 20
	memory := bytes.Repeat([]byte{1}, total)
	rates.MemoryBytes = best(p, total/piece, piece, func(_, task int) { k.read(memory[task*piece:][:piece]) })
	return rates
}

func best(p *pool.Pool, tasks, workPerTask int, fn func(worker, task int)) (rate float64) {
	for range 7 {
		start := time.Now()
		p.Run(tasks, fn)
		rate = max(rate, float64(tasks)*float64(workPerTask)/max(time.Since(start), 1).Seconds())
	}
	return rate
}
