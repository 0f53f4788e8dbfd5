//go:build sdk

package main

// #include "exports.h"
import "C"

import (
	"sync"
	"time"
	"unsafe"

	"github.com/seam/seam/runtime/app"
	"github.com/seam/seam/runtime/llm"
)

//export seam_set_adapter
func seam_set_adapter(h *C.seam_model, name, path *C.const_char) *C.seam_error {
	return withModel(h, func(m *model) error { return m.SetAdapter(C.GoString(name), C.GoString(path)) })
}

// answer is what a seam_answer stands for.
type answer struct {
	*app.Answer
	reading sync.Mutex
	store   store // of the last chunk
	closed  bool
}

func generate(h *C.seam_model, out **C.seam_answer, read func() (app.Request, error)) *C.seam_error {
	if out != nil {
		*out = nil
	}
	return withModel(h, func(m *model) error {
		if out == nil {
			return badArgument("the place for the answer is NULL")
		}
		request, err := read()
		if err == nil {
			newHandle(unsafe.Pointer(out), &answer{Answer: m.Start(request)})
		}
		return err
	})
}

//export seam_generate
func seam_generate(h *C.seam_model, request *C.const_request, out **C.seam_answer) *C.seam_error {
	return generate(h, out, func() (app.Request, error) { return readRequest(request) })
}

//export seam_generate_json
func seam_generate_json(h *C.seam_model, request *C.const_char, out **C.seam_answer) *C.seam_error {
	return generate(h, out, func() (app.Request, error) { return app.ParseRequest(rawJSON(request)) })
}

var stops = map[llm.StopReason]C.seam_stop{
	llm.StopEOS: C.SEAM_STOP_END, llm.StopString: C.SEAM_STOP_STRING, llm.StopLength: C.SEAM_STOP_LENGTH,
	llm.StopContext: C.SEAM_STOP_CONTEXT, app.StopCancelled: C.SEAM_STOP_CANCELLED,
}

//export seam_answer_next
func seam_answer_next(h *C.seam_answer, timeoutMS C.int32_t, out *C.seam_chunk) *C.seam_error {
	return guard(func() error {
		a, err := resolve[answer](uintptr(unsafe.Pointer(h)), "answer")
		if err != nil {
			return err
		}
		size, err := sizeOf(out, "seam_chunk")
		if err != nil {
			return err
		}
		a.reading.Lock()
		defer a.reading.Unlock()
		if a.closed {
			return app.Errorf(app.Closed, "the answer has been closed")
		}
		chunk, err := a.Next(time.Duration(timeoutMS) * time.Millisecond)
		if err == nil {
			writeSized(out, size, a.lend(chunk))
		}
		return err
	})
}

func (a *answer) lend(chunk llm.Chunk) C.seam_chunk {
	s := &a.store
	s.free()
	calls := make([]C.seam_tool_call, len(chunk.Calls))
	for i, call := range chunk.Calls {
		calls[i] = C.seam_tool_call{id: s.text(call.ID), name: s.text(call.Name), arguments: s.text(string(call.Arguments))}
	}
	return C.seam_chunk{
		token: C.int32_t(chunk.Token), stop: stops[chunk.Stop], text: s.text(chunk.Text), text_bytes: C.size_t(len(chunk.Text)),
		reasoning: s.text(chunk.Reasoning), tool_calls: keep(s, calls), tool_call_count: C.size_t(len(calls)),
		prompt_tokens: C.int32_t(chunk.Usage.Prompt), cached_tokens: C.int32_t(chunk.Usage.Cached), generated_tokens: C.int32_t(chunk.Usage.Generated),
	}
}

func withAnswer(h *C.seam_answer, work func(*answer)) {
	quietly(func() error {
		a, err := resolve[answer](uintptr(unsafe.Pointer(h)), "answer")
		if err == nil {
			work(a)
		}
		return err
	})
}

//export seam_answer_cancel
func seam_answer_cancel(h *C.seam_answer) { withAnswer(h, func(a *answer) { a.Cancel() }) }

//export seam_answer_close
func seam_answer_close(h *C.seam_answer) {
	withAnswer(h, func(a *answer) {
		handles.Delete(uintptr(unsafe.Pointer(h)))
		a.Cancel()
		a.reading.Lock()
		defer a.reading.Unlock()
		a.closed = true
		a.store.free()
	})
}
