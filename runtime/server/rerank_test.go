package server

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
)

func startBeside(t *testing.T, encoder string) (*Server, *llm.Model) {
	source, err := seam.Compile(t.Context(), "../llm/testdata/encoders/"+encoder, seam.Options{})
	require.NoError(t, err)
	e, err := engine.New(engine.Options{Threads: 1})
	require.NoError(t, err)
	m, err := llm.New(source, e, llm.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(m.Close(), e.Close(), source.Close())) })
	s, _ := start(t, llm.Options{}, Options{Embedder: m})
	return s, m
}

func TestRerankingGivesTheBestDocumentsFirst(t *testing.T) {
	s, m := startBeside(t, "roberta-score")
	const documents = `"query": "berlin", "documents": ["a fox", {"text": "three million people"}, "how many"]`
	all := answer[ranking](t, s, "/v1/rerank", `{`+documents+`, "return_documents": true}`).Results
	require.Len(t, all, 3)
	for i, r := range all {
		assert.Equal(t, []string{"a fox", "three million people", "how many"}[r.Index], r.Document.Text)
		want, err := m.Classify(t.Context(), llm.Input{Text: "berlin", Pair: r.Document.Text})
		require.NoError(t, err)
		assert.Equal(t, want[0].Score, r.Score)
		assert.LessOrEqual(t, r.Score, all[max(i-1, 0)].Score)
	}
	assert.Equal(t, []ranked{{Index: all[0].Index, Score: all[0].Score}}, answer[ranking](t, s, "/v1/rerank", `{`+documents+`, "top_n": 1}`).Results)

	long := `"query": "a", "documents": ["` + strings.Repeat("b ", 200) + `"]`
	assert.Len(t, answer[ranking](t, s, "/v1/rerank", `{`+long+`, "truncate": true}`).Results, 1)
	for body, cause := range map[string]string{
		long: "the encoder takes", `"documents": ["a"]`: "ranked for", `"query": "a"`: "give 1 to",
		`"query": "a", "documents": ["a", null]`: "document 1 has no text", documents + `, "top_n": 0`: "at least 1",
	} {
		w := call(s, "/v1/rerank", "{"+body+"}")
		assert.Equal(t, http.StatusBadRequest, w.Code, body)
		assert.Contains(t, w.Body.String(), cause)
	}
}

func TestOnlyARerankerReranks(t *testing.T) {
	for _, encoder := range []string{"bert-labels", "nomic"} {
		s, _ := startBeside(t, encoder)
		w := call(s, "/v1/rerank", `{"query": "a", "documents": ["b"]}`)
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), "reranker")
	}
}

func TestAnEmbeddingTakesThePromptOfItsTask(t *testing.T) {
	s, _ := startBeside(t, "nomic")
	want := call(s, "/v1/embeddings", `{"input": "query: a fox"}`)
	require.Equal(t, http.StatusOK, want.Code)
	assert.Equal(t, want.Body.String(), call(s, "/v1/embeddings", `{"input": "a fox", "input_type": "query"}`).Body.String())
	assert.Equal(t, http.StatusBadRequest, call(s, "/v1/embeddings", `{"input": [1, 2], "prompt_name": "query"}`).Code)
}
