// Package reply takes a model's answer apart as it comes: its reasoning, its text and its tool calls.
package reply

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

// The markers of calls. They are recognized for every model, as control tokens or as plain text.
const (
	CallTag    = "<tool_call>" // Hermes, Qwen, SmolLM
	CallEndTag = "</tool_call>"
	CallsMark  = "[TOOL_CALLS]" // Mistral
	CallID     = "[CALL_ID]"
	Arguments  = "[ARGS]"
	PythonTag  = "<|python_tag|>" // Llama 3
)

// Thoughts maps each marker that opens reasoning to the one that closes it.
var Thoughts = map[string]string{"<think>": "</think>", "[THINK]": "[/THINK]"}

var (
	thoughtOpenings = slices.Sorted(maps.Keys(Thoughts))
	callOpenings    = []string{CallTag, CallsMark, PythonTag}
	allOpenings     = slices.Concat(thoughtOpenings, callOpenings)

	// Markers are all that a Reader must be shown, though they may be control tokens.
	Markers = slices.Concat(allOpenings, slices.Sorted(maps.Values(Thoughts)), []string{CallEndTag, CallID, Arguments})
)

// OpenThought returns the marker that would close the reasoning in which text ends, if it does.
func OpenThought(text string) string {
	for opening, closing := range Thoughts {
		if strings.LastIndex(text, opening) > strings.LastIndex(text, closing) {
			return closing
		}
	}
	return ""
}

// Options say what an answer may hold.
type Options struct {
	// Functions has the names that may be called, each with a test of its arguments or nil.
	Functions map[string]func(arguments string) bool
	// Single ends the answer at its first call.
	Single bool
	// Value says that the text is a JSON value, in which markers are only parts of strings.
	Value bool
	// Thinking is the marker that closes the reasoning which the prompt has opened, if it has.
	Thinking string
	// Continued says that the answer goes on from text in the prompt.
	Continued bool
}

// Parts is what some more of an answer has made certain.
type Parts struct{ Text, Reasoning string }

// A Reader follows one answer. Its result does not depend on how the answer is cut into pieces.
type Reader struct {
	options Options
	calls   []Call
	out     Parts

	held     string // not yet understood
	waiting  bool   // held begins a call whose JSON is not whole yet
	gap      string // white space that counts only if more of its kind of text follows
	closing  string // of the reasoning under way
	aside    string // the marker that opened it, if that came after text
	spoken   bool
	reasoned bool // in the reasoning under way
	marked   bool // reasoning or a call has ended since the last text
	called   bool // a call has ended, and nothing but separators has followed
}

// NewReader returns a reader at the start of an answer.
func NewReader(o Options) *Reader {
	return &Reader{options: o, closing: o.Thinking, spoken: o.Continued && o.Thinking == ""}
}

// An ending tells the reader whether more may come.
type ending int

const (
	open  ending = iota
	ended        // by the model
	cut          // by a limit
)

// Read takes the next piece of the answer.
func (r *Reader) Read(piece string) Parts {
	if r.held += piece; r.waiting && !strings.ContainsAny(piece, "}]") {
		return Parts{}
	}
	return r.advance(open)
}

// Full reports whether the answer has all the calls that it may have.
func (r *Reader) Full() bool { return r.options.Single && len(r.calls) > 0 }

// Finish returns what was held back, and the calls. If a limit has cut the answer short, an
// unfinished call or marker is dropped; if not, it is text after all.
func (r *Reader) Finish(cutShort bool) (Parts, []Call) {
	end := ended
	if cutShort {
		end = cut
	}
	rest := r.advance(end)
	if !r.marked && r.closing == "" && (!cutShort || r.held == "") {
		rest.Text += r.gap
	}
	if r.Full() {
		return rest, r.calls[:1]
	}
	return rest, r.calls
}

func (r *Reader) advance(end ending) Parts {
	r.out, r.waiting = Parts{}, false
	for more := true; more && !r.Full(); {
		if r.closing != "" {
			more = r.readReasoning(end)
		} else {
			more = r.readText(end)
		}
	}
	return r.out
}

