package schema

import (
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"
)

// structural lists the keywords that look inside a value of each type.
var structural = map[string][]string{
	"object": {"properties", "required", "additionalProperties"},
	"array":  {"items", "prefixItems", "minItems", "maxItems"},
}

// constants matches those values of an enum or a const that the schema's other keywords allow.
func (c *compiler) constants(s *value) []*rule {
	values := s.get("enum").list()
	if only := s.get("const"); only != nil {
		if s.get("enum") != nil && !slices.ContainsFunc(values, only.equals) {
			return nil
		}
		values = []*value{only}
	}
	allowsString := c.stringTest(s)
	var rules []*rule
	for _, v := range values {
		if s.get("type") != nil && !v.hasType(typesOf(s)) {
			continue
		}
		for _, keyword := range structural[v.typ] {
			if s.get(keyword) != nil {
				c.fail("%q cannot be enforced together with enum or const; remove it", keyword)
			}
		}
		if (v.typ != "string" || allowsString(v.text)) && c.withinBounds(s, v) {
			rules = append(rules, v.spelling())
		}
	}
	return rules
}

func (v *value) hasType(types []string) bool {
	n, ok := v.number()
	return slices.Contains(types, v.typ) || (ok && n.IsInt() && slices.Contains(types, "integer"))
}

func (v *value) equals(other *value) bool {
	a, isNumber := v.number()
	if b, ok := other.number(); ok && isNumber {
		return a.Cmp(b) == 0
	}
	return v.typ == other.typ && v.text == other.text &&
		slices.EqualFunc(v.items, other.items, (*value).equals) && maps.EqualFunc(v.members, other.members, (*value).equals)
}

// stringTest returns a test of a schema's lengths and pattern.
func (c *compiler) stringTest(s *value) func(string) bool {
	least, most := c.count(s, "minLength", 0), c.count(s, "maxLength", unbounded)
	var pattern *regexp.Regexp
	if source := s.get("pattern"); source != nil {
		var err error
		if pattern, err = regexp.Compile(source.text); err != nil {
			c.fail("the pattern %q cannot be enforced: %w", source.text, err)
		}
	}
	return func(text string) bool {
		length := utf8.RuneCountInString(text)
		return length >= least && (most == unbounded || length <= most) && (pattern == nil || pattern.MatchString(text))
	}
}

// withinBounds reports whether v, if it is a number, keeps a schema's minimum and maximum.
func (c *compiler) withinBounds(s, v *value) bool {
	n, isNumber := v.number()
	for _, bound := range []struct {
		keyword string
		allowed []int // results of comparing n with it
	}{{"minimum", []int{0, 1}}, {"exclusiveMinimum", []int{1}}, {"maximum", []int{-1, 0}}, {"exclusiveMaximum", []int{-1}}} {
		if !isNumber || s.get(bound.keyword) == nil {
			continue
		}
		if limit, ok := s.get(bound.keyword).number(); !ok {
			c.fail("%s must be a number", bound.keyword)
		} else if !slices.Contains(bound.allowed, n.Cmp(limit)) {
			return false
		}
	}
	return true
}
