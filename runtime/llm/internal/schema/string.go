package schema

import (
	"bytes"
	"encoding/json"
	"regexp/syntax"
	"strings"
	"unicode"
)

const (
	datePattern = `[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)` +
		`|(19|20)(0[48]|[2468][048]|[13579][26])-02-29`
	timePattern = `([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)`
	bytePattern = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
)

// formats holds the formats that are enforced. JSON Schema makes the others annotations.
var formats = map[string]string{
	"date":      datePattern,
	"time":      timePattern,
	"date-time": "(" + datePattern + ")T" + timePattern,
	"uuid":      `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	"email":     `\w{1,30}([.+-]\w{1,30})?@([a-z0-9]{1,30}[.-]){0,2}[a-z0-9]{1,30}\.[a-z]{2,10}`,
	"ipv4":      bytePattern + `(\.` + bytePattern + `){3}`,
}

func (c *compiler) string(s *value) *rule {
	least, most := c.count(s, "minLength", 0), c.count(s, "maxLength", unbounded)
	anyLength := least == 0 && most == unbounded
	contents := repeat(c.character, least, most)
	switch pattern, format := s.get("pattern"), s.get("format"); {
	case pattern != nil && !anyLength:
		return c.fail("pattern cannot be enforced together with minLength or maxLength; put the length in the pattern")
	case pattern != nil:
		contents = c.pattern(pattern.text)
	case format != nil && formats[format.text] != "" && anyLength:
		contents = c.pattern(formats[format.text])
	}
	return sequence(literal(`"`), contents, literal(`"`))
}

// anyCharacter matches one character of a JSON string. Escaped surrogates are left out, since the
// model can write those characters as they are.
func anyCharacter() *rule {
	hex := choice(byteRange('0', '9'), byteRange('a', 'f'), byteRange('A', 'F'))
	notSurrogate := choice(
		sequence(choice(byteRange('0', '9'), oneOf("abcefABCEF")), hex),
		sequence(oneOf("dD"), byteRange('0', '7')))
	return choice(
		unescaped(0, unicode.MaxRune),
		sequence(literal(`\`), choice(oneOf(`"\/bfnrt`), sequence(literal("u"), notSurrogate, hex, hex))))
}

// unescaped matches the characters from low to high that a JSON string may hold as they are.
func unescaped(low, high rune) *rule {
	return choice(
		runeRange(max(low, ' '), min(high, '"'-1)),
		runeRange(max(low, '"'+1), min(high, '\\'-1)),
		runeRange(max(low, '\\'+1), high))
}

// characters matches the JSON spelling of a character from low to high.
func characters(low, high rune) *rule {
	r := choice(unescaped(low, high))
	for c := low; c <= min(high, '\\'); c++ {
		if c < ' ' || c == '"' || c == '\\' {
			r.parts = append(r.parts, literal(escape(string(c))))
		}
	}
	return r
}

func escape(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String()[1:], "\"\n")
}

func quoted(text string) *rule { return literal(`"` + escape(text) + `"`) }

// pattern matches the strings that a regular expression matches whole.
func (c *compiler) pattern(source string) *rule {
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return c.fail("pattern %q cannot be enforced: %w", source, err)
	}
	return c.regexp(parsed)
}

func (c *compiler) regexp(re *syntax.Regexp) *rule {
	var parts []*rule
	for _, sub := range re.Sub {
		parts = append(parts, c.regexp(sub))
	}
	switch re.Op {
	case syntax.OpLiteral:
		return literal(escape(string(re.Rune)))
	case syntax.OpCharClass:
		return c.class(re.Rune...)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return c.class(' ', 0x2027, 0x202A, unicode.MaxRune) // ECMAScript's dot skips the line separators
	case syntax.OpConcat, syntax.OpCapture, syntax.OpEmptyMatch,
		syntax.OpBeginText, syntax.OpEndText, syntax.OpBeginLine, syntax.OpEndLine:
		return sequence(parts...)
	case syntax.OpAlternate, syntax.OpNoMatch:
		return choice(parts...)
	case syntax.OpStar:
		return repeat(parts[0], 0, unbounded)
	case syntax.OpPlus:
		return repeat(parts[0], 1, unbounded)
	case syntax.OpQuest:
		return optional(parts[0])
	case syntax.OpRepeat:
		return repeat(parts[0], re.Min, re.Max)
	default:
		return c.fail("%s in a pattern cannot be enforced; remove it", re)
	}
}

// class matches a character in any of the ranges, given as pairs.
func (c *compiler) class(ranges ...rune) *rule {
	const maxRanges = 20_000 // one Unicode class has hundreds
	if c.ranges += len(ranges) / 2; c.ranges > maxRanges {
		return c.fail("its patterns are over the limit of %d character ranges", maxRanges)
	}
	r := choice()
	for i := 0; i < len(ranges); i += 2 {
		r.parts = append(r.parts, characters(ranges[i], ranges[i+1]))
	}
	return r
}
