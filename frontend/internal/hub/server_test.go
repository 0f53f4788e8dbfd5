package hub_test

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/seam/seam/frontend/internal/hub"
)

const token = "test-token"

// fakeHub serves the repository owner/model as Hugging Face does: small files itself, and
// large ones through a redirect to a second server.
type fakeHub struct {
	*hub.Client
	front, content *httptest.Server

	mu     sync.Mutex
	commit string
	files  map[string]string
	// intercept may answer a request to either server in its stead.
	intercept func(w http.ResponseWriter, r *http.Request) bool
	log       []string // of downloads: the file, and the range if there is one
	revisions []string // as each request spelt it
	leaked    bool     // the second server saw the token
}

const largeBytes = 1000

func newFakeHub(t *testing.T, files map[string]string) *fakeHub {
	h := &fakeHub{commit: strings.Repeat("a", 40), files: files}
	h.front, h.content = httptest.NewServer(h.guarded(h.serveFront)), httptest.NewServer(h.guarded(h.serveContent))
	t.Cleanup(h.front.Close)
	t.Cleanup(h.content.Close)
	h.Client = &hub.Client{Endpoint: h.front.URL, Token: token, CacheDir: t.TempDir(), Patience: time.Minute, RetryDelay: time.Microsecond}
	return h
}

func (h *fakeHub) guarded(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.intercept == nil || !h.intercept(w, r) {
			serve(w, r)
		}
	}
}

// change runs f while no request is being served.
func (h *fakeHub) change(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

// downloads returns the GET requests for contents since its last call.
func (h *fakeHub) downloads() (log []string) {
	h.change(func() { log, h.log = h.log, nil })
	return log
}

func (h *fakeHub) serveFront(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/api/models/owner/model/") {
		var siblings []map[string]string
		for name := range h.files {
			siblings = append(siblings, map[string]string{"rfilename": name})
		}
		_ = json.NewEncoder(w).Encode(map[string][]map[string]string{"siblings": siblings})
		return
	}
	rest, known := strings.CutPrefix(r.URL.EscapedPath(), "/owner/model/resolve/")
	if !known || r.Header.Get("Authorization") != "Bearer "+token {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	revision, escaped, _ := strings.Cut(rest, "/")
	name, _ := url.PathUnescape(escaped)
	h.revisions = append(h.revisions, revision)
	w.Header().Set("X-Repo-Commit", h.commit)
	switch text, ok := h.files[name]; {
	case !ok:
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	case len(text) >= largeBytes:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(text))))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(text)))
		http.Redirect(w, r, h.content.URL+"/"+name, http.StatusFound)
	default:
		w.Header().Set("Etag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text))))
		h.send(w, r, name)
	}
}

func (h *fakeHub) serveContent(w http.ResponseWriter, r *http.Request) {
	h.leaked = h.leaked || r.Header.Get("Authorization") != ""
	h.send(w, r, r.URL.Path[1:])
}

func (h *fakeHub) send(w http.ResponseWriter, r *http.Request, name string) {
	if r.Method == http.MethodGet {
		h.log = append(h.log, strings.TrimSpace(name+" "+r.Header.Get("Range")))
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader([]byte(h.files[name])))
}
