package jinja

import (
	"strconv"
	"strings"
)

// A suffix continues an expression from the value so far: an operator with its right side, an
// attribute, a call, a filter.
type suffix func(r *run, v value) value

func constant(v value) expression { return func(*run) value { return v } }

// chain applies suffixes in a loop, so that a long chain is no deep recursion.
func chain(first expression, rest []suffix) expression {
	if len(rest) == 0 {
		return first
	}
	return func(r *run) value {
		v := first(r)
		for _, s := range rest {
			r.step()
			v = s(r, v)
		}
		return v
	}
}

func evaluateAll(r *run, items []expression) []value {
	r.charge(len(items), valueBytes)
	values := make([]value, len(items))
	for i, e := range items {
		values[i] = e(r)
	}
	return values
}

// tuple parses one item, or several with commas.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.at(",") {
		return items[0]
	}
	for p.accept(",") && !p.at(")", "%}", "}}") {
		items = append(items, item())
	}
	return func(r *run) value { return &list{evaluateAll(r, items), tupleKind} }
}

// The functions from here to primary go from the loosest binding to the tightest.

func (p *parser) expression() expression {
	defer p.nest()()
	then := p.or()
	if !p.accept("if") {
		return then
	}
	condition, otherwise := p.or(), constant(undefined{"an inline if without else"})
	if p.accept("else") {
		otherwise = p.expression()
	}
	return func(r *run) value {
		if truthy(condition(r)) {
			return then(r)
		}
		return otherwise(r)
	}
}

func (p *parser) or() expression  { return p.shortCircuit("or", true, p.and) }
func (p *parser) and() expression { return p.shortCircuit("and", false, p.not) }

func (p *parser) shortCircuit(keyword string, decisive bool, operand func() expression) expression {
	first, rest := operand(), []suffix(nil)
	for p.accept(keyword) {
		right := operand()
		rest = append(rest, func(r *run, v value) value {
			if truthy(v) == decisive {
				return v
			}
			return right(r)
		})
	}
	return chain(first, rest)
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.nest()()
	operand := p.not()
	return func(r *run) value { return boolean(!truthy(operand(r))) }
}

func (p *parser) comparison() expression {
	var operators []string
	operands := []expression{p.arithmetic(0)}
	for {
		switch {
		case p.at("==", "!=", "<", "<=", ">", ">=", "in"):
			operators = append(operators, p.next().text)
		case p.accept("not", "in"):
			operators = append(operators, "not in")
		case operators == nil:
			return operands[0]
		default:
			return func(r *run) value { return boolean(allHold(r, operators, operands)) }
		}
		operands = append(operands, p.arithmetic(0))
	}
}

func allHold(r *run, operators []string, operands []expression) bool {
	left := operands[0](r)
	for i, operator := range operators {
		right := operands[i+1](r)
		if !r.holds(operator, left, right) {
			return false
		}
		left = right
	}
	return true
}

var arithmeticLevels = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) arithmetic(level int) expression {
	if level == len(arithmeticLevels) {
		return p.filtered()
	}
	first, rest := p.arithmetic(level+1), []suffix(nil)
	for p.at(arithmeticLevels[level]...) {
		operator := p.next().text
		right := p.arithmetic(level + 1)
		rest = append(rest, func(r *run, v value) value { return r.apply(operator, v, right(r)) })
	}
	return chain(first, rest)
}

func (p *parser) filtered() expression {
	first, rest := p.signed(), []suffix(nil)
	for {
		switch {
		case p.accept("|"):
			rest = append(rest, p.filter())
		case p.accept("is"):
			rest = append(rest, p.test())
		default:
			return chain(first, rest)
		}
	}
}

func (p *parser) filter() suffix {
	name := p.word()
	args := p.arguments()
	return func(r *run, v value) value { return applyFilter(args.evaluate(r, name, v)) }
}

func (p *parser) test() suffix {
	negated := p.accept("not")
	name := p.word()
	// A test's one argument needs no parentheses.
	bare := p.peek().kind != symbolToken && !p.at("else", "or", "and", "if", "is") || p.at("[", "{")
	args := p.arguments()
	if bare {
		args.positional = []expression{p.postfixed()}
	}
	return func(r *run, v value) value { return boolean(applyTest(args.evaluate(r, name, v)) != negated) }
}

