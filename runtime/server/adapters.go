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
