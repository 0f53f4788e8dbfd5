//go:build unix

package tests

import (
	"cmp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/adapter"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/session"
)

// BenchmarkAdapter reports what an adapter of rank 16 on every layer costs, in CPU time on one thread. Steps with
// and without it take turns, so each of the former also follows a swap. Without -artifact it runs the demo's model.
func BenchmarkAdapter(b *testing.B) {
	const promptTokens, decodeTokens = 128, 16
	m, err := artifacts.Open(*benchedArtifact)
	if *benchedArtifact == "" {
		m, err = seam.Compile(b.Context(), tinyLanguageModel, seam.Options{})
	}
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, m.Close()) })
	stepper, err := session.New(m, modeltest.Engine(b, engine.Options{Threads: 1})).Stepper(model.Logits)
	require.NoError(b, err)
	times := map[string][]float64{}
	timed := func(what string, work func() error) {
		var before, after syscall.Rusage
		require.NoError(b, cmp.Or(syscall.Getrusage(syscall.RUSAGE_SELF, &before), work(), syscall.Getrusage(syscall.RUSAGE_SELF, &after)))
		took := time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
		times[what] = append(times[what], 1000*took.Seconds())
	}
	path, tokens := modeltest.Adapter{Rank: 16, Strength: 0.01}.Write(b, m), make([]int32, promptTokens)
	for b.Loop() {
		sequences := map[string]*session.Sequence{"base": stepper.NewSequence(), "adapted": stepper.NewSequence()}
		timed("load", func() error {
			a, err := adapter.Open(m, path)
			sequences["adapted"].Adapt(a)
			return cmp.Or(err, stepper.LoadAdapted())
		})
		for step := range 1 + decodeTokens {
			phase, fed := "decode", tokens[:1]
			if step == 0 {
				phase, fed = "prefill", tokens
			}
			for _, name := range []string{"base", "adapted"} {
				timed(phase+name, func() error { _, err := sequences[name].Feed(b.Context(), fed); return err })
			}
		}
	}
	median := func(what string) float64 { return slices.Sorted(slices.Values(times[what]))[len(times[what])/2] }
	b.ReportMetric(median("load"), "load-ms")
	for _, phase := range []string{"prefill", "decode"} {
		b.ReportMetric(median(phase+"base"), phase+"-ms")
		b.ReportMetric(100*(1-median(phase+"base")/median(phase+"adapted")), phase+"-%slower")
	}
}
