package jinja

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind int

const (
	endToken    tokenKind = iota
	textToken             // between tags
	wordToken             // a name or a keyword
	numberToken           // an integer or a float
	stringToken           // with its escapes resolved
	symbolToken           // an operator, or the start or end of a tag
)

type token struct {
	kind tokenKind
	text string
	line int
}

type lexer struct {
	rest        string
	line        int
	atLineStart bool
	tokens      []token
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(-%\}\s*|%\})`)
	rawEnd   = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)
	tagEnds  = map[byte]*regexp.Regexp{'{': regexp.MustCompile(`^-?\}\}`), '%': regexp.MustCompile(`^[-+]?%\}`)}
	atoms    = []struct {
		kind    tokenKind
		pattern *regexp.Regexp
	}{
		{wordToken, regexp.MustCompile(`^[\pL_][\pL\pN_]*`)},
		{numberToken, regexp.MustCompile(`^(0[xX][0-9a-fA-F]+|\d[\d_]*(\.\d+)?([eE][-+]?\d+)?)`)},
		{stringToken, regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`)},
		{symbolToken, regexp.MustCompile(`^(\*\*|//|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)},
	}
)

// lex cuts a template into tokens. White space is trimmed as by Jinja's trim_blocks and
// lstrip_blocks, and one final newline is dropped.
func lex(source string) []token {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	l := &lexer{rest: strings.TrimSuffix(source, "\n"), line: 1, atLineStart: true}
	for {
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			l.emit(textToken, l.rest)
			l.emit(endToken, "the end of the template")
			return l.tokens
		}
		start := l.rest[at[0]:at[1]]
		l.textBefore(at[0], start)
		l.advance(len(start))
		switch {
		case start[1] == '#':
			l.comment()
		case start[1] == '%' && rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(start[:2])
		}
	}
}

func (l *lexer) fail(format string, args ...any) {
	panic(&Error{Line: l.line, Message: fmt.Sprintf(format, args...)})
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, l.line})
}

func (l *lexer) advance(n int) (passed string) {
	passed, l.rest = l.rest[:n], l.rest[n:]
	l.line += strings.Count(passed, "\n")
	if n > 0 {
		l.atLineStart = passed[n-1] == '\n'
	}
	return passed
}

func (l *lexer) skipSpace() { l.advance(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// textBefore emits the n bytes before a tag, less the white space that the tag removes.
func (l *lexer) textBefore(n int, start string) {
	text := l.rest[:n]
	lastLine := strings.LastIndexByte(text, '\n') + 1
	switch {
	case strings.HasSuffix(start, "-"):
		text = strings.TrimRightFunc(text, isSpace)
	case (start == "{%" || start == "{#") && (lastLine > 0 || l.atLineStart) && strings.TrimFunc(text[lastLine:], isSpace) == "":
		text = text[:lastLine]
	}
	l.emit(textToken, text)
	l.advance(n)
}

// trimAfter skips the white space that the end of a tag removes.
func (l *lexer) trimAfter(end string) {
	switch {
	case end[0] == '-':
		l.skipSpace()
	case (end == "%}" || end == "#}") && strings.HasPrefix(l.rest, "\n"):
		l.advance(1)
	}
}

func (l *lexer) comment() {
	at := strings.Index(l.rest, "#}")
	if at < 0 {
		l.fail("a comment is not closed")
	}
	if at > 0 && (l.rest[at-1] == '-' || l.rest[at-1] == '+') {
		l.advance(at - 1)
		l.trimAfter(l.advance(3))
		return
	}
	l.advance(at)
	l.trimAfter(l.advance(2))
}

func (l *lexer) raw() {
	l.advance(len(rawStart.FindString(l.rest)))
	at := rawEnd.FindStringSubmatchIndex(l.rest)
	if at == nil {
		l.fail("raw has no endraw")
	}
	end := l.rest[at[4]:at[5]]
	l.textBefore(at[0], l.rest[at[2]:at[3]])
	l.advance(at[1] - at[0])
	l.trimAfter(end)
}

func (l *lexer) tag(start string) {
	l.emit(symbolToken, start)
	for braces := 0; ; {
		l.skipSpace()
		if end := tagEnds[start[1]].FindString(l.rest); end != "" && braces == 0 {
			l.emit(symbolToken, end[len(end)-2:])
			l.trimAfter(l.advance(len(end)))
			return
		}
		switch l.atom() {
		case "{":
			braces++
		case "}":
			braces--
		}
	}
}

// atom emits the next token inside a tag, and returns its source.
func (l *lexer) atom() string {
	for _, a := range atoms {
		text := a.pattern.FindString(l.rest)
		switch {
		case text == "":
			continue
		case a.kind == stringToken:
			l.emit(a.kind, unescape(text[1:len(text)-1]))
		default:
			l.emit(a.kind, text)
		}
		return l.advance(len(text))
	}
	l.fail("a tag is not closed, or cannot go on with %.10q", l.rest)
	return ""
}

var escape = regexp.MustCompile(`\\(?s:[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)`)

// unescape resolves Python's escapes. An unknown one keeps its backslash.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(e string) string {
		switch {
		case e[1] == '\n':
			return ""
		case e[1] == '\'' || e[1] == '"':
			return e[1:]
		case e[1] >= '0' && e[1] <= '7':
			code, _ := strconv.ParseInt(e[1:], 8, 32)
			return string(rune(code))
		}
		if r, _, _, err := strconv.UnquoteChar(e, 0); err == nil {
			return string(r)
		}
		return e
	})
}
