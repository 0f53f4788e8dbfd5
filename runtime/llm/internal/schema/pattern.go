package schema

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// A reading is one way to take a pattern. Validators use ECMAScript's dialect, Python's or RE2's,
// which differ in a few characters, such as what \s and \w match beyond ASCII.
type reading int

const (
	surely   reading = iota // the strings in which every dialect finds a match
	possibly                // at least those in which any dialect does
	whole                   // as surely, but a pattern without anchors must match the whole string
)

type pattern struct {
	source   string
	tree     *syntax.Regexp
	disputed charset // characters that its negated classes take in only some dialects
	loose    bool    // it has a class or a flag whose reach beyond ASCII depends on the dialect
	automata [3]automaton
}

var (
	escapes       = regexp.MustCompile(`\\(u[0-9a-fA-F]{4}|.)`)
	ambiguous     = regexp.MustCompile(`\[:\^?[a-z]+:\]|\{,\d*\}|\[\^?\]|\\Q`)
	ignoresCase   = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideCharacter = regexp.MustCompile(`[^\x00-\x7f]|\\[xu]`)
	namedClasses  = regexp.MustCompile(`\\[dDsSwW]`)

	beyondASCII = charset{0x80, unicode.MaxRune}
	lineBreaks  = charset{'\n', '\n', '\r', '\r', 0x2028, 0x2029}
	oddSpaces   = charset{'\v', '\v', 0x1C, 0x1F, 0x85, 0x85, 0xA0, 0xA0, 0x1680, 0x1680, 0x180E, 0x180E, 0x2000, 0x200A,
		0x2028, 0x2029, 0x202F, 0x202F, 0x205F, 0x205F, 0x3000, 0x3000, 0xFEFF, 0xFEFF}
	// oddDigits has the blocks past the first plane whole, since new scripts bring digits there.
	oddDigits = func() (set charset) {
		for _, r := range unicode.Nd.R16[1:] {
			set = append(set, rune(r.Lo), rune(r.Hi))
		}
		return append(set, 0x10000, 0x1EFFF, 0x1FBF0, 0x1FBF9)
	}()

	negations = []struct {
		use      *regexp.Regexp
		disputed charset
	}{{negated('s'), oddSpaces}, {negated('d'), oddDigits}, {negated('w'), beyondASCII}}
)

// negated finds a class such as \d in its negated forms, \D and [^\d].
func negated(class rune) *regexp.Regexp {
	return regexp.MustCompile(`\\` + string(unicode.ToUpper(class)) + `|\[\^(\\.|[^\]])*\\` + string(class))
}

func (c *compiler) readFormat(name string) *pattern {
	source, defined := formats[name]
	if !defined {
		return nil
	}
	if source == "" {
		c.fail(`the "format" %q cannot be enforced while generating; remove it`, name)
	}
	return c.readPattern("^(" + source + ")$")
}

func (c *compiler) readPattern(source string) *pattern {
	if p := c.patterns[source]; p != nil {
		return p
	}
	p := &pattern{source: source, loose: namedClasses.MatchString(source) || ignoresCase.MatchString(source)}
	if c.patterns[source] = p; !c.spend(parsingWork(source)) {
		return p
	}
	if odd := ambiguous.FindString(escapes.ReplaceAllStringFunc(source, keepQuoting)); odd != "" {
		c.fail(`validators differ on what %s means in the "pattern" %q; write it another way`, odd, source)
	}
	var err error
	if p.tree, err = syntax.Parse(escapes.ReplaceAllStringFunc(source, spellCodePoint), syntax.Perl); err != nil {
		c.fail(`the "pattern" %q cannot be enforced: %w`, source, err)
	}
	for _, n := range negations {
		if n.use.MatchString(source) {
			p.disputed = p.disputed.or(n.disputed)
		}
	}
	return p
}

// parsingWork is high for Unicode classes, and for wide ranges whose case is folded one by one.
func parsingWork(source string) int {
	work := ruleWork*len(source) + 2000*(strings.Count(source, `\p`)+strings.Count(source, `\P`))
	if ignoresCase.MatchString(source) && wideCharacter.MatchString(source) {
		work += 100_000 * strings.Count(source, "-")
	}
	return work
}

// keepQuoting blanks every escape but \Q, so that an escaped bracket is not taken for syntax.
func keepQuoting(escape string) string {
	if escape == `\Q` {
		return escape
	}
	return "_"
}

// spellCodePoint writes ECMAScript's \u00e9 as RE2 does.
func spellCodePoint(escape string) string {
	if len(escape) == len(`\u0000`) {
		return `\x{` + escape[2:] + `}`
	}
	return escape
}

func anchored(re *syntax.Regexp) bool {
	return slices.Contains([]syntax.Op{syntax.OpBeginText, syntax.OpEndText, syntax.OpBeginLine, syntax.OpEndLine}, re.Op) ||
		slices.ContainsFunc(re.Sub, anchored)
}

// automaton returns the strings of a pattern, as read one way.
func (c *compiler) automaton(p *pattern, as reading) automaton {
	if c.err != nil {
		return automaton{{}}
	}
	if p.automata[as] == nil {
		b := &builder{compiler: c, pattern: p, wide: as == possibly, links: [][]link{nil}}
		if as == whole && !anchored(p.tree) {
			b.end = b.follow(0, p.tree)
		} else {
			b.end = b.anything(b.follow(b.anything(0), p.tree))
		}
		p.automata[as] = b.finish()
	}
	return p.automata[as]
}
