package schema

import (
	"slices"
	"strings"

	"github.com/seam/seam/internal/order"
	"github.com/seam/seam/runtime/llm/internal/reply"
)

// A notation is a way to write values: JSON, or one in which a model writes a call's arguments.
type notation struct {
	name string
	// inner is the notation of members and items, if it is another.
	inner *notation

	// An object is its members between opening and closing, with separator between two of them.
	opening, separator, closing *rule
	// A member is its key between beforeKey and afterKey, and its value.
	beforeKey, afterKey *rule
	bareKeys            bool
	sortedKeys          bool

	// If stringEnd is set, a string stands between these markers, and nothing in it is escaped.
	stringStart, stringEnd string
	// end follows every value. It includes stringEnd.
	end string
	// python allows True, False and None as well.
	python bool
}

var (
	nothing = shared(sequence())
	bareKey = shared(repeat(choice(byteRange('0', '9'), byteRange('a', 'z'), byteRange('A', 'Z'), oneOf("_-.$")), 1, 128))

	inJSON = &notation{
		name: "json", opening: shared(sequence(literal("{"), space)), separator: comma, closing: shared(sequence(space, literal("}"))),
		beforeKey: nothing, afterKey: colon,
	}
	inPython = &notation{
		name: "python", opening: singleBytes['('], separator: comma, closing: singleBytes[')'],
		beforeKey: nothing, afterKey: singleBytes['='], bareKeys: true,
		inner: inJSON.variant("python value", func(n *notation) { n.python = true }),
	}
	inXML = &notation{
		name: "xml", opening: nothing, separator: nothing, closing: shared(sequence(gap, literal(reply.FunctionEndTag))),
		beforeKey: shared(sequence(gap, literal(reply.ParameterTag))), afterKey: shared(literal(">\n")), bareKeys: true,
		inner: inJSON.variant("xml value", func(n *notation) {
			n.inner, n.python, n.stringEnd, n.end = inJSON, true, reply.ParameterEndTag, "\n"+reply.ParameterEndTag
		}),
	}
)

// inGemma is the notation of Gemma's templates, which sort an object's keys.
func inGemma(quote string) *notation {
	return inJSON.variant("gemma "+quote, func(n *notation) {
		n.bareKeys, n.sortedKeys, n.stringStart, n.stringEnd = true, true, quote, quote
	})
}

func (n notation) variant(name string, change func(*notation)) *notation {
	n.name = name
	change(&n)
	return &n
}

func (n *notation) within() *notation {
	if n.inner != nil {
		return n.inner
	}
	return n
}

func (n *notation) object(members *rule) *rule { return sequence(n.opening, members, n.closing) }

func (n *notation) member(name string, value *rule) *rule {
	if !n.bareKeys {
		return sequence(n.beforeKey, quoted(name), n.afterKey, value)
	}
	if name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, "\n\"'<>=:,(){}") {
		return choice() // it could not be read back
	}
	return sequence(n.beforeKey, literal(name), n.afterKey, value)
}

func (n *notation) anyMember(value *rule) *rule {
	if n.bareKeys {
		return sequence(n.beforeKey, bareKey, n.afterKey, value)
	}
	return sequence(n.beforeKey, anyString, n.afterKey, value)
}

func (n *notation) ordered(names []string) []string {
	if !n.sortedKeys {
		return names
	}
	names = slices.Clone(names)
	order.Stable(names, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
	return names
}

// string matches the string whose characters are those of contents.
func (n *notation) string(contents *rule) *rule {
	switch {
	case n.stringEnd == "":
		return sequence(quote, contents, quote)
	case n.end != "":
		return sequence(contents, literal(n.end))
	}
	return sequence(literal(n.stringStart), contents, literal(n.stringEnd))
}

// ended matches a value other than a string, with what follows every value.
func (n *notation) ended(value *rule) *rule {
	if n.end == "" {
		return value
	}
	return sequence(value, literal(n.end))
}

var pythonKeywords = map[string]string{"true": "True", "false": "False", "null": "None"}

// constant matches v itself.
func (n *notation) constant(v *value) *rule {
	var parts []*rule
	switch {
	case v.typ == "string" && n.stringEnd == "":
		return quoted(v.text)
	case v.typ == "string" && strings.Contains(v.text, n.stringEnd):
		return choice()
	case v.typ == "string":
		return n.string(literal(v.text))
	case v.typ == "array":
		for _, item := range v.items {
			parts = append(parts, n.within().constant(item))
		}
		return n.ended(enclose("[", separated(parts, comma), "]"))
	case v.typ == "object":
		for _, key := range n.ordered(v.keys) {
			parts = append(parts, n.member(key, n.within().constant(v.members[key])))
		}
		return n.ended(n.object(separated(parts, n.separator)))
	case n.python && pythonKeywords[v.text] != "":
		return n.ended(choice(literal(v.text), literal(pythonKeywords[v.text])))
	}
	return n.ended(literal(v.text))
}

// in is rule, in another notation.
func (c *compiler) in(n *notation, schemas []*schema) *rule {
	defer func(outer *notation) { c.notation = outer }(c.notation)
	c.notation = n
	return c.rule(schemas)
}

// inner is rule for a member or an item.
func (c *compiler) inner(schemas []*schema) *rule { return c.in(c.notation.within(), schemas) }
