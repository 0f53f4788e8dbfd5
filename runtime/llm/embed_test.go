package llm_test

import (
	"math"
	"strings"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/reference"
)

// lookupEncoder gives token i the state (i, 1).
func lookupEncoder(t *testing.T, input string, batch, length int) *model.Entry {
	var table []float32
	for i := range demoVocabulary {
		table = append(table, float32(i), 1)
	}
	var b ir.Builder
	ids := b.Input(input, ir.TypeOf(ir.I64, batch, length))
	b.Output("last_hidden_state", b.Emit(op.Gather{}, ir.Const(ir.FromSlice(table, demoVocabulary, 2)), ids))
	g, err := b.Graph()
	require.NoError(t, err)
	return &model.Entry{Graph: g}
}

func TestAnEncoderIsPooledOverTheTextAndNotItsPadding(t *testing.T) {
	for _, entries := range [][]*model.Entry{
		{lookupEncoder(t, "input_ids", 1, 8), lookupEncoder(t, "input_ids", 2, 4), lookupEncoder(t, "input_ids", 1, 2)},
		{lookupEncoder(t, "input_ids", -1, -1)},
	} {
		m, err := llm.New(&model.Model{Entries: entries, Tokenizer: demoTokenizer(t)}, &reference.Engine{}, llm.Options{})
		require.NoError(t, err)
		vector, err := m.EmbedTokens(t.Context(), []int32{1, 2, 6})
		require.NoError(t, err)
		assert.InDeltaSlice(t, []float64{3 / math.Sqrt(10), 1 / math.Sqrt(10)}, vector, 1e-6)
		_, err = m.Embed(t.Context(), strings.Repeat("#", 513))
		assert.ErrorContains(t, err, "has 513 tokens")
		assert.ErrorContains(t, collect(m.Generate(t.Context(), ask("a"))).err, "is an encoder")
	}
	_, err := llm.New(&model.Model{Entries: []*model.Entry{lookupEncoder(t, "pixels", 1, 2)}, Tokenizer: demoTokenizer(t)}, &reference.Engine{}, llm.Options{})
	assert.ErrorContains(t, err, `"pixels"`)
}

func TestALanguageModelsEmbeddingDoesNotDependOnTheChunk(t *testing.T) {
	text := strings.Repeat("The fox found a key. ", 9)
	want, err := open(t, artifact(), llm.Options{}).Embed(t.Context(), text)
	require.NoError(t, err)
	got, err := open(t, compile(seam.Options{Language: seam.Language{Chunk: 5}}), llm.Options{}).Embed(t.Context(), text)
	require.NoError(t, err)
	assert.Len(t, got, 128)
	assert.Equal(t, want, got)

	// This file lists no functions. Its prefill has fewer rows than the text, and writes the cache after its head.
	frozen := testkit.ReadFile(t, "../../testdata/format1/language.seam")
	text += text
	want, err = open(t, artifact(), llm.Options{}).Embed(t.Context(), text)
	require.NoError(t, err)
	got, err = open(t, frozen, llm.Options{}).Embed(t.Context(), text)
	require.NoError(t, err)
	assert.InDeltaSlice(t, want, got, 0.003)
}
