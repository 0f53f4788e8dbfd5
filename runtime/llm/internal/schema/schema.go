// Package schema holds generated text to a JSON schema.
//
// A schema compiles to a grammar over bytes, and a Matcher says which tokens may come next. Every
// text that the grammar accepts is valid under the schema, if the branches of each oneOf exclude
// each other. The reverse does not hold: properties come in their declared order, undeclared ones
// are left out, and white space is limited.
package schema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

const (
	maxSchemaBytes = 256 << 10
	maxDepth       = 128
	maxSubschemas  = 20_000
)

// unsupported lists the keywords that constrain a value and that the grammar cannot express.
// Keywords in neither this list nor the compiler are annotations.
var unsupported = []string{
	"not", "if", "multipleOf", "contains", "patternProperties", "propertyNames", "minProperties",
	"maxProperties", "dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef",
	"unevaluatedItems", "additionalItems",
}

var allTypes = []string{"object", "array", "string", "number", "boolean", "null"}

// A Grammar is a compiled schema. It is safe for concurrent use.
type Grammar struct{ root *rule }

// Compile compiles a JSON schema. An error names the keyword that cannot be enforced.
func Compile(source []byte) (*Grammar, error) {
	root, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("JSON schema: %w", err)
	}
	return &Grammar{root}, nil
}

func compile(source []byte) (*rule, error) {
	if len(source) > maxSchemaBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(source), maxSchemaBytes)
	}
	document, err := parse(source)
	if err != nil {
		return nil, err
	}
	c := &compiler{rules: map[*value]*rule{}, anything: &value{typ: "object"}, character: anyCharacter()}
	// SentencePiece models begin an answer with a space.
	root := sequence(optional(literal(" ")), c.schema(document))
	if c.err != nil {
		return nil, c.err
	}
	if markPossible(root); !root.possible {
		return nil, errors.New("no value satisfies it")
	}
	return root, nil
}

// A compiler keeps its first error, after which its rules match nothing.
type compiler struct {
	rules     map[*value]*rule
	anything  *value
	character *rule
	depth     int
	ranges    int
	err       error
}

func (c *compiler) fail(format string, args ...any) *rule {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return choice()
}

// schema returns the rule of a schema; an absent one allows anything.
func (c *compiler) schema(s *value) *rule {
	switch {
	case c.err != nil || (s != nil && s.typ == "boolean" && s.text == "false"):
		return choice()
	case s == nil || s.typ == "boolean":
		s = c.anything
	case s.typ != "object":
		return c.fail("found a JSON %s where a schema (an object) belongs", s.typ)
	}
	if r := c.rules[s]; r != nil {
		return r
	}
	if c.depth > maxDepth || len(c.rules) > maxSubschemas {
		return c.fail("it is over the limit of %d levels or %d subschemas", maxDepth, maxSubschemas)
	}
	r := choice() // registered before it is filled, so that a schema can refer to itself
	c.rules[s] = r
	c.depth++
	r.parts = c.alternatives(s)
	c.depth--
	return r
}

func (c *compiler) alternatives(s *value) []*rule {
	for _, keyword := range s.keys {
		if slices.Contains(unsupported, keyword) || (keyword == "uniqueItems" && s.get(keyword).text == "true") {
			return []*rule{c.fail("the keyword %q cannot be enforced while generating; remove it", keyword)}
		}
	}
	switch {
	case s.get("$ref") != nil:
		return []*rule{c.schema(c.both(s.without("$ref"), c.resolve(s.get("$ref"))))}
	case s.get("allOf") != nil:
		all := s.without("allOf")
		for _, part := range s.get("allOf").list() {
			all = c.both(all, part)
		}
		return []*rule{c.schema(all)}
	case s.get("anyOf") != nil:
		return c.branches(s, "anyOf")
	case s.get("oneOf") != nil:
		return c.branches(s, "oneOf")
	case s.get("const") != nil || s.get("enum") != nil:
		return c.constants(s)
	}
	var rules []*rule
	for _, typ := range typesOf(s) {
		rules = append(rules, c.typed(s, typ))
	}
	return rules
}

func (c *compiler) resolve(ref *value) *value {
	target, err := ref.target()
	if err != nil {
		c.fail("%w", err)
		return c.anything
	}
	return target
}

func (c *compiler) branches(s *value, keyword string) []*rule {
	var rules []*rule
	for _, branch := range s.get(keyword).list() {
		rules = append(rules, c.schema(c.both(s.without(keyword), branch)))
	}
	return rules
}

func typesOf(s *value) []string {
	switch {
	case s.get("type") != nil:
		var types []string
		for _, typ := range s.get("type").list() {
			types = append(types, typ.text)
		}
		return types
	case s.get("properties") != nil:
		return []string{"object"}
	case s.get("items") != nil || s.get("prefixItems") != nil:
		return []string{"array"}
	default:
		return allTypes
	}
}

func (c *compiler) typed(s *value, typ string) *rule {
	switch typ {
	case "object":
		return c.object(s)
	case "array":
		return c.array(s)
	case "string":
		return c.string(s)
	case "number":
		return c.number(s, maxDecimals)
	case "integer":
		return c.number(s, 0)
	case "boolean":
		return choice(literal("true"), literal("false"))
	case "null":
		return literal("null")
	}
	return c.fail("the type %q is none of integer, %s", typ, strings.Join(allTypes, ", "))
}

// count reads a keyword such as maxItems.
func (c *compiler) count(s *value, keyword string, absent int) int {
	if s.get(keyword) == nil {
		return absent
	}
	n, err := strconv.Atoi(s.get(keyword).text)
	if err != nil || n < 0 {
		c.fail("%s must be a whole number, 0 or more", keyword)
	}
	return n
}

// number reads a number whose exponent is small enough to work with exactly.
func (v *value) number() (*big.Rat, bool) {
	if v.typ != "number" {
		return nil, false
	}
	f, err := strconv.ParseFloat(v.text, 64)
	if err != nil {
		return nil, false
	}
	return new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
}
