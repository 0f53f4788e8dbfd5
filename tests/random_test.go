package tests

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/internal/testkit/randomgraph"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/text"
	"github.com/seam/seam/runtime/engine"
)

var (
	randomGraphs = flag.Uint64("graphs", 400, "how many random graphs to try")
	firstSeed    = flag.Uint64("first-seed", 0, "the seed of the first random graph")
)

// TestNativeAfterAllPassesEqualsReferenceBeforeAny compiles seeded random graphs for the CPU.
// Every other one has open dimensions.
func TestNativeAfterAllPassesEqualsReferenceBeforeAny(t *testing.T) {
	native := modeltest.Engine(t, engine.Options{Threads: 2})

	made := map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+*randomGraphs; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sample := randomgraph.New(seed, seed%2 == 1)
			want := irtest.Run(t, sample.Graph, sample.Inputs)
			m, err := seam.Build(t.Context(), &model.Model{Entries: []*model.Entry{{Name: "main", Graph: sample.Graph}}}, seam.Options{})
			require.NoError(t, err, text.Print(sample.Graph))
			runner, err := native.Load(m.Entries[0])
			require.NoError(t, err)
			for range 2 { // the second run finds the arena dirty
				got, err := runner.Run(t.Context(), sample.Inputs, nil)
				require.NoError(t, err)
				for i := range want {
					if fault := difference(want[i], got[i], sample.Slack[i]); fault != "" {
						t.Fatalf("output %d %s\n%s\nbecame\n%s", i, fault, text.Print(sample.Graph), text.Print(m.Entries[0].Graph))
					}
				}
			}
			for _, n := range m.Entries[0].Graph.Nodes {
				made[n.Op.Name()] = true
			}
		})
	}
	for _, fused := range []string{"linear", "attention", "layer_norm", "rms_norm", "gelu", "silu", "glu", "convert", "dynamic_linear"} {
		assert.True(t, made[fused], "no graph gave the passes a reason to make %s", fused)
	}
}

func difference(want, got *ir.Tensor, slack float64) string {
	if !want.Type().Equal(got.Type()) {
		return fmt.Sprintf("is %v, want %v", got.Type(), want.Type())
	}
	expected := want.Floats()
	largest := max(1, slices.Max(expected), -slices.Min(expected))
	for i, x := range got.Floats() {
		if !(math.Abs(x-expected[i]) <= 1e-4*largest+slack) {
			return fmt.Sprintf("has %v at %d, want %v", x, i, expected[i])
		}
	}
	return ""
}
