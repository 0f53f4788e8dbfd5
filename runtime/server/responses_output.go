package server

import "github.com/seam/seam/runtime/llm"

// A responseWriter builds a response, and streams the events that describe it.
type responseWriter struct {
	events   namedEvents
	response fields
	output   []fields // the items that are done
	sequence int
}

// itemForms has, for each kind of block, the prefix of its item's id, and the type of its text.
var itemForms = [...]struct{ prefix, text string }{
	reasoningBlock: {"rs_", "reasoning_text"}, textBlock: {"msg_", "output_text"}, callBlock: {"fc_", "function_call_arguments"},
}

func (w *responseWriter) emit(kind string, event fields) {
	event["sequence_number"] = w.sequence
	w.sequence++
	w.events.emit(kind, event)
}

func (w *responseWriter) report(kind, status string) {
	w.response["status"], w.response["output"] = status, w.output
	w.emit(kind, fields{"response": w.response})
}

// emitWithin sends an event about the inside of a block's item.
func (w *responseWriter) emitWithin(b *block, kind string, event fields) {
	if event["item_id"], event["output_index"] = itemForms[b.kind].prefix+b.id, b.index; b.kind != callBlock {
		event["content_index"] = 0
	}
	if b.kind == textBlock && event["part"] == nil {
		event["logprobs"] = []fields{}
	}
	w.emit("response."+kind, event)
}

func (w *responseWriter) begin(llm.Usage) {
	w.report("response.created", "in_progress")
	w.report("response.in_progress", "in_progress")
}

func (w *responseWriter) open(b *block) {
	if w.emit("response.output_item.added", fields{"output_index": b.index, "item": outputItem(b, "in_progress")}); b.kind != callBlock {
		w.emitWithin(b, "content_part.added", fields{"part": outputPart(b)})
	}
}

func (w *responseWriter) grow(b *block, text string) {
	w.emitWithin(b, itemForms[b.kind].text+".delta", fields{"delta": text})
}

func (w *responseWriter) close(b *block, cutShort bool) {
	if done := itemForms[b.kind].text + ".done"; b.kind == callBlock {
		w.emitWithin(b, done, fields{"name": b.name, "arguments": b.text.String()})
	} else {
		w.emitWithin(b, done, fields{"text": b.text.String()})
		w.emitWithin(b, "content_part.done", fields{"part": outputPart(b)})
	}
	item := outputItem(b, "completed")
	if w.output = append(w.output, item); cutShort {
		item["status"] = "incomplete"
	}
	w.emit("response.output_item.done", fields{"output_index": b.index, "item": item})
}

func (w *responseWriter) finish(answer blocks) {
	used := answer.last.usage
	w.response["usage"] = fields{
		"input_tokens": used.Prompt, "output_tokens": used.Generated, "total_tokens": used.Prompt + used.Generated,
		"input_tokens_details":  fields{"cached_tokens": used.Cached, "cache_write_tokens": 0},
		"output_tokens_details": fields{"reasoning_tokens": answer.reasoningTokens},
	}
	status := "completed"
	if answer.last.finish == "length" {
		status, w.response["incomplete_details"] = "incomplete", fields{"reason": "max_output_tokens"}
	}
	w.report("response."+status, status)
}

func outputItem(b *block, status string) fields {
	item, parts := fields{"id": itemForms[b.kind].prefix + b.id, "status": status}, []fields{}
	if b.text.Len() > 0 {
		parts = append(parts, outputPart(b))
	}
	switch b.kind {
	case reasoningBlock:
		item["type"], item["summary"], item["content"] = "reasoning", []fields{}, parts
	case textBlock:
		item["type"], item["role"], item["content"] = "message", "assistant", parts
	case callBlock:
		item["type"], item["call_id"], item["name"], item["arguments"] = "function_call", b.id, b.name, b.text.String()
	}
	return item
}

func outputPart(b *block) fields {
	part := fields{"type": itemForms[b.kind].text, "text": b.text.String()}
	if b.kind == textBlock {
		part["annotations"] = []fields{}
	}
	return part
}
