package schema

import "slices"

const maxIndent = 20

var (
	// space is the white space allowed between tokens. It is bounded, since a model that is kept
	// from what it wanted to write tends to pad without end.
	space = shared(optional(choice(literal(" "), sequence(literal("\n"), repeat(oneOf(" \t"), 0, maxIndent)))))
	comma = shared(sequence(literal(","), space))
	colon = shared(sequence(literal(":"), optional(literal(" "))))
)

func enclose(opening string, contents *rule, closing string) *rule {
	return sequence(literal(opening), space, contents, space, literal(closing))
}

func member(key, content *rule) *rule {
	return sequence(key, colon, content)
}

func separated(parts []*rule, separator *rule) *rule {
	r := sequence()
	for i, part := range parts {
		if i > 0 {
			r.parts = append(r.parts, separator)
		}
		r.parts = append(r.parts, part)
	}
	return r
}

// several matches from least to most items, with commas between them.
func several(item *rule, least, most int) *rule {
	if most == 0 {
		return repeat(item, least, 0)
	}
	if most != unbounded {
		most--
	}
	some := sequence(item, repeat(sequence(comma, item), max(least-1, 0), most))
	if least == 0 {
		return optional(some)
	}
	return some
}

// members are the properties that the objects of a shape may have.
type members struct {
	names    []string
	required map[string]bool
	declared map[string]bool
	open     bool // none is declared, so any name may come
}

func (c *compiler) members(s shape) *members {
	m := &members{required: map[string]bool{}, declared: map[string]bool{}, open: true}
	declare := func(name string) {
		if c.spend(ruleWork) && !m.declared[name] {
			m.names, m.declared[name] = append(m.names, name), true
		}
	}
	for _, part := range s.parts {
		m.open = m.open && part.properties == nil && len(part.required) == 0
		for _, name := range part.names {
			declare(name)
		}
	}
	for _, part := range s.parts {
		for _, name := range part.required {
			declare(name)
			m.required[name] = true
		}
	}
	return m
}

// property returns the schemas that the parts have for the member of that name.
func (c *compiler) property(parts []*schema, name string) (schemas []*schema) {
	for _, part := range parts {
		c.spend(1)
		if declared := part.properties[name]; declared != nil {
			schemas = append(schemas, declared)
		} else if part.additional != nil {
			schemas = append(schemas, part.additional)
		} else if part.unevaluated != nil && c.spend(len(part.closure)) && !part.evaluates(name) {
			schemas = append(schemas, part.unevaluated)
		}
	}
	return schemas
}

func (s *schema) evaluates(name string) bool {
	return slices.ContainsFunc(s.closure, func(part *schema) bool {
		return part.properties[name] != nil || part.additional != nil || (part != s && part.unevaluated != nil)
	})
}

func (c *compiler) object(s shape, m *members) *rule {
	n := c.notation
	if m.open {
		one := n.anyMember(c.inner(c.property(s.parts, "")))
		return n.object(optional(sequence(one, repeat(sequence(n.separator, one), 0, unbounded))))
	}
	// The members are joined from the last one back, in two forms: when none has been written yet,
	// and after one.
	first, later := sequence(), sequence()
	for _, name := range slices.Backward(n.ordered(m.names)) {
		if !m.declared[name] || !c.spend(5*ruleWork+len(name)) {
			continue
		}
		written := sequence(n.member(name, c.inner(c.property(s.parts, name))), later)
		if m.required[name] {
			first, later = written, sequence(n.separator, written)
		} else {
			first, later = choice(written, first), choice(sequence(n.separator, written), later)
		}
	}
	return n.object(first)
}

// item returns the schemas that the parts have for an array's item at that index.
func (c *compiler) item(parts []*schema, index int) (schemas []*schema) {
	c.spend(len(parts))
	for _, part := range parts {
		if index < len(part.leading) {
			schemas = append(schemas, part.leading[index])
		} else if part.items != nil {
			schemas = append(schemas, part.items)
		}
	}
	return schemas
}

// tuple is the number of leading items that have schemas of their own.
func tuple(parts []*schema) (n int) {
	for _, part := range parts {
		n = max(n, len(part.leading))
	}
	return n
}

func (s shape) itemCount() span {
	count := anyCount
	for _, part := range s.parts {
		count = count.within(part.itemCount)
	}
	return count
}

func (c *compiler) array(s shape, count span) *rule {
	if count.empty() || !c.spend(4*ruleWork*tuple(s.parts)) {
		return choice()
	}
	leading, others := min(tuple(s.parts), count.most), c.inner(c.item(s.parts, tuple(s.parts)))
	least, most := count.after(leading)
	if leading == 0 {
		return enclose("[", several(others, least, most), "]")
	}
	rest := repeat(sequence(comma, others), least, most)
	for i := leading - 1; i >= 0; i-- {
		if rest = sequence(c.inner(c.item(s.parts, i)), rest); i > 0 {
			rest = sequence(comma, rest)
		}
		if i >= count.least {
			rest = optional(rest)
		}
	}
	return enclose("[", rest, "]")
}
