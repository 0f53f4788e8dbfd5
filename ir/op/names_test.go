package op_test

import (
	"testing"

	"github.com/seam/seam/internal/testkit/promise"
	"github.com/seam/seam/ir/op"
)

func TestTheNamesInArtifactsOnlyGrow(t *testing.T) {
	var offered []string
	for _, name := range op.Names() {
		prototype, _ := op.ByName(name)
		offered = append(offered, name)
		for _, attribute := range op.AttributeNames(prototype) {
			offered = append(offered, name+" "+attribute)
		}
	}
	promise.Keep(t, "testdata/ops.txt", offered)
}
