package cost

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/target"
)

func TestEveryKernelHasBeenFitted(t *testing.T) {
	for k, d := range kernels {
		for f, name := range formatNames {
			assert.Positive(t, weights()[k][f], "%s, %s: run scripts/judge/cost_weights.py --write", d.name, name)
		}
	}
}

func countsOf(g *ir.Graph) map[string]float64 {
	counts := map[string]float64{}
	for _, stretch := range New(&target.Target{VTCMBytes: 8 << 20}).Region(g).Counts() {
		for _, c := range stretch {
			counts[c.Kernel] += c.Count
		}
	}
	return counts
}

func TestProductsArePaddedToTiles(t *testing.T) {
	counts := countsOf(irtest.Parse(t, "%x = input f32[1,40,7,7]\n%w = const f32[48,40,1,1]\n%y = conv %x, %w\noutput %y"))
	assert.EqualValues(t, 8*8*64*64, counts["pointwise convolution"])
	assert.EqualValues(t, 48*40*2, counts["weights"])
}

func TestATransposeToTheHeldOrderIsFree(t *testing.T) {
	const conv = "%w = const f32[32,32,1,1]\n%y = conv %x, %w\noutput %y"
	assert.Contains(t, countsOf(irtest.Parse(t, "%x = input f32[1,32,16,16]\n"+conv)), "channels put last")
	counts := countsOf(irtest.Parse(t, "%p = input f32[1,16,16,32]\n%x = transpose %p {perm=[0,3,1,2]}\n"+conv))
	assert.NotContains(t, counts, "channels put last")
	assert.NotContains(t, counts, "transpose")
}
