package server

import (
	"net/http"

	"github.com/seam/seam/runtime/llm"
)

// chooseModel returns the id that an answer gives, and its adapter. Where names choose among adapters, a wrong
// one is refused, and not answered by the base model.
func (s *Server) chooseModel(name string) (id string, _ *llm.Adapter, _ error) {
	if adapter := s.options.Adapters[name]; adapter != nil {
		return name, adapter, nil
	}
	if len(s.options.Adapters) > 0 && name != "" && name != s.options.Name {
		const longest = 100
		e := failure(http.StatusNotFound, "model_not_found", "there is no model or adapter %.*q; /v1/models lists those of this server", longest, name)
		e.Param = nullable("model")
		return "", nil, e
	}
	return s.options.Name, s.defaults.Adapter, nil
}

// adaptsEmbedder reports whether a request for embeddings or a ranking would expect an adapter, which those cannot have.
func (s *Server) adaptsEmbedder(name string) bool {
	return s.options.Adapters[name] != nil || s.defaults.Adapter != nil && s.options.Embedder == s.model
}

func noAdapterHere() error {
	return invalid("model", "has an adapter, and this route applies none; use the model without it, or merge it by compiling with ‹lora›")
}

// embedderID is the id that answers from Options.Embedder give.
func (s *Server) embedderID() string {
	if s.options.Embedder == s.model {
		return s.options.Name
	}
	cards := s.cards()
	return cards[len(cards)-1].ID
}
