package schema

import "slices"

// annotations are the common keywords that say nothing about a value.
var annotations = []string{
	"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly",
	"discriminator", "definitions", "$defs", "$id", "$schema", "$comment",
}

// both returns a schema that demands what a and b demand.
func (c *compiler) both(a, b *value) *value {
	switch {
	case !a.constrains():
		return b
	case !b.constrains():
		return a
	case a.typ != "object":
		return a
	case b.typ != "object":
		return b
	}
	a, b = c.inline(a), c.inline(b)
	if a.closedTo(b) || b.closedTo(a) {
		c.fail("additionalProperties in one part of an allOf or anyOf limits another part's properties; merge the parts")
	}
	merged := a.without("")
	for _, keyword := range b.keys {
		merged.set(keyword, c.keyword(keyword, a.get(keyword), b.get(keyword)))
	}
	return merged
}

func (v *value) constrains() bool {
	if v.typ != "object" {
		return v.text != "true"
	}
	return slices.ContainsFunc(v.keys, func(key string) bool { return !slices.Contains(annotations, key) })
}

// closedTo reports whether v has a say over properties that only other declares.
func (v *value) closedTo(other *value) bool {
	additional, declared := v.get("additionalProperties"), other.get("properties")
	return additional != nil && additional.constrains() && declared != nil &&
		slices.ContainsFunc(declared.keys, func(key string) bool { return v.get("properties").get(key) == nil })
}

// inline replaces a schema that is only a reference by its target.
func (c *compiler) inline(s *value) *value {
	if s.get("$ref") == nil || s.without("$ref").constrains() {
		return s
	}
	if target := c.resolve(s.get("$ref")); target.typ == "object" {
		return target
	}
	return s
}

// keyword merges two values of one keyword, of which the first may be absent.
func (c *compiler) keyword(keyword string, a, b *value) *value {
	switch {
	case a == nil || slices.Contains(annotations, keyword):
	case a.text != "" && a.typ == b.typ && a.text == b.text:
	case keyword == "required" || keyword == "allOf":
		return &value{typ: "array", items: slices.Concat(a.list(), b.list())}
	case keyword == "properties":
		merged := a.without("")
		for _, name := range b.keys {
			property := b.get(name)
			if earlier := a.get(name); earlier != nil {
				property = &value{typ: "object"}
				property.set("allOf", &value{typ: "array", items: []*value{earlier, b.get(name)}})
			}
			merged.set(name, property)
		}
		return merged
	default:
		c.fail("two parts that apply to one value both set %q; merge them", keyword)
	}
	return b
}
