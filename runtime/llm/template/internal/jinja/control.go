package jinja

import "slices"

type forLoop struct {
	store             target
	source, condition expression
	body, otherwise   statement
}

func (l *forLoop) run(r *run) flow {
	items := l.chosenItems(r)
	if len(items) == 0 {
		return r.within(r.scope.child(), l.otherwise)
	}
	for i, item := range items {
		r.step()
		inner := r.scope.child()
		inner.set("loop", &loopState{items, i})
		l.store(r, inner, item)
		if r.within(inner, l.body) == breaking {
			break
		}
	}
	return onward
}

func (l *forLoop) chosenItems(r *run) []value {
	items := r.items(l.source(r))
	if l.condition == nil {
		return items
	}
	return slices.DeleteFunc(items, func(item value) (dropped bool) {
		r.step()
		inner := r.scope.child()
		l.store(r, inner, item)
		r.within(inner, func(r *run) flow {
			dropped = !truthy(l.condition(r))
			return onward
		})
		return dropped
	})
}

// loopState is the variable "loop".
type loopState struct {
	items []value
	index int
}

func (*loopState) typeName() string { return "loop" }

func (l *loopState) attribute(r *run, name string) value {
	left := len(l.items) - l.index
	switch {
	case name == "index":
		return integer(l.index + 1)
	case name == "index0":
		return integer(l.index)
	case name == "revindex":
		return integer(left)
	case name == "revindex0":
		return integer(left - 1)
	case name == "first":
		return boolean(l.index == 0)
	case name == "last":
		return boolean(left == 1)
	case name == "length":
		return integer(len(l.items))
	case name == "previtem" && l.index > 0:
		return l.items[l.index-1]
	case name == "nextitem" && left > 1:
		return l.items[l.index+1]
	case slices.Contains([]string{"cycle", "changed", "depth", "depth0"}, name):
		r.fail("loop.%s is not supported", name)
	}
	return undefined{"loop." + name}
}

type macro struct {
	name       string
	parameters []string
	defaults   []expression // nil for a parameter without one
	body       statement
}

func (m *macro) define(r *run) flow {
	home := r.scope
	home.set(m.name, &function{m.name, func(c *call) value { return m.call(c, home.child()) }})
	return onward
}

func (m *macro) call(c *call, inner *scope) value {
	c.descend()
	defer c.ascend()
	given, line := c.bind(m.parameters...), c.line
	text := c.capture(inner, func(r *run) flow {
		for i, name := range m.parameters {
			switch {
			case given[i] != nil:
				inner.set(name, given[i])
			case m.defaults[i] != nil:
				inner.set(name, m.defaults[i](r))
			default:
				inner.set(name, undefined{name})
			}
		}
		return m.body(r)
	})
	c.line = line
	return text
}

// A call is one use of a function, method, filter or test.
type call struct {
	*run
	name     string
	subject  value // what a method, filter or test is applied to
	args     []value
	keywords *dict
}

// bind returns the argument for each parameter, or nil where none was given.
func (c *call) bind(parameters ...string) []value {
	if len(c.args) > len(parameters) {
		c.fail("%s takes at most %d arguments", c.name, len(parameters))
	}
	bound := make([]value, len(parameters))
	copy(bound, c.args)
	for i, key := range c.keywords.keys {
		at := slices.Index(parameters, c.text(key))
		if at < 0 {
			c.fail("the argument %s of %s is not supported", c.text(key), c.name)
		}
		bound[at] = c.keywords.values[i]
	}
	return bound
}

// only returns the one argument of a call that takes just that.
func (c *call) only() value { return c.required(c.bind("value")[0]) }

func (c *call) required(v value) value {
	if v == nil {
		c.fail("%s lacks an argument", c.name)
	}
	return v
}

// orElse returns an argument, or its default if it was not given.
func orElse(v, otherwise value) value {
	if v == nil {
		return otherwise
	}
	return v
}

// isGiven reports whether an argument is there, and not none.
func isGiven(v value) bool { return v != nil && v != none{} }
