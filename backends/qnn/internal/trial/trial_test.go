package trial

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// tried checks, for the nodes from start on, a device whose results are the right ones times factor.
func tried(t *testing.T, source string, start int, factor float64) (string, error) {
	g := irtest.Parse(t, source)
	part, _, _ := g.Extract(start, len(g.Nodes), g.Users())
	return New(g, Invent(&model.Model{}, &model.Entry{Graph: g}, 3)).Try(t.Context(), start, len(g.Nodes), 2, func(in []*ir.Tensor) ([]*ir.Tensor, error) {
		out := irtest.Run(t, part, in)
		values := out[0].Floats()
		for i := range values {
			values[i] *= factor
		}
		out[0].SetFloats(values)
		return out, nil
	})
}

func TestRoundingPassesAndAWrongValueDoesNot(t *testing.T) {
	const source = "%x = input f32[64]\n%l = log %x\n%y = tanh %l\noutput %y" // negative samples give NaN
	for start := range 2 {
		fault, err := tried(t, source, start, 1.002)
		require.NoError(t, err)
		assert.Empty(t, fault)
		fault, err = tried(t, source, start, 1.05)
		require.NoError(t, err)
		assert.Regexp(t, `y is off by 5(\.0)?% of its largest value`, fault)
	}
}

func TestAGraphThatMagnifiesRoundingIsAllowedMore(t *testing.T) {
	fault, err := tried(t, "%x = input f32[64]\n%a = add %x, f32[](100)\n%y = sub %a, f32[](100)\noutput %y", 0, 1.05)
	require.NoError(t, err)
	assert.Empty(t, fault)
}

func TestNodesThatNoSampleReachesAreNotChecked(t *testing.T) {
	_, err := tried(t, "%x = input f32[64]\n%a = sub %x, f32[](2)\n%y = sqrt %a\noutput %y", 0, 1)
	assert.ErrorIs(t, err, ErrNoSample)
}
