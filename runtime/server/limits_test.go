package server

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/runtime/llm"
)

func TestAHugeRequestIsRefusedCheaply(t *testing.T) {
	s, _ := start(t, llm.Options{}, Options{})
	const size = 1 << 20
	long := strings.Repeat("a b ", size/4)
	for _, c := range []struct{ path, body, message string }{
		{chatPath, `{"messages": [{"role": "user", "content": "` + long + `"}]}`, "context_length_exceeded"},
		{"/v1/completions", `{"prompt": "` + long + `"}`, "context_length_exceeded"},
		{"/v1/embeddings", `{"input": "` + long + `"}`, "context_length_exceeded"},
		{chatPath, `{"messages": [` + strings.Repeat("{},", size/3) + `{}]}`, "items and members"},
		{"/v1/embeddings", `{"input": [` + strings.Repeat(`"",`, size/3) + `""]}`, "more than 2048"},
		{"/v1/completions", `{"stop": [` + strings.Repeat("1,", size/2) + "1]}", "more than 2048"},
	} {
		bytes := testkit.Allocated(func() { assert.Contains(t, call(s, c.path, c.body).Body.String(), c.message) })
		assert.Less(t, bytes, uint64(25*size), "all that is allocated for %s, freed or not", c.body[:30])
	}
}

func TestNoBodyIsReadWhenTheServerIsFull(t *testing.T) {
	s, _ := start(t, llm.Options{Parallel: 1, Queue: -1}, Options{})
	var slow sync.WaitGroup
	defer slow.Wait()
	for range 10 {
		body, sender := io.Pipe()
		defer func() { _ = sender.Close() }()
		slow.Go(func() {
			s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://localhost"+chatPath, body))
		})
		_, err := sender.Write([]byte("{"))
		require.NoError(t, err)
	}
	assert.Equal(t, 429, call(s, chatPath, "not JSON").Code)
}

func TestARequestWhoseClientHasLeftIsNotStarted(t *testing.T) {
	s, _ := start(t, llm.Options{}, Options{})
	ctx, leave := context.WithCancel(t.Context())
	leave()
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+chatPath, strings.NewReader("{"+france+"}")))
	assert.Equal(t, statusClientLeft, w.Code)
	assert.Zero(t, s.model.Stats().Steps)
}

// serveArtifact returns a server of the demo's artifact, its path and its bytes.
func serveArtifact(t *testing.T) (*Server, string, []byte) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody truncate or replace a mapped file")
	}
	source, err := demo()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "demo.seam")
	require.NoError(t, artifacts.Save(path, source, nil))
	data := testkit.ReadFile(t, path)
	m, err := llm.Open(path, llm.Options{Threads: 2})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	s := New(m, Options{})
	require.Contains(t, call(s, chatPath, "{"+france+"}").Body.String(), paris)
	time.Sleep(20 * time.Millisecond) // a file's dates move in ticks
	return s, path, data
}

func TestAnArtifactThatChangesIsReported(t *testing.T) {
	for name, change := range map[string]func(path string, data []byte) error{
		"truncated": func(path string, _ []byte) error { return os.Truncate(path, 100) },
		"overwritten under its old date": func(path string, data []byte) error {
			info, _ := os.Stat(path)
			data[len(data)/2]++
			_ = os.WriteFile(path, data, 0o600)
			return os.Chtimes(path, info.ModTime(), info.ModTime())
		},
	} {
		s, path, data := serveArtifact(t)
		require.NoError(t, change(path, data))
		for route, body := range map[string]string{"/health": "", chatPath: "{" + france + `, "stream": true}`, "/v1/embeddings": `{"input": "a"}`} {
			w := call(s, route, body)
			assert.Equal(t, 503, w.Code, name)
			assert.Regexp(t, "demo.seam was overwritten or truncated.*model_file_changed", w.Body.String())
		}
	}
}

func TestAnArtifactThatIsOnlyTouchedOrReplacedServesOn(t *testing.T) {
	s, path, data := serveArtifact(t)
	for _, change := range []func() error{
		func() error { return os.Chtimes(path, time.Now(), time.Now()) },
		func() error { return os.WriteFile(path, data, 0o600) },
		func() error {
			_ = os.WriteFile(path+".new", []byte("other"), 0o600)
			return os.Rename(path+".new", path)
		},
	} {
		require.NoError(t, change())
		assert.Equal(t, 200, call(s, "/health", "").Code)
		assert.Contains(t, call(s, chatPath, "{"+france+"}").Body.String(), paris)
	}
}
