package jinja

import (
	"fmt"
	"slices"
)

// The parser makes closures, not a tree: an expression or a statement is the function that
// runs it.
type (
	expression func(*run) value
	statement  func(*run) flow
)

// flow says how a statement ended.
type flow int

const (
	onward flow = iota
	breaking
	continuing
)

type parser struct {
	tokens []token // ends with an endToken
	depth  int
	names  map[string]bool // of the variables that are read
}

func (p *parser) fail(format string, args ...any) {
	panic(&Error{Line: p.peek().line, Message: fmt.Sprintf(format, args...)})
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

// at reports whether the next token is one of these keywords or symbols.
func (p *parser) at(choices ...string) bool {
	t := p.peek()
	return (t.kind == wordToken || t.kind == symbolToken) && slices.Contains(choices, t.text)
}

// accept takes the next tokens if they are these keywords or symbols.
func (p *parser) accept(sequence ...string) bool {
	before := p.tokens
	for _, text := range sequence {
		if !p.at(text) {
			p.tokens = before
			return false
		}
		p.next()
	}
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail("expected %q, not %q", text, p.peek().text)
	}
}

func (p *parser) word() string {
	if p.peek().kind != wordToken {
		p.fail("expected a name, not %q", p.peek().text)
	}
	return p.next().text
}

// nest bounds the parser's recursion. The caller defers the result.
func (p *parser) nest() func() {
	if p.depth++; p.depth > maxDepth {
		p.fail("it passes the limit of %d levels of nesting", maxDepth)
	}
	return func() { p.depth-- }
}

// separated parses items with commas between them, up to and including end.
func (p *parser) separated(end string, item func()) {
	for !p.accept(end) {
		if item(); !p.at(end) {
			p.expect(",")
		}
	}
}

// block parses up to one of the tags in ends, whose name it takes and returns. With no ends,
// it parses to the end of the template.
func (p *parser) block(ends ...string) (body statement, end string) {
	defer p.nest()()
	var statements []statement
	var lines []int
	for end == "" && (len(ends) > 0 || p.peek().kind != endToken) {
		switch t := p.next(); {
		case t.kind == endToken:
			p.fail("the tag %q is missing", ends[len(ends)-1])
		case t.kind == symbolToken && t.text == "{%" && p.at(ends...):
			end = p.word()
		case t.text != "":
			statements, lines = append(statements, p.statement(t)), append(lines, t.line)
		}
	}
	return func(r *run) flow {
		for i, s := range statements {
			r.line = lines[i]
			r.step()
			if f := s(r); f != onward {
				return f
			}
		}
		return onward
	}, end
}

// body parses the end of an opening tag, what it encloses, and the closing tag.
func (p *parser) body(end string) statement {
	p.expect("%}")
	body, _ := p.block(end)
	return body
}

func (p *parser) statement(first token) statement {
	switch {
	case first.kind == textToken:
		return printing(constant(str(first.text)))
	case first.text == "{{":
		s := printing(p.tuple(p.expression))
		p.expect("}}")
		return s
	}
	s := p.tag(p.word())
	p.expect("%}")
	return s
}

func printing(e expression) statement {
	return func(r *run) flow {
		r.write(r.out, r.text(e(r)))
		return onward
	}
}

// tag parses a statement from after its name to before its last "%}".
func (p *parser) tag(name string) statement {
	switch name {
	case "if":
		return p.ifTag()
	case "for":
		return p.forTag()
	case "set":
		return p.setTag()
	case "macro":
		return p.macroTag()
	case "break":
		return func(*run) flow { return breaking }
	case "continue":
		return func(*run) flow { return continuing }
	case "filter":
		return printing(p.capturedAndFiltered("endfilter", []suffix{p.filter()}))
	case "generation": // transformers' mark around what the assistant says
		return printing(p.capturedAndFiltered("endgeneration", nil))
	}
	p.fail("the tag %q is out of place, or not supported", name)
	return nil
}

func (p *parser) ifTag() statement {
	defer p.nest()()
	condition := p.tuple(p.or)
	p.expect("%}")
	then, end := p.block("elif", "else", "endif")
	otherwise := statement(func(*run) flow { return onward })
	switch end {
	case "elif":
		otherwise = p.ifTag()
	case "else":
		otherwise = p.body("endif")
	}
	return func(r *run) flow {
		if truthy(condition(r)) {
			return then(r)
		}
		return otherwise(r)
	}
}

// A target stores a value under a name, or unpacks it into several.
type target func(r *run, in *scope, v value)

func (p *parser) target() target {
	defer p.nest()()
	targets := []target{p.singleTarget()}
	for p.accept(",") {
		targets = append(targets, p.singleTarget())
	}
	if len(targets) == 1 {
		return targets[0]
	}
	return func(r *run, in *scope, v value) {
		items := r.items(v)
		if len(items) != len(targets) {
			r.fail("cannot unpack %d values into %d names", len(items), len(targets))
		}
		for i, store := range targets {
			store(r, in, items[i])
		}
	}
}

func (p *parser) singleTarget() target {
	if p.accept("(") {
		t := p.target()
		p.expect(")")
		return t
	}
	name := p.word()
	if !p.accept(".") {
		return func(_ *run, in *scope, v value) { in.set(name, v) }
	}
	attribute := str(p.word())
	return func(r *run, in *scope, v value) {
		ns, ok := in.lookup(name).(*namespace)
		if !ok {
			r.fail("cannot set %s.%s: %s is no namespace", name, attribute, name)
		}
		r.store(&ns.dict, attribute, v)
	}
}

func (p *parser) setTag() statement {
	store := p.target()
	var e expression
	if p.accept("=") {
		e = p.tuple(p.expression)
	} else {
		e = p.capturedAndFiltered("endset", nil)
	}
	return func(r *run) flow {
		store(r, r.scope, e(r))
		return onward
	}
}

func (p *parser) capturedAndFiltered(end string, filters []suffix) expression {
	for p.accept("|") {
		filters = append(filters, p.filter())
	}
	body := p.body(end)
	return chain(func(r *run) value { return r.capture(r.scope.child(), body) }, filters)
}

func (p *parser) forTag() statement {
	l := &forLoop{store: p.target(), otherwise: func(*run) flow { return onward }}
	p.expect("in")
	l.source = p.tuple(p.or)
	if p.accept("if") {
		l.condition = p.expression()
	}
	if p.at("recursive") {
		p.fail("a recursive for loop is not supported")
	}
	p.expect("%}")
	var end string
	if l.body, end = p.block("else", "endfor"); end == "else" {
		l.otherwise = p.body("endfor")
	}
	return l.run
}

func (p *parser) macroTag() statement {
	m := &macro{name: p.word()}
	p.expect("(")
	p.separated(")", func() {
		m.parameters, m.defaults = append(m.parameters, p.word()), append(m.defaults, nil)
		if p.accept("=") {
			m.defaults[len(m.defaults)-1] = p.expression()
		}
	})
	m.body = p.body("endmacro")
	return m.define
}
