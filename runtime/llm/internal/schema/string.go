package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
)

var (
	character = shared(anyCharacter())
	quote     = singleBytes['"']
	anyString = shared(sequence(quote, repeat(character, 0, unbounded), quote))
)

// contents is what the strings of a shape may hold.
type contents struct {
	length    span
	automaton automaton        // nil where only the length matters
	rules     map[string]*rule // by notation, once they are needed
}

func (c *compiler) contents(s shape) *contents {
	length, key := anyCount, []byte{}
	var patterns []*pattern
	for _, part := range s.parts {
		length = length.within(part.length)
		for _, p := range []*pattern{part.pattern, part.format} {
			if p != nil {
				patterns, key = append(patterns, p), fmt.Appendf(key, "%p", p)
			}
		}
	}
	key = fmt.Append(key, length)
	if c.strings[string(key)] == nil {
		c.strings[string(key)] = &contents{rules: map[string]*rule{}, length: length, automaton: c.matchingAll(patterns, length)}
	}
	return c.strings[string(key)]
}

// matchingAll takes a pattern without anchors to describe the whole string, as its author nearly
// always means. Only if nothing is left then may such a pattern match a part.
func (c *compiler) matchingAll(patterns []*pattern, length span) (all automaton) {
	for _, as := range []reading{whole, surely} {
		all = nil
		for _, p := range patterns {
			all = c.intersect(all, c.automaton(p, as))
		}
		if all != nil && length.least > 0 {
			all = c.intersect(all, c.atLeast(length.least))
		}
		if all == nil || c.reaches(all, length.most) {
			break
		}
	}
	return all
}

func (c *compiler) string(s *contents) *rule {
	if s.rules[c.notation.name] == nil {
		s.rules[c.notation.name] = c.spellString(s)
	}
	return s.rules[c.notation.name]
}

func (c *compiler) spellString(s *contents) *rule {
	least, most := s.length.after(0)
	n := c.notation
	switch raw := n.stringEnd != ""; {
	case raw && s.automaton == nil && s.length == anyCount:
		c.spend(16 * ruleWork * len(n.stringEnd))
		return sequence(literal(n.stringStart), until(n.stringEnd, nothing, false))
	case raw && s.automaton == nil:
		return n.string(repeat(c.class(allCharacters), least, most))
	case s.automaton == nil:
		return n.string(repeat(character, least, most))
	case !c.reaches(s.automaton, s.length.most) || !c.spend(2*ruleWork*len(s.automaton)):
		return choice()
	}
	states := make([]*rule, len(s.automaton))
	for i, distance := range s.automaton.distances() {
		states[i] = &rule{kind: kindState, max: most, state: &moves{distance: distance}, possible: distance != never}
	}
	for i, from := range s.automaton {
		for _, a := range from.arcs {
			if to := states[a.to]; to.possible && c.spend(len(a.on)) {
				states[i].parts, states[i].state.to = append(states[i].parts, c.class(a.on)), append(states[i].state.to, to)
			}
		}
	}
	return n.string(states[0])
}

// class matches a character of the set. Where nothing is escaped, it leaves out the one that begins
// a marker if there are others, so that the string's end cannot be taken for more of it.
func (c *compiler) class(set charset) *rule {
	kind, spell := "c", characters
	if c.notation.stringEnd != "" {
		kind, spell = "r", runeRange
		if others := set.and(charset{'<', '<'}.not()); len(others) > 0 {
			set = others
		}
	}
	r := c.cached(kind+string(set), func() (ranges []*rule) {
		for i := 0; i < len(set); i += 2 {
			ranges = append(ranges, spell(set[i], set[i+1]))
			c.spend(ruleWork * ranges[i/2].size() / 4) // many of a range's rules are shared bytes
		}
		return ranges
	})
	return shared(r)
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
