package schema

import (
	"math"
	"slices"
	"strings"
)

// unsupported lists the keywords that constrain a value and that the grammar cannot express.
// Keywords in neither this list nor the reader are annotations.
var unsupported = []string{
	"not", "if", "multipleOf", "contains", "patternProperties", "propertyNames", "minProperties",
	"maxProperties", "dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef",
	"$recursiveRef", "unevaluatedItems", "divisibleBy", "disallow", "extends",
}

// A typeSet holds JSON types. A number is an integer or a fraction.
type typeSet uint8

const (
	objectType typeSet = 1 << iota
	arrayType
	stringType
	integerType
	fractionType
	booleanType
	nullType

	numberType = integerType | fractionType
	anyType    = nullType<<1 - 1
)

var typeNames = map[string]typeSet{
	"object": objectType, "array": arrayType, "string": stringType, "integer": integerType,
	"number": numberType, "boolean": booleanType, "null": nullType,
}

// A span is the counts from least to most.
type span struct{ least, most int }

const never = math.MaxInt32

var anyCount = span{0, never}

func (s span) within(other span) span {
	return span{max(s.least, other.least), min(s.most, other.most)}
}
func (s span) empty() bool    { return s.least > s.most }
func (s span) has(n int) bool { return s.least <= n && n <= s.most }

// after returns the bounds of a repeat for what follows the first n.
func (s span) after(n int) (least, most int) {
	if s.most == never {
		return max(s.least-n, 0), unbounded
	}
	return max(s.least-n, 0), s.most - n
}

// A schema is one subschema's keywords. A nil schema, like an empty list of them, allows anything.
type schema struct {
	id         int
	constrains bool // by keywords of its own, and not only through all and unions

	all     []*schema // of $ref and allOf
	unions  []union
	closure []*schema // this schema, and all that it includes through all
	closing bool

	types, implied typeSet // implied is the type that its other keywords speak of
	constants      []*value
	allowed        map[string]bool // the identities of constants; nil without enum and const

	names                   []string // of properties, in order
	properties              map[string]*schema
	required                []string
	additional, unevaluated *schema

	leading   []*schema
	items     *schema
	itemCount span

	length          span
	pattern, format *pattern

	bounds []bound
}

// A union is an anyOf, or if it is exclusive a oneOf.
type union struct {
	branches  []*schema
	exclusive bool
}

var objectOnly = func() *schema {
	s := &schema{id: -1, constrains: true, types: objectType, itemCount: anyCount, length: anyCount}
	s.closure = []*schema{s}
	return s
}()

// read returns the schema that v spells, or nil if v is absent.
func (c *compiler) read(v *value) *schema {
	if s, known := c.schemas[v]; known || v == nil {
		return s
	}
	s := &schema{id: len(c.schemas), types: anyType, itemCount: anyCount, length: anyCount}
	c.schemas[v], c.unclosed = s, append(c.unclosed, s)
	defer c.ascend()
	switch {
	case !c.descend() || !c.spend(2*ruleWork):
	case len(c.schemas) > maxSubschemas:
		c.fail("it is over the limit of %d subschemas", maxSubschemas)
	case v.typ == "boolean":
		if v.text == "false" {
			s.types, s.constrains = 0, true
		}
	case v.typ != "object":
		c.fail("found a JSON %s where a schema (an object) belongs", v.typ)
	default:
		for _, keyword := range v.keys {
			if !c.readApplicator(s, keyword, v.get(keyword)) {
				if !c.readAssertion(s, keyword, v) {
					continue
				}
				s.constrains = true
			}
			if !slices.Contains(c.keywords, keyword) {
				c.keywords = append(c.keywords, keyword)
			}
		}
	}
	return s
}

// readApplicator reads a keyword that applies other schemas to the same value, if it is one.
func (c *compiler) readApplicator(s *schema, keyword string, v *value) bool {
	switch keyword {
	case "$ref":
		if target, err := v.target(); err != nil {
			c.fail("%w", err)
		} else {
			s.all = append(s.all, c.read(target))
		}
	case "allOf":
		s.all = append(s.all, c.readList(keyword, v)...)
	case "anyOf", "oneOf":
		s.unions = append(s.unions, union{c.readList(keyword, v), keyword == "oneOf"})
	default:
		return false
	}
	return true
}

func (c *compiler) readList(keyword string, v *value) (schemas []*schema) {
	c.expect(keyword, v, "array")
	for _, item := range v.items {
		schemas = append(schemas, c.read(item))
	}
	return schemas
}

func (c *compiler) expect(keyword string, v *value, typ string) {
	if v.typ != typ {
		c.fail("%q must be a JSON %s, not a JSON %s", keyword, typ, v.typ)
	}
}