func (p *parser) signed() expression {
	if !p.at("-", "+") {
		return p.postfixed()
	}
	defer p.nest()()
	sign := p.next().text
	operand := p.signed()
	return func(r *run) value { return r.apply(sign, integer(0), operand(r)) }
}

func (p *parser) postfixed() expression {
	first, rest := p.primary(), []suffix(nil)
	for {
		switch {
		case p.accept("."):
			rest = append(rest, p.dotted())
		case p.accept("["):
			rest = append(rest, p.subscript())
		case p.at("("):
			args := p.arguments()
			rest = append(rest, func(r *run, v value) value { return r.invoke(v, args) })
		default:
			return chain(first, rest)
		}
	}
}

func (p *parser) dotted() suffix {
	if p.peek().kind == numberToken {
		index := p.number()
		return func(r *run, v value) value { return r.item(v, index) }
	}
	name := p.word()
	return func(r *run, v value) value { return r.attribute(v, name) }
}

func (p *parser) subscript() suffix {
	bounds, last := []expression{constant(none{}), constant(none{}), constant(none{})}, 0
	for ; ; last++ {
		if !p.at(":", "]") {
			bounds[last] = p.expression()
		}
		if last == len(bounds)-1 || !p.accept(":") {
			break
		}
	}
	p.expect("]")
	if last == 0 {
		return func(r *run, v value) value { return r.item(v, bounds[0](r)) }
	}
	return func(r *run, v value) value { return r.slice(v, bounds[0](r), bounds[1](r), bounds[2](r)) }
}

var literals = map[string]value{
	"true": boolean(true), "True": boolean(true), "false": boolean(false), "False": boolean(false), "none": none{}, "None": none{},
}

func (p *parser) primary() expression {
	switch t := p.peek(); {
	case t.kind == numberToken:
		return constant(p.number())
	case t.kind == stringToken:
		var text strings.Builder
		for p.peek().kind == stringToken {
			text.WriteString(p.next().text)
		}
		return constant(str(text.String()))
	case t.kind == wordToken:
		return p.name(p.word())
	case p.accept("(", ")"):
		return constant(&list{kind: tupleKind})
	case p.accept("("):
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		var items []expression
		p.separated("]", func() { items = append(items, p.expression()) })
		return func(r *run) value { return &list{items: evaluateAll(r, items)} }
	case p.accept("{"):
		return p.dictLiteral()
	}
	p.fail("expected an expression, not %q", p.peek().text)
	return nil
}

func (p *parser) name(name string) expression {
	if v, ok := literals[name]; ok {
		return constant(v)
	}
	p.names[name] = true
	return func(r *run) value { return r.scope.lookup(name) }
}

func (p *parser) number() value {
	text := strings.ReplaceAll(p.peek().text, "_", "")
	defer p.next()
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return integer(n)
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		p.fail("the number %s is not supported", text)
	}
	return float(x)
}

func (p *parser) dictLiteral() expression {
	var keys, values []expression
	p.separated("}", func() {
		keys = append(keys, p.expression())
		p.expect(":")
		values = append(values, p.expression())
	})
	return func(r *run) value { return r.newDict(keys, values) }
}

func (r *run) newDict(keys, values []expression) *dict {
	d := &dict{}
	for i, key := range keys {
		r.store(d, key(r), values[i](r))
	}
	return d
}

type arguments struct{ positional, names, named []expression }

// arguments parses a list in parentheses, if one follows.
func (p *parser) arguments() *arguments {
	args := &arguments{}
	if !p.accept("(") {
		return args
	}
	p.separated(")", func() {
		switch {
		case p.at("*", "**"):
			p.fail("unpacking arguments with %s is not supported", p.peek().text)
		case p.peek().kind == wordToken && p.tokens[1].kind == symbolToken && p.tokens[1].text == "=":
			args.names = append(args.names, constant(str(p.word())))
			p.next()
			args.named = append(args.named, p.expression())
		default:
			args.positional = append(args.positional, p.expression())
		}
	})
	return args
}

func (a *arguments) evaluate(r *run, name string, subject value) *call {
	return &call{r, name, subject, evaluateAll(r, a.positional), r.newDict(a.names, a.named)}
}

func (r *run) invoke(v value, args *arguments) value {
	f, ok := r.defined(v).(*function)
	if !ok {
		r.fail("a %s cannot be called", v.typeName())
	}
	return f.body(args.evaluate(r, f.name, nil))
}
