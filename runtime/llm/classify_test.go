package llm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/runtime/llm"
)

// encoders holds tiny models and what transformers makes of some texts, from scripts/judge/retrieval.py.
const encoders = "testdata/encoders"

func openEncoder(t *testing.T, name string) *llm.Model {
	return openCompiled(t, filepath.Join(encoders, name), seam.Options{})
}

func TestEncodersGiveTheVectorsAndLabelsOfTransformers(t *testing.T) {
	var expected map[string][]struct {
		Input  llm.Input
		Vector []float32
		Labels []llm.Label
	}
	data, err := os.ReadFile(filepath.Join(encoders, "expected.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &expected))
	require.NotEmpty(t, expected)
	for name, cases := range expected {
		t.Run(name, func(t *testing.T) {
			m := openEncoder(t, name)
			for _, c := range cases {
				if c.Vector != nil {
					tokens, err := m.TokenizeForEmbedding(c.Input)
					require.NoError(t, err)
					got, err := m.EmbedTokens(t.Context(), tokens)
					require.NoError(t, err)
					assert.InDeltaSlice(t, c.Vector, got, 1e-3, c.Input)
					continue
				}
				got, err := m.Classify(t.Context(), c.Input)
				require.NoError(t, err)
				require.Len(t, got, len(c.Labels))
				for i, want := range c.Labels {
					assert.Equal(t, want.Name, got[i].Name)
					assert.InDelta(t, want.Score, got[i].Score, 1e-5)
					if want.Text != "" {
						assert.Equal(t, strings.TrimPrefix(want.Text, "##"), got[i].Text)
					}
				}
			}
		})
	}
}

func TestALongInputIsCutOnlyOnRequest(t *testing.T) {
	const room = 96 - 3 - 1 // beside the markers and the first text
	classifier, long := openEncoder(t, "bert-labels"), llm.Input{Text: "a", Pair: strings.Repeat("b ", 20000)}
	_, err := classifier.Classify(t.Context(), long)
	require.ErrorContains(t, err, "the encoder takes 96")
	long.Truncate = true
	got, err := classifier.Classify(t.Context(), long)
	require.NoError(t, err)
	want, err := classifier.Classify(t.Context(), llm.Input{Text: "a", Pair: long.Pair[:2*room]})
	require.NoError(t, err)
	assert.Equal(t, want, got)

	tokens, err := openEncoder(t, "nomic").TokenizeForEmbedding(llm.Input{Text: long.Pair, Truncate: true})
	require.NoError(t, err)
	assert.Len(t, tokens, 96)
}

func TestAnEncoderRefusesWhatItWasNotMadeFor(t *testing.T) {
	embedder := openEncoder(t, "nomic")
	_, err := embedder.Classify(t.Context(), llm.Input{Text: "a"})
	assert.ErrorContains(t, err, "only a classifier")
	_, err = embedder.TokenizeForEmbedding(llm.Input{Text: "a", Task: "poem"})
	assert.ErrorContains(t, err, `it has ["document" "query"]`)
	_, err = openEncoder(t, "bert-labels").Embed(t.Context(), "a")
	assert.ErrorContains(t, err, "is a classifier")
	_, err = openEncoder(t, "bert-span").Classify(t.Context(), llm.Input{Text: "a"})
	assert.ErrorContains(t, err, "as a pair")
}
