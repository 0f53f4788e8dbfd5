package schema

import (
	"slices"
	"unicode/utf8"
)

func (v *value) typeOf() typeSet {
	if v.typ != "number" {
		return typeNames[v.typ]
	}
	if n, ok := v.number(); ok && n.IsInt() {
		return integerType
	}
	return fractionType
}

// validates reports whether some JSON surely satisfies the schemas, in whatever order it has its members.
func (c *compiler) validates(text string, schemas []*schema) bool {
	v, err := parse([]byte(text))
	c.work, c.err = 0, nil
	return err == nil && c.satisfies(v, schemas...) && c.err == nil
}

// fits reports whether a constant is one of a shape's values.
func (c *compiler) fits(v *value, s shape) bool {
	return every(s.parts, func(part *schema) bool { return c.keeps(v, part) }) &&
		!slices.ContainsFunc(s.excluded, func(other *schema) bool { return c.satisfies(v, other) })
}

// satisfies validates a constant. Where validators may differ, the compiler fails.
func (c *compiler) satisfies(v *value, schemas ...*schema) bool {
	defer c.ascend()
	return c.descend() && every(schemas, func(s *schema) bool {
		return every(s.closure, func(part *schema) bool {
			return c.keeps(v, part) && every(part.unions, func(u union) bool { return c.satisfiesUnion(v, u) })
		})
	})
}

func (c *compiler) satisfiesUnion(v *value, u union) bool {
	matches := 0
	for _, branch := range u.branches {
		if c.satisfies(v, branch) {
			if matches++; !u.exclusive {
				break
			}
		}
	}
	return matches == 1
}

// keeps reports whether a constant keeps a schema's own keywords.
func (c *compiler) keeps(v *value, s *schema) bool {
	if !c.spend(1+len(v.text)/64) || (s.allowed != nil && !s.allowed[v.identity()]) || v.typeOf()&s.types == 0 {
		return false
	}
	alone := []*schema{s}
	switch v.typ {
	case "object":
		return c.spend(len(s.required)) && every(s.required, func(name string) bool { return v.get(name) != nil }) &&
			every(v.keys, func(name string) bool { return c.satisfies(v.get(name), c.property(alone, name)...) })
	case "array":
		for i, item := range v.items {
			if !c.satisfies(item, c.item(alone, i)...) {
				return false
			}
		}
		return s.itemCount.has(len(v.items))
	case "string":
		return s.length.has(utf8.RuneCountInString(v.text)) && c.keepsPatterns(v.text, s)
	case "number":
		n, ok := v.number()
		if !ok {
			c.fail(`the number %s in an "enum" or a "const" is too large`, v.text)
		}
		return c.spend(ruleWork) && every(s.bounds, func(b bound) bool { return b.allows(n) })
	}
	return true
}

func (c *compiler) keepsPatterns(text string, s *schema) bool {
	if s.pattern != nil && !c.matches(c.automaton(s.pattern, surely), text) {
		if c.matches(c.automaton(s.pattern, possibly), text) {
			c.fail(`validators differ on whether the constant %q matches the "pattern" %q; remove one of them`, text, s.pattern.source)
		}
		return false
	}
	if s.format != nil && !c.matches(c.automaton(s.format, surely), text) {
		c.fail(`the constant %q is not surely of its "format"; remove one of them`, text)
	}
	return true
}
