package schema

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/seam/seam/runtime/llm/internal/reply"
)

// An Answer describes all that a model may write: reasoning, then a JSON value, calls or text.
type Answer struct {
	// Schema, if set, is that of the value. Without it, and unless Required, text is free.
	Schema    []byte
	Functions []Function
	// Required leaves only calls.
	Required bool
	// Thinking is the marker that closes the reasoning which the prompt has opened, if it has.
	Thinking string
	// Habits are the markers of package reply that the model is known to use. Where text is not
	// free, no other may open reasoning or a call: a model that never saw one would get lost in it.
	Habits []string
}

// A Function may be called with arguments of its schema, or with any object if it has none.
type Function struct {
	Name       string
	Parameters []byte
}

// gap is the white space around markers.
var gap = shared(repeat(oneOf(" \n"), 0, 4))

// Compile returns the grammar of an answer, and a test of each function's arguments in JSON. The
// tests are for one goroutine at a time. An error names the keyword that cannot be enforced.
func Compile(ctx context.Context, a Answer) (whole *Grammar, accepts map[string]func(string) bool, err error) {
	c, calls := newCompiler(ctx), calls{habits: a.Habits}
	accepts = map[string]func(string) bool{}
	for _, f := range a.Functions {
		schemas := []*schema{objectOnly}
		r := c.rule(schemas)
		if len(f.Parameters) > 0 {
			if schemas, r, err = c.document(f.Parameters, objectOnly); err != nil {
				return nil, nil, fmt.Errorf("the JSON schema of the function %q: %w", f.Name, err)
			}
			accepts[f.Name] = func(text string) bool { return (&Grammar{r}).Accepts(text) || c.validates(text, schemas) }
		}
		c.spend(16 * ruleWork * len(f.Name))
		one := call{f.Name, r, map[string]*rule{}}
		for _, habit := range a.Habits {
			if n := notations[habit]; n != nil {
				one.own[habit] = c.in(n, schemas)
			}
		}
		calls.each = append(calls.each, one)
	}
	root := choice()
	if len(a.Schema) > 0 {
		if _, root, err = c.document(a.Schema); err != nil {
			return nil, nil, fmt.Errorf("JSON schema: %w", err)
		}
	}
	switch {
	case c.err != nil:
		return nil, nil, fmt.Errorf("JSON schema: %w", c.err)
	case a.Required:
		root = a.afterReasoning(calls.alone())
	case len(a.Schema) > 0:
		root = a.afterReasoning(choice(root, calls.alone()))
	default:
		root = calls.inText(a.Thinking)
	}
	markPossible(root)
	return &Grammar{root}, accepts, nil
}

// afterReasoning matches body, after any reasoning. The answer cannot end before the body does.
func (a Answer) afterReasoning(body *rule) *rule {
	if a.Thinking != "" {
		return until(a.Thinking, sequence(gap, body), false)
	}
	// SentencePiece models begin an answer with a space.
	r := choice(sequence(optional(literal(" ")), body))
	for opening, closing := range reply.Thoughts {
		if slices.Contains(a.Habits, opening) {
			r.parts = append(r.parts, sequence(gap, literal(opening), until(closing, sequence(gap, body), false)))
		}
	}
	return r
}

// notations has those of arguments other than JSON, by the marker that shows the habit.
var notations = map[string]*notation{
	reply.FunctionTag: inXML, reply.PythonCallsTag: inPython,
	reply.GemmaTag: inGemma(reply.Quotes[reply.GemmaTag]), reply.FunctionGemmaTag: inGemma(reply.Quotes[reply.FunctionGemmaTag]),
}

type call struct {
	name      string
	arguments *rule
	own       map[string]*rule // its arguments in the notations of the model's habits
}

type calls struct {
	each   []call
	habits []string
}

var (
	callID   = shared(repeat(choice(byteRange('0', '9'), byteRange('a', 'z'), byteRange('A', 'Z'), oneOf("_-")), 1, 40))
	callHead = shared(sequence(literal("{"), space,
		optional(sequence(member(quoted("type"), quoted("function")), comma)), quoted("name"), colon))
)

// rest matches a call in JSON, from just after its name.
func (c call) rest() *rule {
	id := optional(sequence(comma, member(quoted("id"), sequence(quote, callID, quote))))
	return sequence(comma, member(choice(quoted("arguments"), quoted("parameters")), c.arguments), id, space, literal("}"))
}

