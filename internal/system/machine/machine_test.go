package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/partition/soc"
)

func TestAChipIsMatchedToItsSoC(t *testing.T) {
	for chip, want := range map[string]string{
		"SM8650":  "sm8650",
		"SM8650P": "sm8650",
		"QCS6490": "qcm6490",
		"Snapdragon(R) X Elite - X1E80100 - Qualcomm(R) Oryon(TM) CPU": "sc8380xp",
		"Snapdragon 8 Elite Gen 5":                                     "sm8850",
		"SM86500":                                                      "",
		"":                                                             "",
	} {
		got := ""
		if found := (Machine{Chip: chip}).SoC(soc.All()); found != nil {
			got = found.ID
		}
		assert.Equal(t, want, got, chip)
	}
}
