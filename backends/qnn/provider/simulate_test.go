package provider

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/modeltest"
)

func TestTheNearestSoCIsSimulated(t *testing.T) {
	for asked, want := range map[string]string{
		"qcm6490": "sa8775p", "sm8650": "sa8775p", "qcs9075": "qcs9075", "sm8750": "sa8797", "sw6100": "sa8797", "sar2230p": "sar2230p",
	} {
		got := Simulated(modeltest.SoC(t, asked))
		assert.Equal(t, want, got.ID, asked)
		assert.Equal(t, modeltest.SoC(t, asked).VTCMBytes, got.VTCMBytes, asked)
	}
}

func TestAProfileWithoutEstimatesIsAnError(t *testing.T) {
	const header = "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier\n"
	for _, profile := range []string{"", "a,b\n1,2\n", header, header + "0,BACKEND,x,CYCLES,BACKEND,SUB-EVENT,Simulated (Accelerator exec cycles)\n"} {
		_, err := readCost(strings.NewReader(profile))
		assert.ErrorIs(t, err, errNoCost)
	}
}

func TestMoreWorkSimulatesLonger(t *testing.T) {
	c := compiler(t)
	defer c.Keep()()
	m := allOnHTP(t, layer, strings.NewReplacer("[32,32]", "[512,512]", "[4,32]", "[4,512]").Replace(layer), layer)
	var cycles []int64
	for _, e := range m.Entries {
		costs, err := c.Simulate(t.Context(), m.Target, e)
		require.NoError(t, err)
		cycles = append(cycles, costs[0].Cycles)
	}
	assert.Greater(t, cycles[1], cycles[0])
	assert.Equal(t, cycles[0], cycles[2])
}