// any matches what spell does for one of the functions.
func (all calls) any(spell func(call) *rule) *rule {
	r := choice()
	for _, c := range all.each {
		r.parts = append(r.parts, spell(c))
	}
	return r
}

// object matches one call in JSON.
func (all calls) object() *rule {
	return sequence(callHead, all.any(func(c call) *rule { return sequence(quoted(c.name), c.rest()) }))
}

// own matches a function's name, then between, then its arguments in the notation of a habit.
func (all calls) own(habit, between string) *rule {
	if !slices.Contains(all.habits, habit) {
		return choice()
	}
	return all.any(func(c call) *rule { return sequence(literal(c.name+between), c.own[habit]) })
}

// marked returns what follows each marker that opens a call.
func (all calls) marked() map[string]*rule {
	object := all.object()
	list := enclose("[", several(object, 1, unbounded), "]")
	closed := func(marker string, body *rule) *rule {
		return sequence(gap, body, gap, literal(reply.CallEnds[marker]))
	}
	id := optional(sequence(literal(reply.CallID), callID))
	mistral := all.any(func(c call) *rule { return sequence(literal(c.name), id, literal(reply.Arguments), gap, c.arguments) })
	tagged := choice(object, list, sequence(literal(reply.FunctionTag), all.own(reply.FunctionTag, ">")))
	if slices.Contains(all.habits, reply.CallsTag) {
		tagged.parts = append(tagged.parts, all.any(func(c call) *rule {
			return sequence(literal(c.name), gap, literal(reply.Fence), optional(literal("json")), gap, c.arguments, gap, literal(reply.Fence))
		}))
	}
	python := sequence(literal("["), several(all.own(reply.PythonCallsTag, ""), 1, unbounded), literal("]"))
	tag := closed(reply.CallTag, tagged)
	forms := map[string]*rule{
		reply.CallTag:        tag,
		reply.CallsMark:      sequence(gap, choice(list, mistral)),
		reply.PythonTag:      sequence(gap, object),
		reply.CallsTag:       closed(reply.CallsTag, choice(list, repeat(sequence(gap, literal(reply.CallTag), tag), 1, unbounded))),
		reply.NemotronTag:    closed(reply.NemotronTag, list),
		reply.GraniteTag:     sequence(gap, choice(object, list), optional(literal(reply.CallEnds[reply.GraniteTag]))),
		reply.PythonCallsTag: closed(reply.PythonCallsTag, choice(list, python)),
	}
	for marker := range reply.Quotes {
		forms[marker] = closed(marker, sequence(literal(reply.GemmaCall), all.own(marker, "")))
	}
	openings := reply.CallOpenings(all.habits)
	maps.DeleteFunc(forms, func(marker string, _ *rule) bool { return !slices.Contains(openings, marker) })
	return forms
}

// alone matches one call in plain JSON, or any number in a form that is among the model's habits.
func (all calls) alone() *rule {
	r := choice(all.object())
	for marker, rest := range all.marked() {
		if one := sequence(literal(marker), rest); slices.Contains(all.habits, marker) {
			r.parts = append(r.parts, sequence(one, repeat(sequence(gap, one), 0, unbounded)))
		}
	}
	return r
}

// inText matches any text whose calls, outside its reasoning, are well formed.
func (all calls) inText(thinking string) *rule {
	start, text := newTrie(), newTrie()
	for _, t := range []*trie{start, text} {
		for opening, closing := range reply.Thoughts {
			t.add(opening, until(closing, t.rule, true))
		}
		for marker, rest := range all.marked() {
			t.add(marker, sequence(rest, t.rule))
		}
	}
	text.link(text, true)
	// Plain JSON can be a call only before any text, and is held from the function's name on.
	for _, between := range []string{" ", "\n", "\r", "\t", ";", ","} {
		start.add(between, start.rule)
	}
	closeList := sequence(repeat(sequence(comma, all.object()), 0, unbounded), space, literal("]"))
	for opening, closing := range map[string]*rule{"": sequence(), "[": closeList} {
		names := newTrie()
		for _, c := range all.each {
			names.add(escape(c.name)+`"`, sequence(c.rest(), closing, start.rule))
		}
		names.link(text, true)
		for _, head := range []string{`{"name": "`, `{"name":"`, "{\n  \"name\": \"", "{\n    \"name\": \"", `{"type": "function", "name": "`} {
			start.add(opening+head, names.rule)
		}
	}
	if start.link(text, true); thinking != "" {
		return until(thinking, start.rule, true)
	}
	return start.rule
}
