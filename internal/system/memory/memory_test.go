package memory

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTooMuchIsRefusedWithBothFigures(t *testing.T) {
	if _, known := available(); known {
		assert.Error(t, Need("the model", 1<<50))
	}
	t.Setenv(Variable, "1GiB")
	assert.NoError(t, Need("the model", 1<<30))
	assert.ErrorContains(t, Need("the model", 3<<30), "the model needs 3 GiB of memory, but this machine has 1 GiB free")
}
