package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/runtime/llm"
)

// statusClientLeft is the customary status in logs for a request whose client hung up.
const statusClientLeft = 499

// apiError is an error in OpenAI's form.
type apiError struct {
	Message string   `json:"message"`
	Type    string   `json:"type"`
	Param   nullable `json:"param"`
	Code    nullable `json:"code"`
	status  int
}

type errorBody struct {
	Error *apiError `json:"error"`
}

func (e *apiError) Error() string { return e.Message }

func failure(status int, code, format string, args ...any) *apiError {
	e := &apiError{Message: fmt.Sprintf(format, args...), Type: "invalid_request_error", Code: nullable(code), status: status}
	switch {
	case status == http.StatusTooManyRequests:
		e.Type = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		e.Type = "server_error"
	}
	return e
}

// invalid reports a bad field of the request.
func invalid(param, format string, args ...any) error {
	e := failure(http.StatusBadRequest, "invalid_value", "%s: %s", cmp.Or(param, "the request"), fmt.Sprintf(format, args...))
	e.Param = nullable(param)
	return e
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// explain is classify, with the options that the message names spelt for whoever runs the server.
func (s *Server) explain(err error) *apiError {
	e := *classify(err)
	if s.options.SpellOption != nil {
		e.Message = option.Spell(e.Message, s.options.SpellOption)
	}
	return &e
}

func classify(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	status, code := http.StatusInternalServerError, ""
	switch {
	case is[*llm.ContextError](err):
		status, code = http.StatusBadRequest, "context_length_exceeded"
	case is[*llm.RequestError](err):
		status = http.StatusBadRequest
	case errors.Is(err, llm.ErrBusy):
		status, code = http.StatusTooManyRequests, "rate_limit_exceeded"
	case errors.Is(err, llm.ErrFileChanged):
		status, code = http.StatusServiceUnavailable, "model_file_changed"
	case errors.Is(err, llm.ErrClosed):
		status = http.StatusServiceUnavailable
	case errors.Is(err, context.Canceled):
		status = statusClientLeft
	}
	return failure(status, code, "%v", err)
}

func (s *Server) writeError(w http.ResponseWriter, r *http.Request, err error) {
	e := s.explain(err)
	if e.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	var body any = errorBody{e}
	if isAnthropic(r) {
		body = anthropicError(e)
	}
	_ = writeJSON(w, e.status, body) // strings always encode
}
