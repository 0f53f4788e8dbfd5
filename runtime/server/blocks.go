package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"

	"github.com/seam/seam/runtime/llm"
)

type blockKind int

const (
	reasoningBlock blockKind = iota
	textBlock
	callBlock
)

// A block is a stretch of an answer that is all of one kind. Responses and Messages list these,
// where a chat completion has a field for each kind.
type block struct {
	kind     blockKind
	index    int
	id, name string          // the name is a call's
	text     strings.Builder // a call's arguments
}

// A blockWriter tells a client of blocks as they grow.
type blockWriter interface {
	begin(llm.Usage)
	open(*block)
	grow(b *block, text string)
	close(b *block, cutShort bool)
}

// blocks is an answer so far.
type blocks struct {
	all             []*block
	last            delta
	reasoningTokens int
}

// runBlocks runs a job of one choice. It stops when the client of events has left.
func (s *Server) runBlocks(ctx context.Context, j job, w blockWriter, events *namedEvents) (answer blocks, err error) {
	var current *block
	add := func(kind blockKind, name, text string) {
		if text == "" {
			return
		}
		if current != nil && current.kind != kind {
			w.close(current, false)
			current = nil
		}
		if current == nil {
			current = &block{kind: kind, index: len(answer.all), id: newCallID(), name: name}
			answer.all = append(answer.all, current)
			w.open(current)
		}
		current.text.WriteString(text)
		if w.grow(current, text); kind == callBlock {
			w.close(current, false)
			current = nil
		}
	}
	_, err = s.run(ctx, j, func(d delta) error {
		if d.first {
			w.begin(d.usage)
		}
		if d.reasoning != "" {
			answer.reasoningTokens += d.usage.Generated - answer.last.usage.Generated
		}
		add(reasoningBlock, "", d.reasoning)
		add(textBlock, "", d.text)
		for _, call := range d.calls {
			add(callBlock, call.Name, string(call.Arguments))
		}
		if answer.last = d; d.finish != "" && current != nil {
			w.close(current, d.finish == "length")
		}
		return events.err
	})
	return answer, err
}

// newCallID returns nine letters or digits, which Mistral's templates demand.
func newCallID() string { return rand.Text()[:9] }

// fields is a JSON object that is only written.
type fields map[string]any

// namedEvents is a stream in which each event has a type. It keeps its first error, and sends
// nothing unless the client has asked for a stream.
type namedEvents struct {
	eventStream
	wanted bool
	err    error
}

func (e *namedEvents) emit(kind string, event fields) {
	if !e.wanted || e.err != nil {
		return
	}
	event["type"] = kind
	var data []byte
	if data, e.err = json.Marshal(event); e.err == nil {
		e.err = e.write("event: "+kind+"\n", data)
	}
}