// readAssertion reads one keyword of the schema in, and reports whether it constrains a value.
func (c *compiler) readAssertion(s *schema, keyword string, in *value) bool {
	v := in.get(keyword)
	switch keyword {
	case "type":
		s.types = c.readTypes(v)
	case "enum":
		c.expect(keyword, v, "array")
		s.restrict(v.items)
	case "const":
		s.restrict([]*value{v})
	case "properties", "required", "additionalProperties", "unevaluatedProperties":
		c.readObject(s, keyword, v)
	case "prefixItems", "items", "additionalItems":
		c.readArray(s, keyword, in)
	case "minItems":
		s.itemCount.least = c.readCount(keyword, v)
	case "maxItems":
		s.itemCount.most = c.readCount(keyword, v)
	case "minLength":
		s.length.least = c.readCount(keyword, v)
	case "maxLength":
		s.length.most = c.readCount(keyword, v)
	case "pattern":
		c.expect(keyword, v, "string")
		s.pattern = c.readPattern(v.text)
	case "format":
		s.format = c.readFormat(v.text)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		limit, ok := v.number()
		if !ok {
			c.fail("%q must be a number", keyword)
		}
		s.bounds = append(s.bounds, bound{limit, strings.HasSuffix(keyword, "inimum"), keyword[0] == 'e'})
	default:
		if slices.Contains(unsupported, keyword) || (keyword == "uniqueItems" && v.text != "false") {
			c.fail("the keyword %q cannot be enforced while generating; remove it", keyword)
		}
		return false
	}
	return true
}

func (c *compiler) readTypes(v *value) (types typeSet) {
	for _, name := range v.list() {
		if types |= typeNames[name.text]; typeNames[name.text] == 0 {
			c.fail(`the "type" %q is none of object, array, string, integer, number, boolean and null`, name.text)
		}
	}
	return types
}

// restrict leaves the schema only those of values that it allowed before.
func (s *schema) restrict(values []*value) {
	before := s.allowed
	s.constants, s.allowed = nil, map[string]bool{}
	for _, v := range values {
		if before == nil || before[v.identity()] {
			s.constants, s.allowed[v.identity()] = append(s.constants, v), true
		}
	}
}

func (c *compiler) readObject(s *schema, keyword string, v *value) {
	switch keyword {
	case "properties":
		c.expect(keyword, v, "object")
		s.names, s.properties, s.implied = v.keys, map[string]*schema{}, s.implied|objectType
		for _, name := range v.keys {
			s.properties[name] = c.read(v.get(name))
		}
	case "required":
		if v.typ == "boolean" {
			c.fail(`"required" must list names, in the schema of the object that has them`)
		}
		for _, name := range v.list() {
			c.expect(keyword, name, "string")
			s.required, s.implied = append(s.required, name.text), s.implied|objectType
		}
	case "additionalProperties":
		s.additional = c.read(v)
	default:
		s.unevaluated = c.read(v)
	}
}

func (c *compiler) readArray(s *schema, keyword string, in *value) {
	v, items := in.get(keyword), in.get("items")
	oldTuple := items != nil && items.typ == "array" // the form of the drafts before 2020
	s.implied |= arrayType
	switch {
	case keyword == "prefixItems" && items != nil && (oldTuple || predatesPrefixItems(in)):
		c.fail(`"prefixItems" and this form of "items" belong to different drafts; use those of 2020-12`)
	case keyword == "prefixItems" || (keyword == "items" && oldTuple):
		s.leading = c.readList(keyword, v)
	case keyword == "items" || oldTuple:
		s.items = c.read(v)
	}
}

func predatesPrefixItems(v *value) bool {
	for v.parent != nil && v.get("$schema") == nil {
		v = v.parent
	}
	draft := v.get("$schema")
	return draft != nil && (strings.Contains(draft.text, "draft-0") || strings.Contains(draft.text, "2019"))
}

func (c *compiler) readCount(keyword string, v *value) int {
	n, ok := v.number()
	if !ok || !n.IsInt() || n.Sign() < 0 {
		c.fail("%q must be a whole number, 0 or more", keyword)
		return 0
	}
	if !n.Num().IsInt64() {
		return never
	}
	return int(min(n.Num().Int64(), never))
}

// close fills a schema's closure. One that applies to a value through itself has no meaning.
func (c *compiler) close(s *schema) {
	if s.closure != nil {
		return
	}
	defer c.ascend()
	if s.closing {
		c.fail(`a "$ref" leads back to its own schema without entering an object or an array`)
	}
	if s.closing = true; !c.descend() {
		return
	}
	for _, u := range s.unions {
		for _, branch := range u.branches {
			c.close(branch)
		}
	}
	for _, part := range s.all {
		c.close(part)
	}
	s.closure = c.include([]*schema{s}, s.all...)
	if s.unevaluated != nil && slices.ContainsFunc(s.closure, func(part *schema) bool { return len(part.unions) > 0 }) {
		c.fail(`"unevaluatedProperties" cannot be enforced together with anyOf or oneOf; remove it`)
	}
}

// include returns parts, followed by what else is in the closures of more.
func (c *compiler) include(parts []*schema, more ...*schema) []*schema {
	seen := make(map[*schema]bool, len(parts))
	for _, part := range parts {
		seen[part] = true
	}
	parts = slices.Clip(parts)
	c.spend(len(parts))
	for _, s := range more {
		if !c.spend(len(s.closure)) {
			break
		}
		for _, part := range s.closure {
			if !seen[part] {
				parts, seen[part] = append(parts, part), true
			}
		}
	}
	return parts
}
