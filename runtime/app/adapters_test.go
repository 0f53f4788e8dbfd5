package app

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/testkit/modeltest"
)

func TestAnAdapterIsChosenByName(t *testing.T) {
	source, err := seam.Compile(t.Context(), "../../internal/demo/tinyllm/tiny.gguf", seam.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	m := opened(t, encode(t, source))
	ask := func(adapter string) (text string, _ error) {
		for chunk, err := range m.Generate(t.Context(), Request{Prompt: "What is the capital of France?", MaxTokens: 12, Adapter: adapter}) {
			if text += chunk.Text; err != nil {
				return text, err
			}
		}
		return text, nil
	}
	require.NoError(t, m.SetAdapter("wild", modeltest.Adapter{Rank: 2, Strength: 2}.Write(t, source)))
	adapted, err := ask("wild")
	require.NoError(t, err)
	assert.NotContains(t, adapted, "Paris")
	plain, err := ask("")
	require.NoError(t, err)
	assert.Contains(t, plain, "Paris")

	assert.Equal(t, BadFile, KindOf(m.SetAdapter("lost", "no-such-file")))
	assert.Equal(t, BadArgument, KindOf(m.SetAdapter("empty", t.TempDir())))
	require.NoError(t, m.SetAdapter("wild", ""))
	_, err = ask("wild")
	assert.Equal(t, BadArgument, KindOf(err))
}
