package tests

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
)

var benchedArtifact = flag.String("artifact", "", "the artifact that a benchmark runs")

// BenchmarkEnvelope runs an artifact on made-up inputs. Its CPU profile shows what the checks cost: guard.test holds
// values to their limits, and Watch.look notices overflow.
func BenchmarkEnvelope(b *testing.B) {
	if *benchedArtifact == "" {
		b.Skip("give -artifact")
	}
	m, err := artifacts.Open(*benchedArtifact)
	require.NoError(b, err)
	e, err := engine.New(engine.Options{Threads: 1, NoRecompute: true})
	require.NoError(b, err)
	r, err := e.Load(m.Entries[0])
	require.NoError(b, err)
	c := model.Call{Inputs: irtest.Inputs(m.Entries[0].Graph, 1)}
	for i, t := range c.Inputs {
		if t.DType.IsInteger() {
			c.Inputs[i] = changed(ir.NewTensor(t.DType, t.Shape...), always(1))
		}
	}
	for b.Loop() {
		require.NoError(b, c.Do(b.Context(), r))
	}
	require.NoError(b, e.Close())
	require.NoError(b, m.Close())
}