// find returns where the first of the markers stands in text. If there is none, it returns where
// the end of the text may begin one.
func find(text string, markers ...string) (at int, marker string) {
	for at := range len(text) {
		if text[at] != '<' && text[at] != '[' {
			continue
		}
		for _, marker := range markers {
			if strings.HasPrefix(text[at:], marker) {
				return at, marker
			}
			if strings.HasPrefix(marker, text[at:]) {
				return at, ""
			}
		}
	}
	return len(text), ""
}

// readReasoning reports whether the reasoning has ended.
func (r *Reader) readReasoning(end ending) bool {
	if r.aside != "" {
		// After text, a marker that is never closed was only being talked about.
		if closed := strings.Contains(r.held, r.closing); !closed && end != cut {
			if end == ended {
				r.say(r.aside + r.held)
				r.held = ""
			}
			return false
		}
	}
	at, marker := find(r.held, r.closing)
	if marker == "" && end == ended {
		at = len(r.held)
	}
	r.think(r.held[:at])
	if r.held = r.held[at+len(marker):]; marker == "" {
		return false
	}
	r.closing, r.aside, r.gap, r.reasoned, r.marked = "", "", "", false, true
	return true
}

// think passes reasoning on, without the white space at its ends.
func (r *Reader) think(text string) {
	if text = r.gap + text; !r.reasoned {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	trimmed := strings.TrimRightFunc(text, unicode.IsSpace)
	r.out.Reasoning, r.gap = r.out.Reasoning+trimmed, text[len(trimmed):]
	r.reasoned = r.reasoned || trimmed != ""
}

// say passes text on. White space before a first word, or after a marker, waits for a word.
func (r *Reader) say(text string) {
	if r.gap += text; (r.marked || !r.spoken) && strings.TrimSpace(r.gap) == "" {
		return
	}
	if r.marked && !r.spoken {
		r.gap = strings.TrimLeftFunc(r.gap, unicode.IsSpace)
	}
	r.out.Text += r.gap
	r.gap, r.spoken, r.marked, r.called = "", true, false, false
}

// pass says the first n bytes of what is held.
func (r *Reader) pass(n int) {
	r.say(r.held[:n])
	r.held = r.held[n:]
}

// readText reads up to the next marker or call and through it, and reports whether it found one.
func (r *Reader) readText(end ending) bool {
	if r.spoken && r.options.Value {
		r.pass(len(r.held))
		return false
	}
	openings := thoughtOpenings
	if len(r.options.Functions) > 0 {
		openings = allOpenings
	}
	if r.marked || !r.spoken {
		r.pass(len(r.held) - len(strings.TrimLeftFunc(r.held, unicode.IsSpace)))
	}
	if r.called {
		if more, settled := r.skipSeparator(end); settled {
			return more
		}
	}
	at, marker := find(r.held, openings...)
	switch {
	case at > 0 && (!r.spoken || r.called) && r.mayBeCall(r.held):
		return r.readCall("", end)
	case at > 0 && r.options.Value:
		r.pass(len(r.held))
		return false
	case at > 0:
		r.pass(at)
		return true
	case marker == "":
		if end == ended || (end == cut && len(r.held) == 1 && len(r.options.Functions) == 0) {
			r.pass(len(r.held))
		}
		return false
	case Thoughts[marker] == "":
		return r.readCall(marker, end)
	}
	if r.closing, r.held, r.gap = Thoughts[marker], r.held[len(marker):], ""; r.spoken {
		r.aside = marker
	}
	return true
}

// skipSeparator drops what closes a call or parts it from the next. Settled says that there was
// some, or that there may yet be.
func (r *Reader) skipSeparator(end ending) (more, settled bool) {
	for _, separator := range []string{CallEndTag, ";", ","} {
		if rest, found := strings.CutPrefix(r.held, separator); found {
			r.held, r.gap = rest, ""
			return true, true
		}
	}
	return false, strings.HasPrefix(CallEndTag, r.held) && (end != ended || len(r.held) != 1)
}
