package contexts

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/ir/target"
)

func TestMisfitNamesEachFieldWithBothValues(t *testing.T) {
	c := &Context{SoC: "sm8750", SoCModel: 69, Arch: 79, VTCMBytes: 8 << 20, SDKVersion: "v2.51.0.1"}
	same := &target.Target{ID: "sm8750", SoCModel: 69, Arch: 79, VTCMBytes: 8 << 20}
	assert.Empty(t, c.Misfit(same, "2.51.0"))
	assert.Empty(t, c.Misfit(same, "2.100.0"), "a newer runtime loads it")
	assert.Equal(t,
		[]Difference{{"SoC", "SM8750", "SM7675"}, {"architecture", "v79", "v73"}, {"VTCM size", "8 MiB", "4 MiB"}, {"SDK version", "v2.51.0.1", "2.9.0"}},
		c.Misfit(&target.Target{ID: "sm7675", SoCModel: 70, Arch: 73, VTCMBytes: 4 << 20}, "2.9.0"))
}
