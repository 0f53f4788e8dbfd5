package schema

import (
	"context"
	"fmt"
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

// Compile returns the grammar of an answer, and that of each function's arguments. An error names
// the keyword that cannot be enforced.
func Compile(ctx context.Context, a Answer) (whole *Grammar, arguments map[string]*Grammar, err error) {
	c, calls := newCompiler(ctx), calls{}
	arguments = map[string]*Grammar{}
	for _, f := range a.Functions {
		r := c.rule([]*schema{objectOnly})
		if len(f.Parameters) > 0 {
			if r, err = c.document(f.Parameters, objectOnly); err != nil {
				return nil, nil, fmt.Errorf("the JSON schema of the function %q: %w", f.Name, err)
			}
			arguments[f.Name] = &Grammar{r}
		}
		c.spend(16 * ruleWork * len(f.Name))
		calls = append(calls, call{f.Name, r})
	}
	root := choice()
	if len(a.Schema) > 0 {
		if root, err = c.document(a.Schema); err != nil {
			return nil, nil, fmt.Errorf("JSON schema: %w", err)
		}
	}
	switch {
	case c.err != nil:
		return nil, nil, fmt.Errorf("JSON schema: %w", c.err)
	case a.Required:
		root = a.afterReasoning(calls.alone(a.Habits))
	case len(a.Schema) > 0:
		root = a.afterReasoning(choice(root, calls.alone(a.Habits)))
	default:
		root = calls.inText(a.Thinking)
	}
	markPossible(root)
	return &Grammar{root}, arguments, nil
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

type call struct {
	name      string
	arguments *rule
}

type calls []call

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

// object matches one call in JSON.
func (all calls) object() *rule {
	named := choice()
	for _, c := range all {
		named.parts = append(named.parts, sequence(quoted(c.name), c.rest()))
	}
	return sequence(callHead, named)
}

// marked returns what follows each marker that opens a call.
func (all calls) marked() map[string]*rule {
	object, named := all.object(), choice()
	list := enclose("[", several(object, 1, unbounded), "]")
	id := optional(sequence(literal(reply.CallID), callID))
	for _, c := range all {
		named.parts = append(named.parts, sequence(literal(c.name), id, literal(reply.Arguments), gap, c.arguments))
	}
	return map[string]*rule{
		reply.CallTag:   sequence(gap, choice(object, list), gap, literal(reply.CallEndTag)),
		reply.CallsMark: sequence(gap, choice(list, named)),
		reply.PythonTag: sequence(gap, object),
	}
}

// alone matches one call in plain JSON, or any number in a form that is among the model's habits.
func (all calls) alone(habits []string) *rule {
	r := choice(all.object())
	for marker, rest := range all.marked() {
		if one := sequence(literal(marker), rest); slices.Contains(habits, marker) {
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
		for _, c := range all {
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
