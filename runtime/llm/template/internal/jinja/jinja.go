// Package jinja renders the Jinja that chat templates are written in, set up as transformers
// sets it up, with Python's rules for values.
//
// Templates come from strangers' files, so every rendering has limits on its steps, its memory
// and its depth. A construct that is not implemented is an error that names it.
package jinja

import (
	"fmt"
	"strings"
	"time"
)

// Limits on a template and on one rendering of it.
const (
	maxSourceBytes = 1 << 20
	maxSteps       = 10_000_000
	maxBytes       = 512 << 20 // made or scanned, in all
	maxOutputBytes = 64 << 20
	maxDepth       = 400 // of syntax, of calls and of values
	maxRange       = 100_000
	valueBytes     = 16 // what an item of a list is charged
)

// Error is a fault of a template, or a limit that it passed.
type Error struct {
	Line    int
	Message string
	Raised  bool // the template itself called raise_exception
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// catch turns a panic with an *Error, which is how this package unwinds, into a result.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case *Error:
		*err = r
	default:
		panic(r)
	}
}

// Template is a parsed template. It is safe for concurrent use.
type Template struct {
	body  statement
	names map[string]bool
}

// Parse checks a template's syntax.
func Parse(source string) (t *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes, over the limit of %d", len(source), maxSourceBytes)
	}
	defer catch(&err)
	p := &parser{tokens: lex(source), names: map[string]bool{}}
	body, _ := p.block()
	return &Template{body, p.names}, nil
}

// Reads reports whether the template mentions a variable.
func (t *Template) Reads(name string) bool { return t.names[name] }

// Render runs the template. now is the time that strftime_now tells.
func (t *Template) Render(variables []Variable, now time.Time) (text string, err error) {
	defer catch(&err)
	r := &run{now: now, out: &strings.Builder{}, scope: &scope{}}
	for name, f := range globals {
		r.scope.set(name, &function{name, f})
	}
	for _, v := range variables {
		r.scope.set(v.Name, r.parseJSON(v.JSON, v.Rewrite))
	}
	t.body(r)
	return r.out.String(), nil
}

// Variable is a value given to a template.
type Variable struct {
	Name string
	JSON string // objects keep the order of their keys
	// Rewrite, unless nil, is applied to every string in the value.
	Rewrite func(string) string
}

// run is the state of one rendering.
type run struct {
	out   *strings.Builder
	scope *scope
	now   time.Time

	line, steps, bytes, depth int
}

func (r *run) fail(format string, args ...any) {
	panic(&Error{Line: r.line, Message: fmt.Sprintf(format, args...)})
}

func (r *run) step() {
	if r.steps++; r.steps > maxSteps {
		r.fail("it passes the limit of %d steps", maxSteps)
	}
}

// charge counts count times size bytes, before they are allocated.
func (r *run) charge(count, size int) {
	if count > 0 && size > (maxBytes-r.bytes)/count {
		r.fail("it passes the limit of %d MiB of text and lists", maxBytes>>20)
	}
	r.bytes += max(count, 0) * size
}

// descend enters a call or a nested value. The caller then calls ascend.
func (r *run) descend() {
	r.step()
	if r.depth++; r.depth > maxDepth {
		r.fail("it passes the limit of %d nested calls or values", maxDepth)
	}
}

func (r *run) ascend() { r.depth-- }

func (r *run) write(to *strings.Builder, text string) {
	r.charge(len(text), 1)
	if to.Len()+len(text) > maxOutputBytes {
		r.fail("it passes the limit of %d MiB of output", maxOutputBytes>>20)
	}
	to.WriteString(text)
}

// within runs body in a scope of its own.
func (r *run) within(inner *scope, body statement) flow {
	outer := r.scope
	r.scope = inner
	defer func() { r.scope = outer }()
	return body(r)
}

// capture returns what body writes.
func (r *run) capture(inner *scope, body statement) str {
	outer := r.out
	r.out = &strings.Builder{}
	defer func() { r.out = outer }()
	r.within(inner, body)
	return str(r.out.String())
}

type scope struct {
	parent *scope
	values map[string]value
}

func (s *scope) child() *scope { return &scope{parent: s} }

func (s *scope) set(name string, v value) {
	if s.values == nil {
		s.values = map[string]value{}
	}
	s.values[name] = v
}

func (s *scope) lookup(name string) value {
	for ; s != nil; s = s.parent {
		if v, ok := s.values[name]; ok {
			return v
		}
	}
	return undefined{name}
}
