package reply

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// A scanner turns values in Python's or Gemma's notation into JSON. It keeps its first failure.
type scanner struct {
	rest  string
	quote string // Gemma's marker around a string, in which nothing is escaped
	depth int

	failed bool
	short  bool // it has looked past the end of the text, so that more text may change the result
}

func (s *scanner) skipSpace() { s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace) }

// sees reports whether word comes next, after any white space.
func (s *scanner) sees(word string) bool {
	if s.failed {
		return false
	}
	s.skipSpace()
	s.short = s.short || (len(s.rest) < len(word) && strings.HasPrefix(word, s.rest))
	return strings.HasPrefix(s.rest, word)
}

func (s *scanner) take(word string) bool {
	found := s.sees(word)
	if found {
		s.rest = s.rest[len(word):]
	}
	return found
}

func (s *scanner) expect(word string) { s.failed = !s.take(word) }

// cut returns the text before index at, and skips n bytes more. A negative index is past the end.
func (s *scanner) cut(at, n int) (text string) {
	if s.failed || at < 0 {
		s.short, s.failed = s.short || !s.failed, true
		return ""
	}
	text, s.rest = s.rest[:at], s.rest[at+n:]
	return text
}

// word reads up to one of the characters in ends. It cannot span lines.
func (s *scanner) word(ends string) string {
	s.skipSpace()
	word := strings.TrimSpace(s.cut(strings.IndexAny(s.rest, ends+"\n"), 0))
	s.failed = s.failed || word == ""
	return word
}

// list reads items with commas between them, and then closing.
func (s *scanner) list(closing string, item func() string) string {
	const maxDepth = 256
	s.depth++
	s.failed = s.failed || s.depth > maxDepth
	var items []string
	for !s.failed && !s.take(closing) {
		if items = append(items, item()); !s.take(",") {
			s.expect(closing)
			break
		}
	}
	s.depth--
	return strings.Join(items, ", ")
}

// object reads the members of an object, in which between follows each key.
func (s *scanner) object(between, closing string) string {
	return "{" + s.list(closing, func() string {
		key, quoted := s.text()
		if !quoted {
			key = s.word(between + ",(){}")
		}
		s.expect(between)
		return jsonString(key) + ": " + s.value()
	}) + "}"
}

var keywords = map[string]string{"True": "true", "False": "false", "None": "null"}

func (s *scanner) value() string {
	switch text, quoted := s.text(); {
	case quoted:
		return jsonString(text)
	case s.take("{"):
		return s.object(":", "}")
	case s.take("["):
		return "[" + s.list("]", s.value) + "]"
	case s.take("("):
		return "[" + s.list(")", s.value) + "]"
	}
	word := s.word(",)]}")
	if keyword, found := keywords[word]; found {
		return keyword
	}
	s.failed = s.failed || !json.Valid([]byte(word))
	return word
}

// text reads a string, if one comes next.
func (s *scanner) text() (text string, found bool) {
	if s.quote != "" && s.take(s.quote) {
		return s.cut(strings.Index(s.rest, s.quote), len(s.quote)), true
	}
	for _, quote := range []string{`"""`, "'''", `"`, "'"} {
		if s.take(quote) {
			return unescape(s.cut(closingQuote(s.rest, quote), len(quote))), true
		}
	}
	return "", false
}

// closingQuote finds the end of a Python string. Chat templates do not escape quotes, so only one
// that punctuation follows can be the end.
func closingQuote(text, quote string) int {
	for at := 0; at < len(text); at++ {
		if text[at] == '\\' {
			at++
		} else if after, found := strings.CutPrefix(text[at:], quote); found {
			if after = strings.TrimLeftFunc(after, unicode.IsSpace); after != "" && strings.Contains(",:=)]}", after[:1]) {
				return at
			}
		}
	}
	return -1
}

// unescape reads the escapes of Python and of JSON. Any other backslash stays, as in Python.
func unescape(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		if out.WriteString(before); !found {
			return out.String()
		}
		r, rest := escaped(after)
		if next, more := strings.CutPrefix(rest, `\`); more && utf16.IsSurrogate(r) {
			if low, tail := escaped(next); utf16.IsSurrogate(low) {
				r, rest = utf16.DecodeRune(r, low), tail
			}
		}
		out.WriteRune(r)
		text = rest
	}
}

// escaped reads the character that text spells after a backslash.
func escaped(text string) (r rune, rest string) {
	const longest = len("U0010FFFF")
	if text != "" && strings.Contains(`'"/`, text[:1]) {
		return rune(text[0]), text[1:]
	}
	if len(text) >= len("uFFFF") && text[0] == 'u' {
		if unit, err := strconv.ParseUint(text[1:5], 16, 16); err == nil {
			return rune(unit), text[5:]
		}
	}
	head := text[:min(len(text), longest)]
	r, _, tail, err := strconv.UnquoteChar(`\`+head, 0)
	if err != nil {
		return '\\', text
	}
	return r, text[len(head)-len(tail):]
}

func jsonString(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}
