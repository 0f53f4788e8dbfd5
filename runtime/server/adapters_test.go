package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/runtime/llm"
)

func TestARequestChoosesAnAdapterByItsNameAlone(t *testing.T) {
	plain, _ := start(t, llm.Options{}, Options{})
	source, err := demo()
	require.NoError(t, err)
	path := modeltest.Adapter{Rank: 2, Strength: 2}.Write(t, source)
	wild, err := plain.model.LoadAdapter(path)
	require.NoError(t, err)
	s := New(plain.model, Options{Name: "tiny", Adapters: map[string]*llm.Adapter{"wild": wild}})
	ask := func(name string) string { return `{"model": "` + name + `", "max_tokens": 12, ` + france + "}" }

	assert.Contains(t, call(s, chatPath, ask("tiny")).Body.String(), paris)
	adapted := call(s, chatPath, ask("wild")).Body.String()
	assert.Contains(t, adapted, `"model":"wild"`)
	assert.NotContains(t, adapted, paris)
	assert.Contains(t, call(s, chatPath, ask("")).Body.String(), paris)
	assert.Contains(t, call(plain, chatPath, ask("wild")).Body.String(), paris, "without adapters, any name serves")

	assert.Contains(t, call(s, anthropicPath, ask("wild")).Body.String(), `"model":"wild"`)
	assert.Contains(t, call(s, responsesPath, `{"model": "wild", "input": "Hi", "max_output_tokens": 2}`).Body.String(), `"model":"wild"`)
	assert.Equal(t, http.StatusNotFound, call(s, chatPath, ask("wilde")).Code)
	assert.Equal(t, http.StatusBadRequest, call(s, "/v1/embeddings", `{"model": "wild", "input": "a"}`).Code)
	assert.Contains(t, call(s, "/v1/rerank", `{"model": "wild", "query": "a", "documents": ["b"]}`).Body.String(), "applies none")
	assert.Equal(t, "tiny", answer[struct{ Model string }](t, s, "/v1/embeddings", `{"input": "a"}`).Model)
	assert.Contains(t, call(s, "/v1/models", "").Body.String(), `"id":"wild"`)
}
