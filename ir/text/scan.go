package text

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var token = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|#.*|<=|[\w./+-]+|\S`)

// scanner reads one line's tokens. It keeps its first error, and then has none left.
type scanner struct {
	tokens  []string
	comment []string
	err     error
}

func scan(line string) *scanner {
	s := &scanner{tokens: token.FindAllString(line, -1)}
	if last := len(s.tokens) - 1; last >= 0 && strings.HasPrefix(s.tokens[last], "#") {
		s.tokens, s.comment = s.tokens[:last], token.FindAllString(s.tokens[last][1:], -1)
	}
	return s
}

func (s *scanner) fail(err error) {
	if s.err == nil && err != nil {
		s.err, s.tokens = err, nil
	}
}

func (s *scanner) peek() string {
	if len(s.tokens) == 0 {
		return ""
	}
	return s.tokens[0]
}

func (s *scanner) next() string {
	t := s.peek()
	if t == "" {
		s.fail(errors.New("the line ends early"))
		return ""
	}
	s.tokens = s.tokens[1:]
	return t
}

func (s *scanner) accept(want string) bool {
	if s.peek() != want {
		return false
	}
	s.next()
	return true
}

func (s *scanner) expect(want string) {
	if !s.accept(want) {
		s.fail(fmt.Errorf("found %q where %q belongs", s.peek(), want))
	}
}

// list calls item for each element of a list separated by commas, up to and including end.
func (s *scanner) list(end string, item func()) {
	for first := true; s.err == nil && !s.accept(end); first = false {
		if !first {
			s.expect(",")
		}
		item()
	}
}

func (s *scanner) name() string { return unquote(s.next()) }

func unquote(word string) string {
	if name, err := strconv.Unquote(word); err == nil {
		return name
	}
	return word
}

func (s *scanner) integer() int {
	n, err := strconv.Atoi(s.next())
	s.fail(err)
	return n
}

func (s *scanner) float() float64 {
	x, err := strconv.ParseFloat(s.next(), 64)
	s.fail(err)
	return x
}

// pairs reads name=value pairs up to and including a closing brace.
func (s *scanner) pairs(pair func(name, value string)) {
	for s.err == nil && !s.accept("}") {
		name := s.next()
		s.expect("=")
		value := s.next()
		if value == "[" {
			var items []string
			s.list("]", func() { items = append(items, s.next()) })
			value = "[" + strings.Join(items, ",") + "]"
		}
		pair(name, value)
	}
}
