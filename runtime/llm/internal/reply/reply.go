// Package reply takes a model's answer apart as it comes: its reasoning, its text and its tool calls.
package reply

import (
	"slices"
	"strings"
	"unicode"
)

// A Function is one that may be called.
type Function struct {
	// Parameters is its JSON schema, which tells the types of arguments that have no quotes.
	Parameters []byte
	// Accepts, if set, tests its arguments.
	Accepts func(arguments string) bool
}

// Options say what an answer may hold.
type Options struct {
	Functions map[string]Function
	// Habits are the markers that the model is known to write.
	Habits []string
	// Single ends the answer at its first call.
	Single bool
	// Value says that the text is a JSON value, in which markers are only parts of strings.
	Value bool
	// Thinking is the marker that closes the reasoning which the prompt has opened, if it has.
	Thinking string
	// Thought says that the prompt ends by closing the reasoning.
	Thought bool
	// Continued says that the answer goes on from text in the prompt.
	Continued bool
}

// Parts is what some more of an answer has made certain.
type Parts struct {
	Text, Reasoning string
	Calls           []Call
}

// A Reader follows one answer. Its result does not depend on how the answer is cut into pieces.
type Reader struct {
	options  Options
	openings []string // of reasoning and calls
	calls    int
	out      Parts

	held     string // not yet understood
	waiting  bool   // held begins a long call that is not whole yet
	gap      string // white space that counts only if more of its kind of text follows
	closing  string // of the reasoning under way
	aside    string // the marker that opened it, if that came after text
	wrapper  string // the marker that will close the text, if one has opened it
	spoken   bool
	thought  bool // some reasoning has ended
	reasoned bool // in the reasoning under way
	marked   bool // reasoning or a call has ended since the last text
	called   bool // a call has ended, and nothing but separators has followed
}

// NewReader returns a reader at the start of an answer.
func NewReader(o Options) *Reader {
	r := &Reader{options: o, openings: thoughtOpenings, closing: o.Thinking, thought: o.Thought, spoken: o.Continued && o.Thinking == ""}
	if len(o.Functions) > 0 {
		r.openings = slices.Concat(thoughtOpenings, CallOpenings(o.Habits))
	}
	return r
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
	if r.held += piece; r.waiting && !strings.ContainsAny(piece, "}])>`") {
		return Parts{}
	}
	return r.advance(open)
}

// Full reports whether the answer has all the calls that it may have.
func (r *Reader) Full() bool { return r.options.Single && r.calls > 0 }

// Finish returns what was held back. If a limit has cut the answer short, an
// unfinished call or marker is dropped; if not, it is text after all.
func (r *Reader) Finish(cutShort bool) Parts {
	end := ended
	if cutShort {
		end = cut
	}
	rest := r.advance(end)
	if !r.marked && r.closing == "" && (!cutShort || r.held == "") {
		rest.Text += r.gap
	}
	return rest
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
	r.closing, r.aside, r.gap, r.reasoned, r.marked, r.thought = "", "", "", false, true, true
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
	said := r.gap
	if r.wrapper != "" {
		said = strings.TrimRightFunc(said, unicode.IsSpace)
	}
	r.out.Text += said
	r.gap, r.spoken, r.marked, r.called = r.gap[len(said):], true, false, false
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
	if r.marked || !r.spoken {
		r.pass(len(r.held) - len(strings.TrimLeftFunc(r.held, unicode.IsSpace)))
	}
	if r.called {
		if more, settled := r.skipSeparator(end); settled {
			return more
		}
	}
	at, marker := find(r.held, r.markers()...)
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
	case marker == r.wrapper || wrappers[marker] != "":
		r.wrapper, r.held, r.gap, r.marked = wrappers[marker], r.held[len(marker):], "", true
		return true
	case Thoughts[marker] == "":
		return r.readCall(marker, end)
	}
	if r.closing, r.held, r.gap = Thoughts[marker], r.held[len(marker):], ""; r.spoken {
		r.aside = marker
	}
	return true
}

// markers returns those that mean something here. A wrapper does only between reasoning and text:
// anywhere else, the user may have asked for it.
func (r *Reader) markers() []string {
	markers := slices.Clip(r.openings)
	if r.wrapper != "" {
		return append(markers, r.wrapper)
	}
	for opening := range wrappers {
		if r.thought && !r.spoken && slices.Contains(r.options.Habits, opening) {
			markers = append(markers, opening)
		}
	}
	return markers
}

// skipSeparator drops what closes a call or parts it from the next. Settled says that there was
// some, or that there may yet be.
func (r *Reader) skipSeparator(end ending) (more, settled bool) {
	for _, separator := range separators {
		if rest, found := strings.CutPrefix(r.held, separator); found {
			r.held, r.gap = rest, ""
			return true, true
		}
	}
	begun := slices.ContainsFunc(separators, func(separator string) bool { return strings.HasPrefix(separator, r.held) })
	return false, begun && (end != ended || len(r.held) != 1)
}
