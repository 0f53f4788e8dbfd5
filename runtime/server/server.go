// Package server serves a model over HTTP with OpenAI's API: chat completions, completions,
// embeddings and the list of models, with /health and Prometheus /metrics beside them.
package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/seam/seam/runtime/llm"
)

// DefaultMaxBodyBytes is the default of Options.MaxBodyBytes.
const DefaultMaxBodyBytes = 4 << 20

const (
	// patience is how long a client may take to send its request, or to take one write.
	patience    = 30 * time.Second
	idleTimeout = 2 * time.Minute
)

// Options configure a Server. The zero value is the usual one.
type Options struct {
	// Name is the model's id in answers; the default is the model's own name. A request may give any.
	Name string
	// APIKey, if set, must come as a bearer token with every request but /health.
	APIKey string
	// MaxBodyBytes limits a request's body.
	MaxBodyBytes int64
	// Embedder, if set, answers /v1/embeddings in place of the main model.
	Embedder *llm.Model
}

// Server is an http.Handler for one model.
type Server struct {
	model      *llm.Model
	options    Options
	started    time.Time
	metrics    *metrics
	mux        *http.ServeMux
	origins    http.CrossOriginProtection
	embeddings chan struct{} // a slot for each request for embeddings
}

// New returns a server of m, which the caller closes afterwards.
func New(m *llm.Model, o Options) *Server {
	o.Name = cmp.Or(o.Name, m.Name(), "seam")
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, DefaultMaxBodyBytes)
	o.Embedder = cmp.Or(o.Embedder, m)
	s := &Server{
		model: m, options: o, started: time.Now(), metrics: newMetrics(m), mux: http.NewServeMux(),
		embeddings: make(chan struct{}, llm.DefaultQueue),
	}
	s.route(http.MethodPost, "/v1/chat/completions", s.guarded(s.chat))
	s.route(http.MethodPost, "/v1/completions", s.guarded(s.complete))
	s.route(http.MethodPost, "/v1/embeddings", s.guarded(s.embed))
	s.route(http.MethodGet, "/v1/models", s.guarded(s.listModels))
	s.route(http.MethodGet, "/v1/models/{id...}", s.guarded(s.showModel))
	s.route(http.MethodGet, "/metrics", s.guarded(s.metrics.serve))
	s.route(http.MethodGet, "/health", s.health)
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, failure(http.StatusNotFound, "unknown_url",
			"there is no %s here; try /v1/chat/completions, /v1/completions, /v1/embeddings or /v1/models", r.URL.Path))
	})
	return s
}

// A handler returns an error only while it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (s *Server) route(method, path string, handle handler) {
	s.mux.Handle(path, s.metrics.counted(path, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != method && (r.Method != http.MethodHead || method != http.MethodGet) {
			w.Header().Set("Allow", method)
			writeError(w, failure(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s, not %s", r.URL.Path, method, r.Method))
		} else if err := handle(w, r); err != nil {
			writeError(w, err)
		}
	}))
}

// guarded checks who is asking, and limits the body.
func (s *Server) guarded(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !s.authorized(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return failure(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong; send it as `Authorization: Bearer KEY`")
		}
		// Without a key, any web page that the user visits could otherwise post to loopback.
		if s.options.APIKey == "" && s.origins.Check(r) != nil {
			return failure(http.StatusForbidden, "cross_origin", "a web page of another origin may not call this server")
		}
		r.Body = http.MaxBytesReader(w, r.Body, s.options.MaxBodyBytes)
		return handle(w, r)
	}
}

func (s *Server) authorized(r *http.Request) bool {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(key)), sha256.Sum256([]byte(s.options.APIKey))
	return s.options.APIKey == "" || (strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1)
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Serve answers on l until drain is done. It then takes no new request, and returns when those
// under way have been answered, or at once when abort is done too.
func (s *Server) Serve(drain, abort context.Context, l net.Listener) error {
	server := &http.Server{Handler: s, ReadTimeout: patience, IdleTimeout: idleTimeout, MaxHeaderBytes: 64 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-drain.Done():
	}
	defer func() { <-failed }() //nolint:errcheck // it can only say that the server was closed
	if server.Shutdown(abort) != nil {
		return server.Close()
	}
	return nil
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, struct {
		Status string `json:"status"`
		Engine string `json:"engine"`
	}{"ok", s.model.Engine()})
}

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	Context int    `json:"max_model_len,omitempty"`
}

type list[T any] struct {
	Object string `json:"object"`
	Data   []T    `json:"data"`
}

func (s *Server) cards() []modelCard {
	cards := []modelCard{{s.options.Name, "model", s.started.Unix(), "seam", s.model.Context()}}
	if e := s.options.Embedder; e != s.model {
		cards = append(cards, modelCard{cmp.Or(e.Name(), "embedder"), "model", s.started.Unix(), "seam", e.Context()})
	}
	return cards
}

func (s *Server) listModels(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, list[modelCard]{"list", s.cards()})
}

func (s *Server) showModel(w http.ResponseWriter, r *http.Request) error {
	for _, card := range s.cards() {
		if card.ID == r.PathValue("id") {
			return writeJSON(w, http.StatusOK, card)
		}
	}
	return failure(http.StatusNotFound, "model_not_found", "there is no model %q; this server has %q", r.PathValue("id"), s.options.Name)
}
