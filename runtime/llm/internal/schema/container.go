package schema

// space is the white space allowed between tokens. It is bounded, since a model that is kept from
// what it wanted to write tends to pad without end.
func space() *rule {
	const maxIndent = 20
	return optional(choice(literal(" "), sequence(literal("\n"), repeat(oneOf(" \t"), 0, maxIndent))))
}

func comma() *rule { return sequence(literal(","), space()) }

func enclose(opening string, contents *rule, closing string) *rule {
	return sequence(literal(opening), space(), contents, space(), literal(closing))
}

func member(key, content *rule) *rule {
	return sequence(key, literal(":"), optional(literal(" ")), content)
}

func commaSeparated(parts []*rule) *rule {
	r := sequence()
	for i, part := range parts {
		if i > 0 {
			r.parts = append(r.parts, comma())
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
	some := sequence(item, repeat(sequence(comma(), item), max(least-1, 0), most))
	if least == 0 {
		return optional(some)
	}
	return some
}

func (c *compiler) object(s *value) *rule {
	declared := &value{typ: "object"}
	if properties := s.get("properties"); properties != nil {
		for _, name := range properties.keys {
			declared.set(name, properties.get(name))
		}
	}
	additional := s.get("additionalProperties")
	if additional == nil {
		additional = c.anything
	}
	required := map[string]bool{}
	for _, name := range s.get("required").list() {
		if required[name.text] = true; declared.get(name.text) == nil {
			declared.set(name.text, additional)
		}
	}
	if s.get("properties") == nil && len(required) == 0 {
		return enclose("{", several(member(c.string(c.anything), c.schema(additional)), 0, unbounded), "}")
	}
	return enclose("{", c.properties(declared, required), "}")
}

// properties matches the required members and any of the others, in order. It is built from the
// last member back, in two forms: when no member has been written yet, and after one.
func (c *compiler) properties(declared *value, required map[string]bool) *rule {
	first, later := sequence(), sequence()
	for i := len(declared.keys) - 1; i >= 0; i-- {
		name := declared.keys[i]
		written := sequence(member(quoted(name), c.schema(declared.get(name))), later)
		if required[name] {
			first, later = written, sequence(comma(), written)
		} else {
			first, later = choice(written, first), choice(sequence(comma(), written), later)
		}
	}
	return first
}

func (c *compiler) array(s *value) *rule {
	least, most := c.count(s, "minItems", 0), c.count(s, "maxItems", unbounded)
	leading, others := s.get("prefixItems").list(), s.get("items")
	if others != nil && others.typ == "array" { // the tuple form of drafts before 2020
		leading, others = others.items, nil
	}
	if len(leading) == 0 {
		return enclose("[", several(c.schema(others), least, most), "]")
	}
	if most != unbounded {
		leading = leading[:min(most, len(leading))]
		most -= len(leading)
	}
	var items []*rule
	for _, item := range leading {
		items = append(items, c.schema(item))
	}
	rest := repeat(sequence(comma(), c.schema(others)), max(least-len(leading), 0), most)
	return enclose("[", sequence(commaSeparated(items), rest), "]")
}
