package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"

	"github.com/seam/seam/runtime/llm"
)

// A messageWriter builds a message of Anthropic's API, and streams the events that describe it.
type messageWriter struct {
	events        namedEvents
	message       fields
	hidesThinking bool
}

func newMessageWriter(w http.ResponseWriter, model string, stream, hidesThinking bool) *messageWriter {
	return &messageWriter{
		events: namedEvents{eventStream: eventStream{w: w}, wanted: stream}, hidesThinking: hidesThinking,
		message: fields{
			"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": model,
			"content": []fields{}, "stop_reason": nil, "stop_sequence": nil,
		},
	}
}

func (w *messageWriter) begin(used llm.Usage) {
	w.message["usage"] = anthropicUsage(used)
	w.events.emit("message_start", fields{"message": w.message})
}

func (w *messageWriter) open(b *block) {
	w.events.emit("content_block_start", fields{"index": b.index, "content_block": w.content(b)})
}

func (w *messageWriter) grow(b *block, text string) {
	var change fields
	switch {
	case b.kind == textBlock:
		change = fields{"type": "text_delta", "text": text}
	case b.kind == callBlock:
		change = fields{"type": "input_json_delta", "partial_json": text}
	case w.hidesThinking:
		return
	default:
		change = fields{"type": "thinking_delta", "thinking": text}
	}
	w.events.emit("content_block_delta", fields{"index": b.index, "delta": change})
}

func (w *messageWriter) close(b *block, _ bool) {
	w.events.emit("content_block_stop", fields{"index": b.index})
}

func (w *messageWriter) content(b *block) fields {
	switch text := b.text.String(); {
	case b.kind == textBlock:
		return fields{"type": "text", "text": text}
	case b.kind == callBlock:
		return fields{"type": "tool_use", "id": b.id, "name": b.name, "input": json.RawMessage(cmp.Or(text, "{}"))}
	case w.hidesThinking:
		return fields{"type": "thinking", "thinking": "", "signature": ""}
	default:
		return fields{"type": "thinking", "thinking": text, "signature": ""}
	}
}

func (w *messageWriter) finish(answer blocks) {
	all, last := []fields{}, answer.last
	for _, b := range answer.all {
		all = append(all, w.content(b))
	}
	reason, sequence := "end_turn", nullable("")
	switch {
	case last.stop == llm.StopLength:
		reason = "max_tokens"
	case last.stop == llm.StopContext:
		reason = "model_context_window_exceeded"
	case last.finish == "tool_calls":
		reason = "tool_use"
	case last.stop == llm.StopString:
		reason, sequence = "stop_sequence", nullable(last.stopText)
	}
	used := anthropicUsage(last.usage)
	w.message["content"], w.message["stop_reason"], w.message["stop_sequence"], w.message["usage"] = all, reason, sequence, used
	w.events.emit("message_delta", fields{"delta": fields{"stop_reason": reason, "stop_sequence": sequence}, "usage": used})
	w.events.emit("message_stop", fields{})
}

// anthropicUsage counts as input only what the cache did not have.
func anthropicUsage(used llm.Usage) fields {
	return fields{
		"input_tokens": used.Prompt - used.Cached, "output_tokens": used.Generated,
		"cache_read_input_tokens": used.Cached, "cache_creation_input_tokens": 0,
	}
}

func anthropicError(e *apiError) fields {
	kind := map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error",
		http.StatusNotFound: "not_found_error", http.StatusRequestEntityTooLarge: "request_too_large",
	}[e.status]
	if e.status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	message := e.Message
	if e.Code == "context_length_exceeded" {
		message = "prompt is too long: " + message // by which agents know to shorten their history
	}
	return fields{"type": "error", "error": fields{"type": cmp.Or(kind, e.Type), "message": message}}
}
