package verify

import (
	"errors"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

func TestAFaultInEitherEntryOfALanguageModelIsFound(t *testing.T) {
	const source, layer = "../../demo/tinyllm/tiny.gguf", "blk.1.ffn_down"
	target := modeltest.SoC(t, "sm8650")
	language := seam.Language{Context: 64, Chunk: 16}
	tested, err := seam.Compile(t.Context(), source, seam.Options{Target: target, Language: language, Placement: seam.Placement{Max: true}})
	require.NoError(t, err)
	reference, err := seam.Reference(t.Context(), source, seam.Options{Language: language})
	require.NoError(t, err)
	defer func() { require.NoError(t, errors.Join(tested.Close(), reference.Close())) }()
	o := Options{Tested: tested, Reference: reference, Data: samples{{Name: "text", Tokens: []int32{1, 40, 41, 77, 90, 12, 60, 33, 101, 45, 66, 18}}}}
	assert.Empty(t, verifyWith(t, o, nil).Poor)

	for _, entry := range []string{"prefill", "decode"} {
		runtime := flawed{factor: -4, spoil: func(e *model.Entry, n *ir.Node) bool { return e.Name == entry && n.Label() == layer && n.MACs() > 0 }}
		requireBlamed(t, verifyWith(t, o, runtime.start), layer, EngineFault)
	}
}
