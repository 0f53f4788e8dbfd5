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
		"Snapdragon(R) X 12-core X1E80100 @ 3.40 GHz":                  "sc8380xp",
		"Snapdragon(R) X Plus - X1P42100 - Qualcomm(R) Oryon(TM) CPU":  "sc8380xp",
		"Snapdragon(R) X - X126100 - Qualcomm(R) Oryon(TM) CPU":        "sc8380xp",
		"Snapdragon X1-26-100":                                         "sc8380xp",
		"Snapdragon(R) X2 Plus - X2P42100 - Qualcomm Oryon(TM) CPU":    "sc8480xp",
		"Snapdragon(R) X3 Elite":                                       "",
		"QCS6690":                                                      "qcm6690",
		"SM8735":                                                       "sm8735",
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
